#include "table/table_data.h"

#include <cmath>
#include <mutex>

#include "base/fail.h"
#include "base/file.h"
#include "base/huge_pages.h"
#include "base/log.h"
#include "base/text.h"
#include "table/column_chooser.h"
#include "table/column_notes.h"
#include "table/column_table.h"
#include "table/reading_rules.h"

namespace lamina {
namespace {

class Loader {
 public:
  Loader(const std::string& path, const TableProto& conf)
      : conf_(conf),
        table_(path, conf),
        profiles_(Profile(table_, conf)),
        chooser_(table_, conf, profiles_) {
    data_.path = table_.path();
    data_.column_names = table_.names();
  }

  TableData Run() && {
    Describe();
    if (table_.size() == 0) Fail("{}: it has a header and no rows", data_.path);
    try {
      Read();
    } catch (const Error&) {
      ShowColumns(table_, profiles_, chooser_.kinds());
      throw;
    }
    if (!conf_.has_found()) NoteLosses(data_);
    return std::move(data_);
  }

 private:
  void Read() {
    if (2 * std::ssize(table_.faults()) > table_.size()) table_.ReportFaults(false, "");
    const TableSplitProto& split = conf_.split();
    if (split.has_by_time() && split.has_by_group())
      Fail("the split can be by time or by group, and not by both");
    std::vector<ColumnRequest> requests =
        conf_.has_found() ? MatchColumns(table_, conf_, profiles_, true) : chooser_.Choose();
    for (size_t c = 0; c < profiles_.size() && !conf_.has_found(); ++c) {
      const Inference& inference = chooser_.kinds()[c];
      if (!inference.kind) data_.dropped[table_.names()[c]] = inference.why_not;
    }
    const std::optional<ColumnRequest> weight = chooser_.Weight();
    if (weight) requests.push_back(*weight);
    const bool keyed = split.has_by_time() || split.has_by_group();
    if (keyed) requests.push_back(chooser_.SplitKey());
    for (const ColumnRequest& request : requests) {
      if (request.kind == DATE && profiles_[request.index].has_day_order)
        data_.format.set_day_first(request.style.day_first);
    }
    std::vector<Column> columns = ReadColumns(table_, requests, MissingCodes(conf_));
    const auto take_last = [&] {
      Column last = std::move(columns.back());
      columns.pop_back();
      return last;
    };
    if (keyed) data_.split_key = take_last();
    if (weight) data_.weight = take_last();
    const bool labelled = conf_.has_found() ? conf_.found().has_target() : conf_.has_target();
    const int others =
        conf_.has_found() ? conf_.found().other_target_size() : conf_.other_target_size();
    data_.targets.resize(labelled ? 1 + others : 0);
    std::generate(data_.targets.rbegin(), data_.targets.rend(), take_last);
    data_.features = std::move(columns);
    LeaveOutRows();
    if (conf_.found().has_rows() && split.test() + split.validation() > 0 &&
        conf_.found().rows() != data_.size()) {
      Fail(
          "{}: it has {} and in training had {}, so its split would differ; name a file of test "
          "rows",
          data_.path, Plural(data_.size(), "row"), FormatCount(conf_.found().rows()));
    }
  }

  void Describe() {
    const TableLayout& layout = table_.layout();
    const auto has_commas = [](const ColumnProfile& column) {
      return column.style.decimal == ',' && column.whole_numbers < column.numbers;
    };
    const auto has_fractions = [](const ColumnProfile& column) {
      return column.whole_numbers < column.numbers;
    };
    TableFormatProto& format = data_.format = conf_.format();
    if (!table_.encoding_is_guessed() && !table_.encoding().empty())
      format.set_encoding(table_.encoding());
    if (table_.header_rows() > 1) format.set_header_rows(table_.header_rows());
    format.set_separator(layout.dialect.separators.substr(0, 1));
    format.set_header(layout.header);
    const auto is_comma = [](const ColumnProfile& column) { return column.style.decimal == ','; };
    const bool comma = std::ranges::any_of(profiles_, has_fractions)
                           ? std::ranges::any_of(profiles_, has_commas)
                           : std::ranges::any_of(profiles_, is_comma);
    format.set_decimal(comma ? "," : ".");
    const std::string& separator = format.separator();
    const std::string how =
        table_.other_format()
            ? table_.other_format()->name
            : fmt::format("encoding {}, separator {}, quote {}, decimal mark \"{}\"",
                          table_.encoding(),
                          separator == "\t"  ? "tab"
                          : separator == " " ? "spaces"
                                             : Shown(separator),
                          layout.dialect.quote == 0 ? "none" : std::string(1, layout.dialect.quote),
                          format.decimal());
    Note("{}: {} of {}; {}, {}{}", data_.path, Plural(table_.size(), "row"),
         Plural(std::ssize(table_.names()), "column"), how,
         layout.header ? "a header" : "no header",
         layout.title_lines > 0 ? fmt::format(", {} skipped at the top (see --skip-lines)",
                                              Plural(layout.title_lines, "line"))
                                : "");
  }

  void WarnOfUnlabelled(const std::vector<int64_t>& lines, const Column& target) const {
    const auto word = std::ranges::find_if(target.written, [&](const WrittenForm& form) {
      return form.missing && !Trimmed(form.text).empty() && !MissingCodes(conf_).Has(form.text);
    });
    Warn("{}: left out {} with no value of the target {}: {}{}", data_.path,
         Plural(std::ssize(lines), "row"), Shown(target.name), ListOfLines(lines),
         word == target.written.end() || conf_.has_found()
             ? ""
             : fmt::format(". {} counts as missing; with --exact-labels it is a class",
                           Shown(Trimmed(word->text))));
  }

  void LeaveOutRows() {
    std::vector<bool> left_out(table_.size());
    for (const auto& [row, why] : table_.faults()) left_out[row] = true;
    std::map<const Column*, std::vector<int64_t>> unlabelled;  // By the target that they lack.
    ReserveHuge(data_.lines, table_.size());
    for (int64_t row = 0; row < table_.size(); ++row) {
      if (left_out[row]) continue;
      const auto lacking = std::ranges::find_if(
          data_.targets, [&](const Column& target) { return std::isnan(target.values[row]); });
      if (lacking != data_.targets.end()) {
        unlabelled[&*lacking].push_back(table_.LineOf(row));
      } else if (data_.weight && !(data_.weight->values[row] >= 0)) {
        table_.AddFault(
            row,
            fmt::format("column {} is the row's weight, and needs a number that is not negative",
                        Shown(data_.weight->name)));
      } else if (data_.split_key && std::isnan(data_.split_key->values[row])) {
        table_.AddFault(row, fmt::format("column {} has no value, and the split needs one",
                                         Shown(data_.split_key->name)));
      } else {
        data_.lines.push_back(table_.LineOf(row));
        continue;
      }
      left_out[row] = true;
    }
    table_.ReportFaults(conf_.skip_bad_rows(), "left out");
    for (const auto& [target, lines] : unlabelled) WarnOfUnlabelled(lines, *target);
    if (data_.lines.empty()) Fail("{}: no row is left", data_.path);
    if (data_.size() == table_.size()) return;
    const auto shorten = [&](Column& column) {
      std::vector<double>& values = column.values.Mutable();
      size_t kept = 0;
      for (int64_t row = 0; row < table_.size(); ++row) {
        if (!left_out[row]) values[kept++] = values[row];
      }
      values.resize(kept);
    };
    std::ranges::for_each(data_.features, shorten);
    std::ranges::for_each(data_.targets, shorten);
    if (data_.weight) shorten(*data_.weight);
    if (data_.split_key) shorten(*data_.split_key);
  }

  const TableProto& conf_;
  Table table_;
  std::vector<ColumnProfile> profiles_;
  ColumnChooser chooser_;
  TableData data_;
};

// All that decides how a table is read. A net that has the findings may use the training net's
// data.
std::string CacheKey(const std::string& path, TableProto conf) {
  std::error_code ignored;
  conf.clear_bins();
  conf.clear_ranks();
  conf.clear_most_categories();
  conf.clear_category_pairs();
  conf.clear_relevance_power();
  // Whether these two are set decides which columns are read.
  if (conf.has_target_statistics()) conf.set_target_statistics(false);
  if (conf.has_text_features()) conf.set_text_features(0);
  conf.clear_output();
  conf.clear_uncentered();
  conf.clear_found();
  conf.clear_format();
  TableSplitProto& split = *conf.mutable_split();
  split.clear_test();
  split.clear_validation();
  split.clear_fold();
  split.clear_folds();
  split.clear_seed();
  return fmt::format("{} {} {}", std::filesystem::weakly_canonical(path, ignored).string(),
                     SizeAndTime(path), conf.SerializeAsString());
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
      return column.name == wanted.name() && column.kind == wanted.kind() &&
             column.style.rules == RulesOf(conf) && column.style == AsTrained(column.style, wanted);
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
    if (!conf.found().has_rows()) {  // They are another file's findings.
      own.mutable_format()->clear_header_rows();
      own.mutable_format()->clear_footer_rows();
    }
  }
  TableData loaded = Loader(path, own).Run();
  for (int c = 0; c < conf.found().column_size(); ++c)
    loaded.features[c].name = conf.found().column(c).name();
  data = std::make_shared<const TableData>(std::move(loaded));
  entry = {data, conf.format().SerializeAsString(), findings};
  return data;
}

}  // namespace lamina
