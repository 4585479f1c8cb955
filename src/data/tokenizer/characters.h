// Code points, as the `tokenizers` library sees them. All text here is valid UTF-8.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lamina::tokenizing {

struct CodeRange {
  char32_t first, last;
};
struct CasePair {
  char32_t upper, lower;
};

// `ranges` must be in order.
bool IsIn(std::span<const CodeRange> ranges, char32_t code);
bool IsWhiteSpace(char32_t code);
bool IsNumeric(char32_t code);

// Each takes one character off `text`, which must not be empty.
char32_t TakeFirst(std::string_view& text);
char32_t TakeLast(std::string_view& text);
void AppendCharacter(char32_t code, std::string& text);

std::string_view WithoutLeadingSpace(std::string_view text);
std::string_view WithoutTrailingSpace(std::string_view text);
std::string Replaced(std::string_view text, std::string_view from, std::string_view to);

// Byte-level BPE writes each byte as a printable character, so a space is "Ġ".
std::string ToByteLevel(std::string_view bytes);
// Nothing if a character stands for no byte.
std::optional<std::string> FromByteLevel(std::string_view text);

}  // namespace lamina::tokenizing
