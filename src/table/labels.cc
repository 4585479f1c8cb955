#include "table/labels.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "job/table_inputs.h"
#include "table/findings.h"

namespace lamina {
namespace {

std::vector<int32_t> MatchLabels(const TableData& data, const Column& column,
                                 const FoundColumnProto& target, bool exact) {
  const std::vector<std::string> names(target.category().begin(), target.category().end());
  const auto loose = [](std::string_view label) {
    return KeyOf(label.substr(0, label.size() - (label.ends_with('.') ? 1 : 0)));
  };
  std::map<std::string, int32_t> by_key, by_loose_key;
  for (int32_t i = 0; i < std::ssize(names); ++i) {
    by_key.emplace(LabelKey(names[i], exact), i);
    if (!exact) by_loose_key.emplace(loose(names[i]), i);
  }
  std::vector<int32_t> classes;
  for (const std::string& label : column.spellings) {
    const std::string key = LabelKey(label, exact);
    const int32_t match = by_key.contains(key)                  ? by_key[key]
                          : by_loose_key.contains(loose(label)) ? by_loose_key[loose(label)]
                                                                : -1;
    if (match >= 0 && label != names[match])
      NoteOnce("{}: the label {} counts as {}", data.path, Shown(label), Shown(names[match]));
    classes.push_back(match);
    if (match >= 0) continue;
    const auto values = column.values.All();
    const auto row = std::ranges::find(values, static_cast<double>(classes.size() - 1));
    if (row == values.end()) continue;  // Only a bad row had it.
    Fail("{}:{}: the label {} is none that the model was trained on{}", data.path,
         data.lines[*row.base()], Shown(label), Suggest(label, names));
  }
  return classes;
}

}  // namespace

std::vector<const FoundColumnProto*> TargetsOf(const TableFindingsProto& found) {
  std::vector<const FoundColumnProto*> targets;
  if (found.has_target()) targets.push_back(&found.target());
  for (const FoundColumnProto& target : found.other_target()) targets.push_back(&target);
  return targets;
}

const FoundColumnProto& TargetOf(const TableFindingsProto& found, const TableOutputProto& output) {
  const std::vector<const FoundColumnProto*> targets = TargetsOf(found);
  const auto named = std::ranges::find_if(targets, [&](const FoundColumnProto* target) {
    return !output.has_target() || target->name() == output.target();
  });
  const std::string place = fmt::format("table_conf's output \"{}\"", output.layer());
  if (named == targets.end()) Fail("{}: the table has no target {}", place, Shown(output.target()));
  const FoundColumnProto& target = **named;
  if (!output.decision_weight().empty() &&
      output.decision_weight_size() != target.category_size()) {
    Fail("{}: it has {}, and {} has {}", place,
         Plural(output.decision_weight_size(), "decision_weight"), Shown(target.name()),
         Plural(target.category_size(), "class"));
  }
  if (target.kind() == CATEGORY && (output.has_least() || !output.quantile().empty()))
    Fail("{}: {} has classes, and so neither quantiles nor a least value", place,
         Shown(target.name()));
  if (output.has_positive() && target.category_size() != 2)
    Fail("{}: positive is for a target of two classes", place);
  if (!std::ranges::is_sorted(output.quantile())) Fail("{}: its quantiles must rise", place);
  return target;
}

std::vector<std::string> NamesWithoutTargets(const TableFindingsProto& found) {
  std::vector<std::string> names(found.column_name().begin(), found.column_name().end());
  for (const FoundColumnProto* target : TargetsOf(found)) std::erase(names, target->name());
  return names;
}

TableLabels::TableLabels(const TableData& data, const TableFindingsProto& found, bool exact_labels)
    : data_(&data), found_(&found), packed_(data.targets.size() > 1 || found.has_weight()) {
  for (const FoundColumnProto* own : TargetsOf(found)) {
    const Column& column = data.targets.at(targets_.size());
    Target& target = targets_.emplace_back(Target{own, &column});
    if (column.kind == CATEGORY)
      target.classes = MatchLabels(data, column, *own, exact_labels || own->exact_spelling());
  }
}

BlobSpec TableLabels::SpecOf(int64_t rows, DType real) const {
  if (are_class_numbers()) return {{rows}, DType::kInt32};
  int64_t width = found_->has_weight() ? 1 : 0;
  for (const Target& target : targets_) width += OutputsFor(*target.found);
  return {{rows, width}, real};
}

double TableLabels::ValueOf(size_t target, int64_t row) const {
  const Target& own = targets_[target];
  const double value = own.column->values[row];
  return own.classes.empty() ? value : own.classes[static_cast<size_t>(value)];
}

template <class T>
void TableLabels::Encode(int64_t row, void* labels) const {
  if (are_class_numbers()) {
    *static_cast<int32_t*>(labels) = static_cast<int32_t>(ValueOf(0, row));
    return;
  }
  T* at = static_cast<T*>(labels);
  for (size_t i = 0; i < targets_.size(); ++i) {
    const FoundColumnProto& found = *targets_[i].found;
    if (found.kind() == CATEGORY) {
      std::fill_n(at, found.category_size(), 0);
      at[static_cast<size_t>(ValueOf(i, row))] = 1;
    } else {
      *at = static_cast<T>((ValueOf(i, row) - OffsetOf(found)) / ScaleOf(found));
    }
    at += OutputsFor(found);
  }
  if (found_->has_weight())
    *at = static_cast<T>(data_->weight ? data_->weight->values[row] / found_->weight().mean() : 1);
}

template void TableLabels::Encode<float>(int64_t, void*) const;
template void TableLabels::Encode<double>(int64_t, void*) const;

}  // namespace lamina
