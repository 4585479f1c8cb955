#include "cli/table_flags.h"

#include "base/fail.h"
#include "cli/flags.h"

namespace lamina::cli {
namespace {

void SetDateOrder(const std::string& order, TableFormatProto& format) {
  if (order != "day-first" && order != "month-first" && order != "year-first")
    Fail("--dates is \"{}\", and must be day-first, month-first or year-first", order);
  order == "year-first" ? format.set_year_first(true) : format.set_day_first(order == "day-first");
}

}  // namespace

void TableFlags::Declare(Arguments& arguments) {
  arguments.Repeated("--missing", "TEXT", missing_,
                     "A further text or number that stands for a missing value");
  arguments.Flag("--skip-bad-rows", skip_bad_rows_,
                 "Go on without the rows of a table that cannot be read");
  arguments.Optional("--sheet", "NAME", sheet_, "Of an xlsx file: a name, or a position from 1");
  arguments.Optional("--encoding", "NAME", encoding_,
                     "Of a table. This and the next eleven override a guess");
  arguments.Optional("--separator", "C", separator_, "One character, tab or space");
  arguments.Optional("--quote", "C", quote_, "One character, or none");
  arguments.Optional("--decimal", "C", decimal_, "The decimal mark: . or ,");
  arguments.Optional("--thousands", "C", thousands_, "The mark that groups digits, or none");
  arguments.Optional("--header", "yes|no", header_, "Whether the first row names the columns");
  arguments.Optional("--skip-lines", "N", skip_lines_, "The lines before the table");
  arguments.Optional("--header-rows", "N", header_rows_,
                     "The rows of the header: the names, and any below them, such as units");
  arguments.Optional("--footer-rows", "N", footer_rows_, "The rows of totals and notes at the end");
  arguments.Optional("--dates", "ORDER", dates_, "day-first, month-first or year-first");
  arguments.Optional("--first-year", "YEAR", first_year_,
                     "A year of two digits lies in the hundred that start with this one");
  arguments.Flag("--ignore-offsets", ignore_offsets_,
                 "Take times as they are written, whatever their offsets from UTC");
}

TableProto TableFlags::Settings() const {
  TableProto conf;
  for (const std::string& text : missing_) {
    if (!text.empty()) conf.add_missing(text);
  }
  if (skip_bad_rows_) conf.set_skip_bad_rows(true);
  TableFormatProto format;
  if (!encoding_.empty()) format.set_encoding(encoding_);
  if (!separator_.empty())
    format.set_separator(separator_ == "tab" || separator_ == "\\t" ? "\t"
                         : separator_ == "space"                    ? " "
                                                                    : separator_);
  if (!quote_.empty()) format.set_quote(quote_);
  if (!decimal_.empty()) format.set_decimal(decimal_);
  if (!thousands_.empty()) format.set_thousands(thousands_ == "space" ? " " : thousands_);
  if (!header_.empty()) format.set_header(IsFirstChoice("--header", header_, "yes", "no"));
  const auto number = [](const char* flag, const std::string& text, int least,
                         int most = INT32_MAX) {
    return static_cast<int32_t>(WholeNumber(flag, text, least, most));
  };
  if (!skip_lines_.empty()) format.set_skip_lines(number("--skip-lines", skip_lines_, 0));
  if (!header_rows_.empty()) format.set_header_rows(number("--header-rows", header_rows_, 1));
  if (!footer_rows_.empty()) format.set_footer_rows(number("--footer-rows", footer_rows_, 0));
  if (!dates_.empty()) SetDateOrder(dates_, format);
  if (!first_year_.empty()) format.set_first_year(number("--first-year", first_year_, 0, 9900));
  if (ignore_offsets_) format.set_ignore_offsets(true);
  if (!sheet_.empty()) format.set_sheet(sheet_);
  if (format.ByteSizeLong() > 0) *conf.mutable_format() = format;
  return conf;
}

bool IsFirstChoice(const char* flag, const std::string& value, const char* first,
                   const char* second) {
  if (value != first && value != second)
    Fail("{} is \"{}\", and must be {} or {}", flag, value, first, second);
  return value == first;
}

}  // namespace lamina::cli
