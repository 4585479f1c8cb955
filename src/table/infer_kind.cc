#include "table/infer_kind.h"

#include <algorithm>

#include "base/ascii.h"
#include "table/findings.h"

namespace lamina {
namespace {

// In lower case, with one space on both sides of each. "userID" is two words.
std::string WordsOf(const std::string& name) {
  std::string words = " ";
  for (char last = ' '; const char c : name + ' ') {
    const bool letter = IsLower(ToLower(c));
    if ((!letter || (IsUpper(c) && IsLower(last))) && words.back() != ' ') words += ' ';
    if (letter) words += ToLower(c);
    last = c;
  }
  return words;
}

bool HasWord(const std::string& name, std::initializer_list<const char*> wanted) {
  const std::string words = WordsOf(name);
  return std::ranges::any_of(
      wanted, [&](const char* word) { return words.find(WordsOf(word)) != std::string::npos; });
}

bool IsNamedAsId(const std::string& name) {
  const std::string words = WordsOf(name);
  return HasWord(name, {"id", "uuid", "guid", "key", "unnamed"}) || words.starts_with(" index ") ||
         words.ends_with(" no ") || words.ends_with(" number ") || name == "#" || name.empty();
}

// Whole numbers that all differ are an id if their name says so, or if they number the rows from 0
// or 1 and there is another column to learn from. A name for a time overrules both.
bool IsId(const Table& table, int index, const ColumnProfile& profile) {
  if (profile.filled < kEnoughToJudge || 100 * profile.distinct < 99 * profile.filled ||
      profile.whole_numbers < profile.numbers || profile.with_unit > 0)
    return false;
  const std::string name = table.layout().header && Trimmed(table.layout().first_row[index]).empty()
                               ? ""
                               : table.names()[index];
  if (HasWord(name, {"year",    "years", "quarter", "month", "months", "week",    "weeks",
                     "day",     "days",  "hour",    "hours", "minute", "minutes", "second",
                     "seconds", "time",  "t",       "age",   "period", "step",    "epoch"}))
    return false;
  const double first = profile.counts_from.value_or(-1);
  return IsNamedAsId(name) || ((first == 0 || first == 1) && table.names().size() > 2);
}

}  // namespace

bool HasTypeOfLabels(const Table& table, int index, const ColumnProfile& profile) {
  const FrameColumn* column = table.typed(index);
  return column != nullptr &&
         (column->is_categorical() ||
          (column->type() == FrameColumn::Type::kText && profile.whole_numbers == profile.filled &&
           profile.with_unit == 0 && profile.style.notation.empty() &&
           2 * profile.distinct <= profile.filled));
}

bool ValuesRecur(const Table& table, const ColumnProfile& profile) {
  const int64_t repeats = profile.filled - profile.distinct;
  return repeats >= kEnoughToJudge && 2 * repeats * table.size() >= profile.filled * profile.filled;
}

bool MayBeCodes(const std::string& name, const ColumnProfile& profile) {
  return profile.whole_numbers == profile.numbers && profile.with_unit == 0 &&
         profile.distinct > 2 && profile.distinct < profile.filled &&
         (IsNamedAsId(name) || HasWord(name, {"code", "zip", "zipcode", "postcode", "sku"}));
}

bool AreAmounts(const ColumnProfile& profile) {
  if (profile.with_unit == 0) return true;
  if (profile.unit_leads && profile.whole_numbers == profile.numbers) return false;
  // As categories, a few dozen values lose nothing, and as numbers those in another unit would.
  if (20 * profile.numbers < 19 * profile.filled)
    return profile.distinct_numbers > 3 * kEnoughToJudge;
  return profile.distinct_numbers >= kEnoughToJudge ||
         (profile.numbers == profile.filled && profile.phrases == profile.filled);
}

Inference InferKind(const Table& table, int index, const ColumnProfile& profile) {
  const auto most = [&](int64_t count) { return 10 * count >= 8 * profile.filled; };
  if (profile.filled == 0) return {CATEGORY};  // The sample may have missed a few values.
  if (HasTypeOfLabels(table, index, profile)) return {CATEGORY};
  const bool both = profile.yeses > 0 && profile.noes > 0;
  if (both && profile.yeses + profile.noes == profile.filled && profile.numbers < profile.filled)
    return {BOOLEAN};
  const bool compact = most(profile.compact_dates) && profile.compact_dates == profile.numbers;
  if (most(profile.dates) || (compact && !IsNamedAsId(table.names()[index]))) return {DATE};
  // Words in a column of numbers are treated as stray values if there are few of them, or few
  // distinct words among many numbers. But as missing values, levels such as "under 21" and "over
  // 50" would be merged.
  const int64_t words = profile.distinct - profile.distinct_numbers;
  const bool levels =
      words > 1 && profile.distinct <= kFewCategories && profile.filled >= 10 * profile.distinct;
  const bool strays =
      50 * profile.numbers >= 49 * profile.filled ||
      (!levels && ((most(profile.numbers) && profile.distinct_numbers > 2 * words) ||
                   (words <= 5 && profile.distinct_numbers >= kEnoughToJudge)));
  const bool varied = profile.filled >= 8 * kEnoughToJudge
                          ? 2 * profile.distinct > profile.filled
                          : 10 * profile.distinct > 9 * profile.filled;
  // Leading zeros mark a column as codes, unless it has too many distinct values for that, as with
  // times such as 0530.
  if (strays && AreAmounts(profile) && !profile.too_long &&
      (profile.padded_numbers == 0 || (varied && profile.long_numbers == 0)))
    return IsId(table, index, profile) ? Inference{std::nullopt, kAnId} : Inference{NUMBER};

  const bool remarks =
      most(profile.sentences) && profile.distinct > 5 && 10 * profile.distinct > profile.filled;
  if (profile.filled >= kEnoughToJudge && (varied || remarks))
    return 2 * profile.phrases > profile.filled ? Inference{TEXT} : Inference{std::nullopt, kAnId};
  return {CATEGORY};
}

}  // namespace lamina
