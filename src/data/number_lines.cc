#include "data/number_lines.h"

#include <fast_float/fast_float.h>

#include <cmath>

#include "base/fail.h"
#include "base/unicode.h"
#include "data/csv_tokenizer.h"

namespace lamina {

NumberLines::NumberLines(const std::filesystem::path& path, std::string separators)
    : path_(path),
      file_(At(path_, [&] { return InputFile(path); })),
      separators_(std::move(separators)) {
  constexpr int64_t kPiece = 1 << 20;
  Line line{file_.Text(0, 3) == kByteOrderMark ? 3 : 0, 0, 1};
  bool blank = true;
  char previous = 0;
  const auto end_line = [&](int64_t at) {
    if (!blank) lines_.push_back({line.offset, at - line.offset, line.number});
    line.offset = at + 1;
    blank = true;
  };
  for (int64_t at = line.offset; at < file_.size();) {
    const std::string piece = file_.Text(at, kPiece);
    if (piece.empty()) break;
    for (const char c : piece) {
      if (c == '\0')
        Fail("{}:{}: it has a zero byte; save the file as UTF-8 text", path_, line.number);
      if (c == '\n' || c == '\r') {
        end_line(at);
        line.number += c == '\n' && previous == '\r' ? 0 : 1;
      } else if (blank && c != ' ' && c != '\t') {
        blank = separators_.find(c) != std::string::npos;
      }
      previous = c;
      ++at;
    }
  }
  end_line(file_.size());
  if (lines_.empty()) Fail("{}: it holds no rows", path_);
}

std::vector<double> NumberLines::Read(int64_t index) const {
  std::string text(lines_[index].bytes, '\0');
  At(path_, [&] { file_.ReadAt(lines_[index].offset, text.data(), std::ssize(text)); });
  std::vector<double> numbers;
  CsvTokenizer tokenizer({separators_, 0, true});
  for (const std::string_view field : tokenizer.Next(text).cells) {
    double& number = numbers.emplace_back(NAN);
    const char* last = field.data() + field.size();
    const bool whole =
        fast_float::from_chars(field.data() + (field[0] == '+' ? 1 : 0), last, number).ptr == last;
    if (whole && std::isfinite(static_cast<float>(number))) continue;
    Fail("{}: column {} is \"{:.40}\", and must be a finite number that fp32 can hold{}",
         PlaceOf(index), numbers.size(), field,
         index == 0 && !whole
             ? std::string("; this type takes no header, and its separator is ") +
                   (separators_.size() > 1 ? "any of \"" : "\"") + separators_ + "\""
             : "");
  }
  return numbers;
}

std::string NumberLines::PlaceOf(int64_t index) const {
  return fmt::format("{}:{}", path_, lines_[index].number);
}

}  // namespace lamina
