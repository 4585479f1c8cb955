#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace lamina {

inline constexpr std::string_view kByteOrderMark = "\uFEFF";

// Converts text between two encodings, under any names that iconv knows.
class Recoder {
 public:
  // Throws Error if there is no such encoding.
  explicit Recoder(const std::string& from, const std::string& to = "UTF-8");

  // Moves characters from `bytes` to the end of `text`. Returns false at one that is not valid. One
  // that is only cut short stays in `bytes`.
  bool Append(std::string_view& bytes, std::string& text);

 private:
  std::shared_ptr<void> converter_;
};

// "UTF-16" or "UTF-32" if the bytes start with its byte-order mark, and otherwise empty.
std::string MarkedEncoding(std::string_view bytes);

// A text file's bytes as an editor shows them: a byte-order mark is honoured and dropped, and every
// line ends in a line feed.
std::string NormalizeText(std::string_view bytes);

// The length in bytes of the longest start of `text` that is UTF-8.
size_t Utf8Prefix(std::string_view text);
inline bool IsUtf8(std::string_view text) { return Utf8Prefix(text) == text.size(); }
// With each byte that is no part of a UTF-8 character read as Windows-1252.
std::string MendUtf8(std::string_view text);

// Each byte as the character of that number, and back.
std::string FromLatin1(std::string_view bytes);
std::string ToLatin1(std::string_view text);

// Unicode's NFKC case folding, and without any kind of space.
std::string FoldCaseAndSpace(std::string_view text);
// In lower case, in upper case, with a capital first letter, and with one in every word.
std::vector<std::string> CaseForms(std::string_view text);

// The columns that the text takes in a terminal.
size_t WidthOf(std::string_view text);
// The longest start of `text` that fits in that many columns.
std::string_view CutToWidth(std::string_view text, size_t width);

}  // namespace lamina
