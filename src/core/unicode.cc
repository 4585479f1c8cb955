#include "core/unicode.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/fail.h"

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

}  // namespace

std::string NormalizeText(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    const std::optional<std::string> text = Recode(bytes, "UTF-16", "UTF-8");
    if (!text) Fail("the file starts as UTF-16 does, and is not UTF-16; save it as UTF-8");
    return NormalizeText(*text);
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes.substr(i, 2) != "\r\n") text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return text;
}

bool IsUtf8(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](unsigned char c) { return c < 0x80; }) ||
         Recode(text, "UTF-8", "UTF-16").has_value();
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
