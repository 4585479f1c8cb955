#include "cli/table_flags.h"

#include "base/fail.h"
#include "cli/flags.h"

namespace lamina::cli {

void TableFlags::Declare(Arguments& arguments) {
  arguments.Repeated("--missing", "TEXT", missing_,
                     "A further text or number that stands for a missing value");
  arguments.Flag("--skip-bad-rows", skip_bad_rows_,
                 "Go on without the rows of a table that cannot be read");
  arguments.Optional("--encoding", "NAME", encoding_,
                     "Of a table. This and the next seven override a guess");
  arguments.Optional("--separator", "C", separator_, "One character, tab or space");
  arguments.Optional("--quote", "C", quote_, "One character, or none");
  arguments.Optional("--decimal", "C", decimal_, "The decimal mark: . or ,");
  arguments.Optional("--thousands", "C", thousands_, "The mark that groups digits, or none");
  arguments.Optional("--header", "yes|no", header_, "Whether the first row names the columns");
  arguments.Optional("--skip-lines", "N", skip_lines_, "The lines before the table");
  arguments.Optional("--dates", "ORDER", dates_, "day-first or month-first");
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
  if (!skip_lines_.empty())
    format.set_skip_lines(
        static_cast<int32_t>(WholeNumber("--skip-lines", skip_lines_, 0, INT32_MAX)));
  if (!dates_.empty())
    format.set_day_first(IsFirstChoice("--dates", dates_, "day-first", "month-first"));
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
