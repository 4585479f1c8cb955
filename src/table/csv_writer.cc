#include "table/csv_writer.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "lamina/device.h"
#include "table/cells.h"

namespace lamina {
namespace {

constexpr int64_t kUnpackedSizeAlwaysAllowed = 256'000'000;
constexpr int64_t kBestTableRatio = 2000;

}  // namespace

// A string that grows needs its old room and its new.
CsvWriter::CsvWriter(int64_t file_bytes, char decimal_mark)
    : memory_limit_(Cpu().AvailableBytes() / 4),
      ratio_limit_(std::max(kUnpackedSizeAlwaysAllowed, kBestTableRatio * file_bytes)),
      decimal_mark_(decimal_mark) {}

void CsvWriter::Add(std::string_view cell) {
  constexpr size_t kLongestNumber = 24;
  if (cell.size() <= kLongestNumber && cell.find_first_of(".,") != std::string_view::npos) {
    const std::optional<double> dot = ParseNumber(cell, {'.'});
    const std::optional<double> comma = ParseNumber(cell, {','});
    if (dot.has_value() != comma.has_value()) doubtful_[column_].clear();
    if (dot && comma && *dot != *comma) doubtful_.try_emplace(column_, cell);
  }
  Write(cell);
}

std::string CsvWriter::DoubtfulText() const {
  for (const auto& [column, text] : doubtful_) {
    if (!text.empty()) return text;
  }
  return "";
}

void CsvWriter::Write(std::string_view cell) {
  RequireRoom(std::ssize(text_) + std::ssize(cell));
  if (column_++ > 0) text_ += ',';
  const auto is_special = [](char c) {
    return c == ',' || c == '"' || static_cast<uint8_t>(c) < ' ';
  };
  if (std::ranges::none_of(cell, is_special)) {
    text_ += cell;
    return;
  }
  text_ += '"';
  for (const char c : cell) {
    if (c == '"') text_ += '"';
    text_ += c == '\0' ? ' ' : c;
  }
  text_ += '"';
}

void CsvWriter::AddNumber(std::string_view cell) {
  if (decimal_mark_ == '.') return Write(cell);
  std::string marked(cell);
  std::ranges::replace(marked, '.', decimal_mark_);
  Write(marked);
}

void CsvWriter::EndRow() {
  if (column_ > 0 && (text_.empty() || text_.back() == '\n')) text_ += "\"\"";
  text_ += '\n';
  column_ = 0;
}

void CsvWriter::RequireRoom(int64_t bytes) const {
  if (bytes > ratio_limit_) {
    Fail(
        "it unpacks to over {}, which is too much for a file of its size; if it is sound, save it "
        "as CSV",
        FormatBytes(ratio_limit_));
  }
  if (bytes > memory_limit_) {
    Fail("it unpacks to over {}, a quarter of the free memory; save it as CSV, or in several parts",
         FormatBytes(memory_limit_));
  }
}

std::string DurationText(double seconds) {
  const double all = std::round(std::abs(seconds) * 1000);
  const double milliseconds = std::fmod(all, 60'000);
  return fmt::format("{}{:02.0f}:{:02.0f}:{:0{}.{}f}", seconds < 0 ? "-" : "",
                     std::floor(all / 3'600'000), std::fmod(std::floor(all / 60'000), 60),
                     milliseconds / 1000, std::fmod(all, 1000) == 0 ? 2 : 6,
                     std::fmod(all, 1000) == 0 ? 0 : 3);
}

}  // namespace lamina
