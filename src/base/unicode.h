#pragma once

#include <string>
#include <string_view>

namespace lamina {

// A text file's bytes as an editor shows them: UTF-16 becomes UTF-8, a byte-order mark is dropped,
// and every line ends in a line feed.
std::string NormalizeText(std::string_view bytes);

bool IsUtf8(std::string_view text);
// With each byte that is no part of a UTF-8 character read as Windows' Latin-1.
std::string MendUtf8(std::string_view text);
// Unicode's NFKC case folding, and without any kind of space.
std::string FoldCaseAndSpace(std::string_view text);
// The approximate width in a terminal, counting one column for each character.
size_t WidthOf(std::string_view text);

// Each byte as the character of that number, and back.
std::string FromLatin1(std::string_view bytes);
std::string ToLatin1(std::string_view text);

}  // namespace lamina
