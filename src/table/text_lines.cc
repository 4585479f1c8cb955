#include "table/text_lines.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "table/cells.h"

namespace lamina {

TextLines::TextLines(const std::string& path, const std::string& encoding)
    : path_(path == "-" ? "standard input" : path),
      input_(At(path_, [&] { return TextInput(path, encoding, ""); })) {}

std::vector<std::string> TextLines::Next(int64_t bytes) {
  std::string block;
  if (!input_.ended()) At(path_, [&] { input_.ReadInto(block, bytes); });
  if (!input_.guessed_text().empty()) {
    Warn("{}: it is not UTF-8, so it is read as Windows-1252, which gives {}", path_,
         Shown(input_.guessed_text()));
  }
  std::string_view rest = block;
  if (!std::exchange(started_, true) && rest.starts_with(kByteOrderMark))
    rest.remove_prefix(kByteOrderMark.size());
  std::vector<std::string> lines;
  while (!rest.empty()) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines.emplace_back(line);
  }
  return lines;
}

}  // namespace lamina
