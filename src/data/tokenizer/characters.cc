#include "data/tokenizer/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "data/tokenizer/unicode_tables.h"

namespace lamina::tokenizing {
namespace {

// A byte that is printable in Latin-1 stands for itself. The others count up from U+0100.
constexpr std::array<char32_t, 256> kByteCharacters = [] {
  std::array<char32_t, 256> characters{};
  for (char32_t byte = 0, next = 256; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = printable ? byte : next++;
  }
  return characters;
}();

}  // namespace

bool IsIn(std::span<const CodeRange> ranges, char32_t code) {
  if (code < ranges.front().first) return false;
  const auto range = std::ranges::lower_bound(ranges, code, {}, &CodeRange::last);
  return range != ranges.end() && range->first <= code;
}

bool IsWhiteSpace(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || utf8proc_category_string(static_cast<int32_t>(code))[0] == 'Z';
}

bool IsNumeric(char32_t code) {
  return utf8proc_category_string(static_cast<int32_t>(code))[0] == 'N' || IsIn(kNewDigits, code);
}

char32_t TakeFirst(std::string_view& text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  int32_t code = bytes[0];
  text.remove_prefix(code < 0x80 ? 1 : utf8proc_iterate(bytes, std::ssize(text), &code));
  return code;
}

char32_t TakeLast(std::string_view& text) {
  size_t start = text.size() - 1;
  while ((text[start] & 0xC0) == 0x80) --start;
  std::string_view last = text.substr(start);
  text.remove_suffix(last.size());
  return TakeFirst(last);
}

void AppendCharacter(char32_t code, std::string& text) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  std::array<uint8_t, 4> bytes{};
  text.append(reinterpret_cast<const char*>(bytes.data()),
              utf8proc_encode_char(static_cast<int32_t>(code), bytes.data()));
}

std::string_view WithoutLeadingSpace(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && IsWhiteSpace(TakeFirst(rest));) text = rest;
  return text;
}

std::string_view WithoutTrailingSpace(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && IsWhiteSpace(TakeLast(rest));) text = rest;
  return text;
}

std::string Replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos;
       text.remove_prefix(at + from.size()))
    result.append(text.substr(0, at)).append(to);
  return result.append(text);
}

std::string ToByteLevel(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) AppendCharacter(kByteCharacters[static_cast<uint8_t>(byte)], text);
  return text;
}

std::optional<std::string> FromByteLevel(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const auto* found = std::ranges::find(kByteCharacters, TakeFirst(text));
    if (found == kByteCharacters.end()) return std::nullopt;
    bytes += static_cast<char>(found - kByteCharacters.begin());
  }
  return bytes;
}

}  // namespace lamina::tokenizing
