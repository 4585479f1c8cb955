#include "base/unicode.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>

#include <optional>
#include <vector>

#include "base/fail.h"

namespace lamina {
namespace {

std::optional<std::string> Recode(std::string_view bytes, const char* from, const char* to) {
  iconv_t converter = iconv_open(to, from);
  if (reinterpret_cast<intptr_t>(converter) == -1) FailRun("this system cannot read {}", from);
  std::string input(bytes);
  std::string output(4 * bytes.size(), '\0');
  char* in = input.data();
  char* out = output.data();
  size_t in_left = input.size();
  size_t out_left = output.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) return std::nullopt;
  output.resize(output.size() - out_left);
  return output;
}

const utf8proc_uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

// The length in bytes of the text's first character, or 0 if that is not UTF-8.
size_t LengthOfFirst(std::string_view text) {
  utf8proc_int32_t code = 0;
  return std::max<utf8proc_ssize_t>(utf8proc_iterate(BytesOf(text), std::ssize(text), &code), 0);
}

size_t ValidPrefix(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    uint64_t word = ~uint64_t{0};
    if (at + sizeof word <= text.size()) std::memcpy(&word, text.data() + at, sizeof word);
    const size_t length =
        (word & 0x8080808080808080) == 0 ? sizeof word : LengthOfFirst(text.substr(at));
    if (length == 0) break;
    at += length;
  }
  return at;
}

}  // namespace

std::string NormalizeText(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    const std::optional<std::string> text = Recode(bytes, "UTF-16", "UTF-8");
    if (!text) Fail("the file starts as UTF-16 does, and is not UTF-16; save it as UTF-8");
    return NormalizeText(*text);
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::string text;
  text.reserve(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes.substr(i, 2) != "\r\n") text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return text;
}

bool IsUtf8(std::string_view text) { return ValidPrefix(text) == text.size(); }

std::string MendUtf8(std::string_view text) {
  static const std::vector<std::string> kUpperHalf = [] {
    std::vector<std::string> characters;
    for (int code = 0x80; code < 0x100; ++code) {
      const std::string byte(1, static_cast<char>(code));
      characters.push_back(Recode(byte, "WINDOWS-1252", "UTF-8").value_or(FromLatin1(byte)));
    }
    return characters;
  }();
  std::string mended;
  while (true) {
    const size_t valid = ValidPrefix(text);
    mended += text.substr(0, valid);
    if (valid == text.size()) return mended;
    mended += kUpperHalf[static_cast<uint8_t>(text[valid]) - 0x80];
    text.remove_prefix(valid + 1);
  }
}

std::string FoldCaseAndSpace(std::string_view text) {
  constexpr auto kFolding = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(BytesOf(text), std::ssize(text), &mapped, kFolding);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(mapped, &std::free);
  std::string folded = size < 0 ? std::string(text) : std::string(mapped, mapped + size);
  std::erase_if(folded, [](unsigned char c) { return c <= ' '; });
  return folded;
}

size_t WidthOf(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

std::string FromLatin1(std::string_view bytes) {
  std::string text;
  for (const uint8_t byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xC0 | byte >> 6);
    text += static_cast<char>(byte & (byte >= 0x80 ? 0xBF : 0xFF));
  }
  return text;
}

std::string ToLatin1(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto first = static_cast<uint8_t>(text[i]);
    bytes += static_cast<char>(
        first < 0x80 || i + 1 == text.size() ? first : first << 6 | (text[++i] & 0x3F));
  }
  return bytes;
}

}  // namespace lamina
