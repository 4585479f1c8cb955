#include "table/table_data.h"

#include <mutex>

#include "base/fail.h"
#include "base/huge_pages.h"
#include "base/log.h"
#include "base/text.h"

namespace lamina {
namespace {

class Loader {
 public:
  Loader(const std::string& path, const TableProto& conf)
      : conf_(conf), table_(path, conf), profiles_(Profile(table_, conf)) {
    data_.path = table_.path();
    data_.column_names = table_.names();
  }

  TableData Run() && {
    Describe();
    if (table_.size() == 0) Fail("{}: it has a header and no rows", data_.path);
    if (2 * std::ssize(table_.faults()) > table_.size()) table_.ReportFaults(false, "");
    const TableSplitProto& split = conf_.split();
    if (split.has_by_time() && split.has_by_group())
      Fail("the split can be by time or by group, and not by both");
    std::vector<ColumnRequest> requests =
        conf_.has_found() ? MatchColumns(table_, conf_, profiles_, true) : InferColumns();
    const bool keyed = split.has_by_time() || split.has_by_group();
    if (keyed) requests.push_back(RequestSplitKey());
    for (const ColumnRequest& request : requests) {
      if (request.kind == DATE && profiles_[request.index].has_day_order)
        data_.format.set_day_first(request.style.day_first);
    }
    std::vector<Column> columns = ReadColumns(table_, requests, MissingCodes(conf_));
    table_.ReportFaults(conf_.skip_bad_rows(), "left out");
    LeaveOutFaults(columns);
    if (conf_.found().has_rows() && split.test() + split.validation() > 0 &&
        conf_.found().rows() != data_.size()) {
      Fail(
          "{}: it has {} and in training had {}, so its split would differ; name a file of test "
          "rows",
          data_.path, Plural(data_.size(), "row"), FormatCount(conf_.found().rows()));
    }
    const auto take_last = [&] {
      Column last = std::move(columns.back());
      columns.pop_back();
      return last;
    };
    if (keyed) data_.split_key = take_last();
    if (conf_.has_found() ? conf_.found().has_target() : conf_.has_target())
      data_.target = take_last();
    data_.features = std::move(columns);
    return std::move(data_);
  }

 private:
  void Describe() {
    const TableLayout& layout = table_.layout();
    const auto has_commas = [](const ColumnProfile& column) {
      return column.style.decimal == ',' && column.whole_numbers < column.numbers;
    };
    const auto has_fractions = [](const ColumnProfile& column) {
      return column.whole_numbers < column.numbers;
    };
    TableFormatProto& format = data_.format = conf_.format();
    format.set_encoding(table_.encoding());
    format.set_separator(layout.dialect.separators.substr(0, 1));
    format.set_header(layout.header);
    const auto is_comma = [](const ColumnProfile& column) { return column.style.decimal == ','; };
    const bool comma = std::ranges::any_of(profiles_, has_fractions)
                           ? std::ranges::any_of(profiles_, has_commas)
                           : std::ranges::any_of(profiles_, is_comma);
    format.set_decimal(comma ? "," : ".");
    const std::string& separator = format.separator();
    Note("{}: {} of {}; encoding {}, separator {}, quote {}, decimal mark \"{}\", {}{}", data_.path,
         Plural(table_.size(), "row"), Plural(std::ssize(table_.names()), "column"),
         format.encoding(),
         separator == "\t"  ? "tab"
         : separator == " " ? "spaces"
                            : Shown(separator),
         layout.dialect.quote == 0 ? "none" : std::string(1, layout.dialect.quote),
         format.decimal(), layout.header ? "a header" : "no header",
         layout.title_lines > 0
             ? fmt::format(", {} skipped at the top", Plural(layout.title_lines, "line"))
             : "");
  }

  ColumnRequest Required(int index, ColumnKind kind) const {
    ColumnRequest request = RequestFor(table_, index, kind, profiles_[index]);
    request.required = true;
    request.exact = conf_.exact_labels();
    return request;
  }

  ColumnRequest RequestSplitKey() const {
    if (conf_.split().has_by_group())
      return Required(table_.Require(conf_.split().by_group(), "the groups"), CATEGORY);
    const int index = table_.Require(conf_.split().by_time(), "the time");
    return Required(index, profiles_[index].numbers > profiles_[index].dates ? NUMBER : DATE);
  }

  ColumnRequest RequestTarget(int index) const {
    constexpr int64_t kMostClasses = 20;
    const ColumnProfile& profile = profiles_[index];
    const std::string name = Shown(table_.names()[index]);
    const bool numeric = 2 * profile.numbers > profile.filled;
    const bool whole = profile.whole_numbers == profile.numbers;
    const bool few =
        profile.distinct_numbers <= 2 || (whole && profile.distinct_numbers <= kMostClasses &&
                                          2 * profile.distinct <= profile.filled);
    const bool classes = conf_.has_task() ? conf_.task() == TableProto::CLASSIFY : !numeric || few;
    if (!classes && !numeric)
      Fail("{}: the target {} is not a column of numbers, so it cannot be regressed", data_.path,
           name);
    if (classes && profile.filled >= 20 && 2 * profile.distinct > profile.filled) {
      Fail("{}: the target {} has {} in {}, which are too many for classes", data_.path, name,
           Plural(profile.distinct, "distinct value"), Plural(profile.filled, "row"));
    }
    if (!conf_.has_task() && numeric && whole && profile.distinct > 2) {
      Note("{}: the target {} has {}, taken as {}; see --task", data_.path, name,
           Plural(profile.distinct, "distinct whole number"), classes ? "classes" : "amounts");
    }
    return Required(index, classes ? CATEGORY : NUMBER);
  }

  std::vector<ColumnRequest> InferColumns() {
    std::map<int, Inference> decided;
    for (const ColumnKindProto& column : conf_.column())
      decided[table_.Require(column.name(), "a kind")] = {column.kind()};
    if (conf_.split().has_by_group())
      decided.emplace(table_.Require(conf_.split().by_group(), "the groups"),
                      Inference{std::nullopt, "the groups of the split"});
    for (const std::string& name : conf_.drop())
      decided[table_.Require(name, "dropping")] = {std::nullopt, "on request"};
    const int target = conf_.has_target() ? table_.Require(conf_.target(), "the target") : -1;
    if (decided.contains(target))
      Fail("{}: the target {} cannot be dropped, a group, or given a kind; see --task", data_.path,
           Shown(conf_.target()));
    std::vector<ColumnRequest> requests;
    for (int c = 0; c < std::ssize(profiles_); ++c) {
      if (c == target) continue;
      const Inference inference =
          decided.contains(c) ? decided[c] : InferKind(table_.names()[c], profiles_[c]);
      if (inference.kind) {
        requests.push_back(RequestFor(table_, c, *inference.kind, profiles_[c]));
      } else {
        data_.dropped[table_.names()[c]] = inference.why_not;
      }
    }
    if (target >= 0) requests.push_back(RequestTarget(target));
    return requests;
  }

  void LeaveOutFaults(std::vector<Column>& columns) {
    std::vector<bool> bad(table_.size());
    for (const auto& [row, why] : table_.faults()) bad[row] = true;
    ReserveHuge(data_.lines, table_.size());
    for (int64_t row = 0; row < table_.size(); ++row) {
      if (!bad[row]) data_.lines.push_back(table_.LineOf(row));
    }
    if (data_.lines.empty()) Fail("{}: no row is left", data_.path);
    if (table_.faults().empty()) return;
    for (Column& column : columns) {
      size_t kept = 0;
      for (int64_t row = 0; row < table_.size(); ++row) {
        if (!bad[row]) column.values[kept++] = column.values[row];
      }
      column.values.resize(kept);
    }
  }

  const TableProto& conf_;
  Table table_;
  std::vector<ColumnProfile> profiles_;
  TableData data_;
};

// All that decides how a table is read. A net that has the findings may use the training net's
// data.
std::string CacheKey(const std::string& path, TableProto conf) {
  std::error_code ignored;
  conf.clear_bins();
  conf.clear_found();
  conf.clear_format();
  TableSplitProto& split = *conf.mutable_split();
  split.clear_test();
  split.clear_validation();
  split.clear_fold();
  split.clear_seed();
  return fmt::format("{} {} {} {}", std::filesystem::weakly_canonical(path, ignored).string(),
                     std::filesystem::file_size(path, ignored),
                     std::filesystem::last_write_time(path, ignored).time_since_epoch().count(),
                     conf.SerializeAsString());
}

}  // namespace

std::shared_ptr<const TableData> LoadTable(const std::string& path, const TableProto& conf) {
  struct Entry {
    std::weak_ptr<const TableData> data;
    std::string format;
    std::string findings;  // Empty if the columns were inferred.
  };
  static std::mutex mutex;
  static std::map<std::string, Entry> cache;
  const std::lock_guard lock(mutex);
  Entry& entry = cache[CacheKey(path, conf)];
  std::shared_ptr<const TableData> data = entry.data.lock();
  const std::string findings = conf.found().SerializeAsString();
  const auto is_there = [&](const FoundColumnProto& wanted) {
    return std::ranges::any_of(data->features, [&](const Column& column) {
      return column.name == wanted.name() && column.kind == wanted.kind();
    });
  };
  const bool same_format =
      entry.format == conf.format().SerializeAsString() || (conf.has_found() && !conf.has_format());
  if (data && same_format &&
      (entry.findings == findings ||
       (conf.has_found() && std::ranges::all_of(conf.found().column(), is_there))))
    return data;

  // The split's rows must be those of training, so its file is read in the same way.
  TableProto own = conf;
  if (conf.has_found() && conf.has_split() && !conf.has_format()) {
    *own.mutable_format() = conf.found().format();
    if (own.format().encoding() == "Latin-1") own.mutable_format()->clear_encoding();
    own.mutable_format()->clear_decimal();
    own.mutable_format()->clear_day_first();
  }
  TableData loaded = Loader(path, own).Run();
  for (int c = 0; c < conf.found().column_size(); ++c)
    loaded.features[c].name = conf.found().column(c).name();
  data = std::make_shared<const TableData>(std::move(loaded));
  entry = {data, conf.format().SerializeAsString(), findings};
  return data;
}

}  // namespace lamina
