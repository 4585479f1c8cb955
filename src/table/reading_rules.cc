#include "table/reading_rules.h"

#include <set>

#include "base/fail.h"
#include "table/encoder.h"

namespace lamina {
namespace {

void RecordStyle(const CellStyle& style, FoundColumnProto& found) {
  if (found.kind() == NUMBER && !style.unit.empty()) found.set_unit(style.unit);
  if (found.kind() == NUMBER && !style.notation.empty()) found.set_notation(style.notation);
  if (found.kind() == DATE) found.set_first_year(style.first_year);
  if (found.kind() == DATE && style.utc_offset) found.set_utc_offset(*style.utc_offset);
  if (style.exact_spelling) found.set_exact_spelling(true);
  if (style.only_empty_is_missing) found.set_only_empty_is_missing(true);
}

void RecordSpellings(const Column& column, FoundColumnProto& found) {
  const std::set<std::string_view> names(found.category().begin(), found.category().end());
  const CategoryIndex categories(found);
  for (const auto& [text, count, missing] : column.written) {
    const bool matters = found.kind() == BOOLEAN ? !missing : missing || categories.Of(text) >= 0;
    if (matters && !text.empty() && !names.contains(text)) found.add_spelling(text);
  }
}

}  // namespace

int RulesOf(const TableProto& conf) {
  const int rules = conf.has_found() ? conf.found().rules() : kReadingRules;
  if (rules > kReadingRules) {
    Fail(
        "the model reads tables by the rules of version {}, and this Lamina knows up to {}; use a "
        "newer one",
        rules, kReadingRules);
  }
  return rules;
}

CellStyle AsTrained(CellStyle style, const FoundColumnProto& column) {
  if (column.kind() == NUMBER) style.unit = column.unit();
  if (column.kind() == DATE) {
    style.first_year = column.first_year();
    style.utc_offset = column.has_utc_offset() ? std::optional(column.utc_offset()) : std::nullopt;
  }
  style.exact_spelling = column.exact_spelling();
  style.only_empty_is_missing = column.only_empty_is_missing();
  return style;
}

void RecordReading(const TableData& data, TableFindingsProto& found) {
  found.set_rules(kReadingRules);
  for (int i = 0; i < std::ssize(data.targets); ++i) {
    RecordStyle(data.targets[i].style,
                i == 0 ? *found.mutable_target() : *found.mutable_other_target(i - 1));
  }
  auto column = data.features.begin();
  for (FoundColumnProto& own : *found.mutable_column()) {
    column = std::ranges::find(column, data.features.end(), own.name(), &Column::name);
    RecordStyle(column->style, own);
    if (own.kind() != TEXT) RecordSpellings(*column, own);
  }
}

}  // namespace lamina
