#include "base/text.h"

#include <cxxabi.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <utility>
#include "base/ascii.h"
#include "base/unicode.h"

namespace lamina {
namespace {

// Insertions, deletions, replacements and swaps of neighbours, whatever the letters' case.
size_t EditDistance(std::string_view a, std::string_view b) {
  const auto same = [](char x, char y) { return ToLower(x) == ToLower(y); };
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j], row[j - 1], old[j - 1]}) + 1;
      if (same(a[i - 1], b[j - 1])) row[j] = std::min(row[j], old[j - 1]);
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string Suggest(std::string_view word, const std::vector<std::string>& known) {
  constexpr size_t kLongestCompared = 100;
  constexpr size_t kMostListed = 8;
  if (known.empty()) return "";
  word = word.substr(0, kLongestCompared);
  std::vector<std::pair<size_t, size_t>> ranked;  // Distance, position.
  for (size_t i = 0; i < known.size(); ++i) {
    ranked.emplace_back(EditDistance(word, known[i].substr(0, kLongestCompared)), i);
  }
  std::sort(ranked.begin(), ranked.end());
  const std::string& nearest = known[ranked[0].second];
  const bool overlaps = ranked[0].first < std::max(word.size(), nearest.size());
  if (overlaps && ranked[0].first <= std::max<size_t>(2, word.size() / 3))
    return fmt::format("; did you mean \"{}\"?", nearest);
  const bool lists_all = known.size() <= kMostListed;
  std::vector<std::string> listed;
  for (const auto& [distance, position] : ranked) {
    const std::string& name = known[position];
    const bool close =
        2 * distance <= word.size() || (word.size() >= 3 && name.find(word) != std::string::npos);
    if (lists_all || (close && listed.size() < kMostListed)) listed.push_back(name);
  }
  if (listed.empty()) return "";
  return fmt::format("; the {} are: {}", lists_all ? "choices" : "nearest",
                     fmt::join(listed, ", "));
}

std::string FormatCount(int64_t count) {
  std::string text = std::to_string(count);
  const size_t sign = count < 0 ? 1 : 0;
  for (size_t end = text.size(); end > sign + 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string FormatBytes(int64_t bytes) {
  static constexpr std::array kUnits{"kB", "MB", "GB", "TB", "PB", "EB"};
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; value >= 999.95; ++unit) value /= 1000;
  return fmt::format("{:.1f} {}", value, kUnits.at(unit));
}

std::string FormatSeconds(double seconds) {
  if (seconds < 59.95) return fmt::format("{:.1f} s", seconds);
  const auto whole = static_cast<int64_t>(std::min(seconds + 0.05, 1e15));
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

std::string Plural(int64_t count, std::string_view noun) {
  const char* ending = noun.ends_with('s') || noun.ends_with("tch") ? "es" : "s";
  return fmt::format("{} {}{}", FormatCount(count), noun, count == 1 ? "" : ending);
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], WidthOf(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(widths[i] + 2 - WidthOf(row[i]), ' ');
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string ClassName(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> readable(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  std::string name = readable ? readable.get() : type.name();
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

uint64_t StableHash(std::string_view text) { return XXH64(text.data(), text.size(), 0); }

}  // namespace lamina
