#include "data/text/token_file.h"

#include <array>
#include <cstring>
#include <optional>
#include <vector>

#include "base/fail.h"
#include "base/text.h"

namespace lamina {
namespace {

// It is 256 numbers of 32 bits: a mark, which tells the ids' type, a version, and the count.
std::optional<ArrayHeader> LlmCHeader(std::string_view head) {
  constexpr uint32_t kMarkOf16Bits = 20240520;
  constexpr uint32_t kMarkOf32Bits = 20240801;
  std::array<uint32_t, 256> numbers{};
  if (head.size() < sizeof numbers) return std::nullopt;
  std::memcpy(numbers.data(), head.data(), sizeof numbers);
  if (numbers[0] != kMarkOf16Bits && numbers[0] != kMarkOf32Bits) return std::nullopt;
  return ArrayHeader{.shape = {int64_t{numbers[2]}},
                     .element_bytes = numbers[0] == kMarkOf16Bits ? 2 : 4,
                     .offset = sizeof numbers};
}

ArrayHeader TokenFileHeader(const InputFile& file, bool is_array, int64_t bare_id_bytes) {
  const std::string head = file.Text(0, kLongestArrayHeader);
  if (is_array || head.starts_with("\x93NUMPY")) return ParseArrayHeader(head);
  if (std::optional<ArrayHeader> header = LlmCHeader(head)) return *header;
  if (file.size() % bare_id_bytes != 0) {
    Fail("it has {}, and so is not made of ids of {} bits; see text_conf's id_type",
         Plural(file.size(), "byte"), 8 * bare_id_bytes);
  }
  return {.shape = {file.size() / bare_id_bytes}, .element_bytes = bare_id_bytes};
}

}  // namespace

TokenFile::TokenFile(const std::filesystem::path& path, int64_t bare_id_bytes)
    : file_(path), header_(TokenFileHeader(file_, path.extension() == ".npy", bare_id_bytes)) {
  if (header_.kind == 'f') Fail("it holds floating-point numbers, and ids must be integers");
  if (header_.shape.rank() != 1) {
    Fail("its shape is {}, and a token file is one long row of ids; kArrayInput reads rows",
         header_.shape.ToString());
  }
  if (const int64_t room = (file_.size() - header_.offset) / header_.element_bytes; room < size())
    Fail("it is cut short: it has {} of {}", FormatCount(room), Plural(size(), "token"));
}

void TokenFile::Read(int64_t first, std::span<int32_t> ids) const {
  const int64_t width = header_.element_bytes;
  std::vector<uint8_t> stored(ids.size() * width);
  file_.ReadAt(header_.offset + first * width, stored.data(), std::ssize(stored));
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    uint64_t id = 0;
    for (int64_t b = 0; b < width; ++b)
      id = id << 8 | stored[i * width + (header_.big_endian ? b : width - 1 - b)];
    const bool negative = header_.kind == 'i' && id >> (8 * width - 1) != 0;
    if (negative || id > INT32_MAX) {
      Fail("token {} is {}, and so is no id", FormatCount(first + i + 1),
           negative ? "negative" : std::to_string(id));
    }
    ids[i] = static_cast<int32_t>(id);
  }
}

}  // namespace lamina
