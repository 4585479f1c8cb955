#include "data/array_header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "base/align.h"
#include "base/fail.h"

namespace lamina {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

int64_t Unsigned(std::string_view head, size_t at, size_t bytes, bool big_endian) {
  if (head.size() < at + bytes) Fail("the file ends inside its header");
  int64_t value = 0;
  for (size_t i = 0; i < bytes; ++i) {
    value = value << 8 | static_cast<uint8_t>(head[at + (big_endian ? i : bytes - 1 - i)]);
  }
  return value;
}

// Two zero bytes, a type code, the rank, then each extent as a big-endian uint32.
ArrayHeader ParseIdx(std::string_view head) {
  struct Type {
    int code;
    char kind;
    int bytes;
  };
  static constexpr std::array<Type, 6> kTypes{{{0x08, 'u', 1},
                                               {0x09, 'i', 1},
                                               {0x0B, 'i', 2},
                                               {0x0C, 'i', 4},
                                               {0x0D, 'f', 4},
                                               {0x0E, 'f', 8}}};
  const int64_t code = Unsigned(head, 2, 1, true);
  const auto* type =
      std::find_if(kTypes.begin(), kTypes.end(), [&](const Type& t) { return t.code == code; });
  if (type == kTypes.end()) Fail("it starts as an IDX file does, but {:#04x} is no IDX type", code);
  std::vector<int64_t> dims(Unsigned(head, 3, 1, true));
  for (size_t i = 0; i < dims.size(); ++i) dims[i] = Unsigned(head, 4 + 4 * i, 4, true);
  return {Shape(dims), type->kind, type->bytes, true, false, 4 + 4 * std::ssize(dims)};
}

// What follows `'key':` in a Python dict.
std::string_view ValueOf(std::string_view dict, std::string_view key) {
  const size_t start = dict.find_first_not_of(": \t", dict.find(':', dict.find(key)));
  if (start == std::string_view::npos) Fail("its .npy header has no {}", key);
  return dict.substr(start);
}

Shape ParseTuple(std::string_view text) {
  const size_t close = text.find(')');
  if (!text.starts_with('(') || close == std::string_view::npos) {
    Fail("its .npy header has no readable shape");
  }
  text = text.substr(1, close - 1);
  std::vector<int64_t> dims;
  // Python 2 wrote an L after long integers.
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const auto [end, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), dims.emplace_back());
    if (error != std::errc()) Fail("its .npy header has no readable shape");
    at = end - text.data();
  }
  return Shape(std::move(dims));
}

// The magic, a version, the length of a Python dict, then the dict.
ArrayHeader ParseNpy(std::string_view head) {
  const int64_t version = Unsigned(head, 6, 1, false);
  if (version < 1 || version > 3) Fail("it is .npy version {}; Lamina reads 1 to 3", version);
  const size_t start = version == 1 ? 10 : 12;
  const size_t end = start + Unsigned(head, 8, start - 8, false);
  if (end > head.size())
    Fail("its .npy header is cut short, or over {} bytes", kLongestArrayHeader);
  const std::string_view dict = head.substr(start, end - start);

  std::string_view type = ValueOf(dict, "descr").substr(1);
  type = type.substr(0, type.find_first_of("'\""));
  static constexpr std::array<std::string_view, 12> kTypes{"b1", "u1", "u2", "u4", "u8", "i1",
                                                           "i2", "i4", "i8", "f2", "f4", "f8"};
  if (type.size() > 1 && std::string_view("USO").find(type[1]) != std::string_view::npos) {
    Fail(
        "its elements are {}, of type {}, and must be numbers. For labels, save the second result "
        "of np.unique(y, return_inverse=True), and list the first as store_conf's class_name{}",
        type[1] == 'O' ? "Python objects" : "strings", type,
        type[1] == 'O' ? "; numbers in rows of one length need only astype(\"float32\")" : "");
  }
  if (type.empty() || std::count(kTypes.begin(), kTypes.end(), type.substr(1)) == 0) {
    Fail("its elements are {}; save a plain array of integers or floats, with astype(\"float32\")",
         ValueOf(dict, "descr").starts_with('[') ? "records" : fmt::format("of type {}", type));
  }
  return {ParseTuple(ValueOf(dict, "shape")),
          type[1] == 'b' ? 'u' : type[1],
          type[2] - '0',
          type[0] == '>',
          ValueOf(dict, "fortran_order").starts_with("True"),
          static_cast<int64_t>(end)};
}

}  // namespace

ArrayHeader ParseArrayHeader(std::string_view head) {
  if (head.empty()) Fail("the file is empty");
  if (head.starts_with(kNpyMagic)) return ParseNpy(head);
  if (head.starts_with(std::string_view("\0\0", 2))) return ParseIdx(head);
  if (head.starts_with("PK\x03\x04")) {
    Fail("this is a .npz file inside another packed file; unpack the outer one");
  }
  if (head.starts_with("PAR1"))
    Fail("this is a Parquet table, which lamina fit and kTableInput read");
  Fail("this is neither an IDX nor a .npy file (gzipped or not), nor a .npz file");
}

std::string NpyHeader(const BlobSpec& spec) {
  if (spec.dtype == DType::kBFloat16) Fail(".npy files cannot hold bf16");
  const char kind = IsFloating(spec.dtype) ? 'f' : spec.dtype == DType::kUInt8 ? 'u' : 'i';
  std::string dict = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 kind, SizeOf(spec.dtype), fmt::join(spec.shape.dims(), ", "),
                                 spec.shape.rank() == 1 ? "," : "");
  constexpr int64_t kPrefix = 10;
  dict.resize(RoundUp(kPrefix + std::ssize(dict) + 1, 64) - kPrefix, ' ');
  dict.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(dict.size() % 256),
                                       static_cast<char>(dict.size() / 256)};
  return std::string(kNpyMagic) + version_and_length + dict;
}

}  // namespace lamina
