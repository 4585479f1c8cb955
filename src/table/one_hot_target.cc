#include "table/one_hot_target.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <vector>

#include "base/fail.h"
#include "base/log.h"
#include "table/cells.h"

namespace lamina {
namespace {

constexpr const char* kOneHotAdvice =
    "replace them by one column of class names, as df[columns].idxmax(axis=1) gives in pandas, and "
    "make that the target";

// The columns of zeros and ones that are never 1 where the target has the value `on`. Empty, unless
// exactly one of them is 1 in each other row.
std::vector<std::string> OneHotSiblings(const TableData& data, double on) {
  const auto target = data.target()->values.All();
  std::vector<double> ones(target.size());
  std::vector<std::string> names;
  for (const Column& column : data.features) {
    if (column.kind != NUMBER && column.kind != BOOLEAN) continue;
    const auto suits = [&](double value, double label) {
      return value == 0 || (value == 1 && label != on);
    };
    if (!std::ranges::equal(column.values.All(), target, suits)) continue;
    std::ranges::transform(ones, column.values.All(), ones.begin(), std::plus<>());
    names.push_back(Shown(column.name));
  }
  const auto is_one_hot = [&](double count, double label) { return label == on || count == 1; };
  if (!std::ranges::equal(ones, target, is_one_hot)) names.clear();
  return names;
}

}  // namespace

void RefuseListOfTargets(const Table& table, const std::string& target) {
  if (table.Find(target) || target.find(',') == std::string::npos) return;
  std::istringstream names(target);
  for (std::string name; std::getline(names, name, ',');) {
    if (!table.Find(name)) return;
  }
  Fail(
      "{}: the target {} is several columns. If they are one-hot, {}. "
      "Otherwise give each its own --target (in a job, other_target)",
      table.path(), Shown(target), kOneHotAdvice);
}

void WarnOfOneHotTarget(const TableData& data) {
  constexpr size_t kMostListed = 5;
  if (data.targets.empty() || data.target()->kind != CATEGORY ||
      data.target()->spellings.size() != 2)
    return;
  for (const double on : {0, 1}) {
    std::vector<std::string> names = OneHotSiblings(data, on);
    if (names.size() < 2) continue;
    if (names.size() > kMostListed) {
      names.resize(kMostListed);
      names.emplace_back("...");
    }
    return Warn(
        "{}: the target {} and the columns {} are one-hot, so those give it away. To "
        "predict the class, {}",
        data.path, Shown(data.target()->name), fmt::join(names, ", "), kOneHotAdvice);
  }
}

}  // namespace lamina
