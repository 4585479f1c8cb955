#include "table/text_column.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "base/text.h"
#include "table/columns.h"
#include "table/findings.h"

namespace lamina {
namespace {

// Numbers go by their value, and before words. Of the spellings of one class, the first names it.
std::vector<std::string> ClassesAmong(const Column& column, bool exact) {
  std::map<std::string, std::string> by_key;
  for (const std::string& label : column.spellings) by_key.emplace(LabelKey(label, exact), label);
  std::vector<std::string> names;
  for (const auto& [key, name] : by_key) names.push_back(name);
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    return ParseNumber(name, column.style).value_or(HUGE_VAL);
  });
  return names;
}

class ClassFinder {
 public:
  ClassFinder(const std::vector<std::string>& names, bool exact) : exact_(exact) {
    for (const std::string& name : names) {
      by_name_.emplace(name, count_);
      by_key_.emplace(LabelKey(name, exact), count_++);
      names_are_words_ = names_are_words_ && !ParseNumber(name, {});
    }
  }

  // By its name, or else by its number.
  std::optional<int32_t> Find(const std::string& label) const {
    if (by_name_.contains(label)) return by_name_.at(label);
    const std::string key = LabelKey(label, exact_);
    if (by_key_.contains(key)) return by_key_.at(key);
    int32_t number = -1;
    const char* end = key.data() + key.size();
    const bool numbered = names_are_words_ && std::from_chars(key.data(), end, number).ptr == end;
    return numbered && number >= 0 && number < count_ ? std::optional(number) : std::nullopt;
  }

 private:
  bool exact_;
  bool names_are_words_ = true;
  int32_t count_ = 0;
  std::map<std::string, int32_t> by_name_, by_key_;
};

}  // namespace

TableProto ExpectingTexts(TableProto settings, const std::string& column) {
  settings.set_target(column);
  TableFindingsProto& found = *settings.mutable_found();
  found.set_rules(kReadingRules);
  found.mutable_format()->set_header(true);
  FoundColumnProto& texts = *found.add_column();
  texts.set_name(column);
  texts.set_kind(TEXT);
  return settings;
}

std::vector<std::string> TextsOf(const Table& table, int column) {
  Dialect dialect = table.layout().dialect;
  dialect.trims = false;  // To byte-level BPE, a space is part of the word after it.
  CsvTokenizer tokenizer(dialect);
  std::vector<std::string> texts(table.size());
  for (int64_t row = 0; row < table.size(); ++row) {
    if (table.faults().contains(row)) continue;
    const std::string_view cell = table.CellsOf(row, tokenizer)[column];
    const bool has_files_line_ends = !table.other_format() && cell.find("\r\n") != cell.npos;
    texts[row] = has_files_line_ends ? NormalizeText(cell) : std::string(cell);
  }
  return texts;
}

TextLabels ReadTextLabels(Table& table, const LayerProto& layer) {
  const TableProto& settings = layer.table_conf();
  const bool targets = layer.text_conf().targets();
  const int index = table.Require(layer.text_conf().label_column(), "label_column");
  ColumnRequest request = RequestFor(table, index, targets ? NUMBER : CATEGORY,
                                     Profile(table, settings)[index], settings);
  request.required = true;
  request.style.only_empty_is_missing = settings.exact_labels();
  Column column = std::move(ReadColumns(table, {request}, MissingCodes(settings))[0]);
  if (targets) return {std::move(column.values.Mutable())};

  const auto& given = layer.store_conf().class_name();
  TextLabels labels{std::move(column.values.Mutable()), {given.begin(), given.end()}};
  if (given.empty()) labels.class_names = ClassesAmong(column, settings.exact_labels());
  const ClassFinder finder(labels.class_names, settings.exact_labels());
  std::vector<std::optional<int32_t>> classes;
  for (const std::string& label : column.spellings) classes.push_back(finder.Find(label));
  for (int64_t row = 0; row < table.size(); ++row) {
    double& value = labels.values[row];
    if (std::isnan(value)) continue;
    const auto spelling = static_cast<size_t>(value);
    if (!classes[spelling]) {
      const std::string& label = column.spellings[spelling];
      Fail("{}:{}: the label {} is none of the classes in class_name{}", table.path(),
           table.LineOf(row), Shown(label), Suggest(label, labels.class_names));
    }
    value = *classes[spelling];
  }
  return labels;
}

}  // namespace lamina
