#include "table/column_chooser.h"

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "table/one_hot_target.h"

namespace lamina {

ColumnChooser::ColumnChooser(const Table& table, const TableProto& conf,
                             const std::vector<ColumnProfile>& profiles)
    : table_(table), conf_(conf), profiles_(profiles) {
  for (int c = 0; c < std::ssize(profiles); ++c) {
    Inference& inference = kinds_.emplace_back(InferKind(table, c, profiles[c]));
    if (inference.kind == TEXT && !conf.has_text_features()) inference = {std::nullopt, kFreeText};
    // Too many categories for a one-hot code can still have statistics.
    if (inference.why_not == kAnId && conf.has_target_statistics() &&
        ValuesRecur(table, profiles[c]))
      inference = {CATEGORY};
  }
}

std::map<int, Inference> ColumnChooser::GivenKinds() const {
  std::map<int, Inference> given;
  for (const ColumnKindProto& column : conf_.column())
    given[table_.Require(column.name(), "a kind")] = {column.kind()};
  if (conf_.split().has_by_group())
    given.emplace(table_.Require(conf_.split().by_group(), "the groups"),
                  Inference{std::nullopt, "the groups of the split"});
  if (conf_.has_weight()) {
    given.emplace(table_.Require(conf_.weight(), "the weights"),
                  Inference{std::nullopt, "the rows' weights"});
  }
  for (const std::string& name : conf_.drop())
    given[table_.Require(name, "dropping")] = {std::nullopt, "on request"};
  return given;
}

// Each of several targets may be given a kind, since the task would hold for all.
std::vector<int> ColumnChooser::FindTargets(const std::map<int, Inference>& given) const {
  std::vector<std::string> names(conf_.other_target().begin(), conf_.other_target().end());
  if (conf_.has_target()) {
    names.insert(names.begin(), conf_.target());
  } else if (!names.empty() || conf_.has_weight()) {
    Fail("other_target and weight need a target");
  }
  std::vector<int> targets;
  for (const std::string& name : names) {
    RefuseListOfTargets(table_, name);
    const int index = table_.Require(name, "the target");
    const std::string place = fmt::format("{}: the target {}", table_.path(), Shown(name));
    if (std::ranges::count(targets, index) > 0) Fail("{} is named twice", place);
    if (conf_.has_weight() && table_.Find(conf_.weight()) == index)
      Fail("{} cannot be the rows' weights too", place);
    if (const auto own = given.find(index); own != given.end()) {
      if (names.size() == 1 || (own->second.kind != NUMBER && own->second.kind != CATEGORY))
        Fail("{} cannot be dropped, a group, or given a kind; see --task", place);
    }
    targets.push_back(index);
  }
  return targets;
}

std::vector<ColumnRequest> ColumnChooser::Choose() {
  const std::map<int, Inference> given = GivenKinds();
  for (const auto& [c, inference] : given) kinds_[c] = inference;
  const std::vector<int> targets = FindTargets(given);
  std::vector<ColumnRequest> requests;
  for (int c = 0; c < std::ssize(kinds_); ++c) {
    if (std::ranges::count(targets, c) > 0) continue;
    const std::optional<ColumnKind> kind = kinds_[c].kind;
    if (!given.contains(c)) NoteNumbers(c, kind == NUMBER, "--column");
    if (!given.contains(c) && kind == NUMBER && profiles_[c].counts_from) {
      Note(
          "{} goes up by one from row to row. It is kept as a number; if it is an id, add --drop "
          "{}",
          PlaceOfColumn(table_, c), Shown(table_.names()[c]));
    }
    if (!given.contains(c) && kind == NUMBER && MayBeCodes(table_.names()[c], profiles_[c])) {
      Note("{} is read as numbers. If they are codes, whose order means nothing, add --column {}",
           PlaceOfColumn(table_, c), Shown(table_.names()[c] + "=category"));
    }
    if (kind) requests.push_back(Feature(c, *kind));
  }
  for (const int target : targets) {
    std::optional<TableProto::Task> task;
    if (conf_.has_task()) task = conf_.task();
    if (given.contains(target))
      task = kinds_[target].kind == NUMBER ? TableProto::REGRESS : TableProto::CLASSIFY;
    kinds_[target] = {requests.emplace_back(Target(target, task)).kind};
  }
  return requests;
}

std::optional<ColumnRequest> ColumnChooser::Weight() const {
  std::optional<int> index;
  if (conf_.found().has_weight()) index = table_.Find(conf_.found().weight().name());
  if (conf_.has_weight() && !conf_.has_found())
    index = table_.Require(conf_.weight(), "the weights");
  return index ? std::optional(Required(*index, NUMBER)) : std::nullopt;
}

ColumnRequest ColumnChooser::SplitKey() const {
  if (conf_.split().has_by_group())
    return Required(table_.Require(conf_.split().by_group(), "the groups"), CATEGORY);
  const int index = table_.Require(conf_.split().by_time(), "the time");
  return Required(index, profiles_[index].numbers > profiles_[index].dates ? NUMBER : DATE);
}

ColumnRequest ColumnChooser::Feature(int index, ColumnKind kind) const {
  const ColumnProfile& profile = profiles_[index];
  ColumnRequest request = RequestFor(table_, index, kind, profile, conf_);
  if (kind != CATEGORY) return request;
  const std::string& word = profile.word_beside_blanks;
  request.style.exact_spelling = conf_.exact_labels() || profile.differs_only_in_case;
  request.style.only_empty_is_missing = conf_.exact_labels() || !word.empty();
  if (conf_.exact_labels()) return request;
  if (profile.differs_only_in_case) {
    Note("{} has values that differ in nothing but case or spacing, so they are kept apart",
         PlaceOfColumn(table_, index));
  }
  if (!word.empty()) {
    Note("{0} has empty cells too, so {1} is a category; --missing {1} makes it a missing value",
         PlaceOfColumn(table_, index), Shown(word));
  }
  return request;
}

ColumnRequest ColumnChooser::Target(int index, std::optional<TableProto::Task> task) const {
  constexpr int64_t kMostClasses = 20;
  const ColumnProfile& profile = profiles_[index];
  const std::string place =
      fmt::format("{}: the target {}", table_.path(), Shown(table_.names()[index]));
  const bool numeric = 2 * profile.numbers > profile.filled &&
                       (task || (AreAmounts(profile) && !HasTypeOfLabels(table_, index, profile)));
  const bool whole = profile.whole_numbers == profile.numbers;
  const bool few =
      profile.distinct_numbers <= 2 ||
      (whole && profile.distinct_numbers <= kMostClasses && 2 * profile.distinct <= profile.filled);
  const bool classes = task ? task == TableProto::CLASSIFY : !numeric || few;
  if (!task) NoteNumbers(index, !classes, "--task");
  if (!classes && !numeric) Fail("{} is not a column of numbers, so it cannot be regressed", place);
  if (classes && profile.filled >= 20 && 2 * profile.distinct > profile.filled) {
    Fail("{} has {} in {}, which are too many for classes", place,
         Plural(profile.distinct, "distinct value"), Plural(profile.filled, "row"));
  }
  if (!task && numeric && whole && profile.distinct > 2) {
    Note("{} has {}, taken as {}; see --task", place,
         Plural(profile.distinct, "distinct whole number"), classes ? "classes" : "amounts");
  }
  return Required(index, classes ? CATEGORY : NUMBER);
}

ColumnRequest ColumnChooser::Required(int index, ColumnKind kind) const {
  ColumnRequest request = RequestFor(table_, index, kind, profiles_[index], conf_);
  request.required = true;
  if (kind != CATEGORY) return request;
  request.style.exact_spelling = conf_.exact_labels() || profiles_[index].differs_only_in_case;
  request.style.only_empty_is_missing = conf_.exact_labels();
  return request;
}

void ColumnChooser::NoteNumbers(int index, bool as_numbers, const char* flag) const {
  const ColumnProfile& profile = profiles_[index];
  const std::string place = PlaceOfColumn(table_, index);
  const std::string unit = Shown(profile.style.unit);
  const bool many_numbers = profile.distinct_numbers >= kEnoughToJudge &&
                            3 * profile.numbers > profile.filled && profile.padded_numbers == 0 &&
                            !profile.unit_leads;
  if (!as_numbers && many_numbers && profile.numbers < profile.filled) {
    Warn(
        "{} has numbers{}, but is not read as such, since it also has cells like {}. See {} and "
        "--missing",
        place, profile.with_unit > 0 ? " in " + unit : "", Shown(profile.first_word), flag);
  } else if (as_numbers && profile.with_unit > 0) {
    const bool bare = profile.with_unit < profile.numbers;
    LogLine(bare, fmt::format("{} is read as numbers in {}{}; see {}", place, unit,
                              bare ? ", as are its cells that have no unit" : "", flag));
  }
}

}  // namespace lamina
