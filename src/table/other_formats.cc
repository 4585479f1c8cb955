#include "table/other_formats.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "data/zip_archive.h"
#include "table/cells.h"
#include "table/table_decoder.h"

namespace lamina {
namespace {

constexpr std::string_view kParquet = "Parquet";
constexpr std::string_view kXlsx = "xlsx";
constexpr std::string_view kJsonLines = "JSON Lines";

// Empty if it is none. A pipe must keep its first bytes.
std::string_view BinaryFormatOf(const std::string& path) {
  std::error_code ignored;
  if (path == "-" || !std::filesystem::is_regular_file(path, ignored)) return {};
  const std::string head = InputFile(path).Text(0, 8);
  if (head.starts_with(std::string_view("ARROW1\0\0", 8)))
    Fail("it is an Arrow or Feather file, which Lamina does not read; save it as Parquet");
  if (head.starts_with("PAR1\x15")) return kParquet;
  return head.starts_with(ZipArchive::kMagic) ? kXlsx : std::string_view();
}

// The first lines that hold more than a comment, which starts with # or %.
std::vector<std::string_view> FirstLinesOfContent(std::string_view text) {
  constexpr size_t kMostLines = 20;
  std::vector<std::string_view> lines;
  while (!text.empty() && lines.size() < kMostLines) {
    const size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    const std::string_view line = Trimmed(text.substr(0, end));
    if (!line.empty() && line[0] != '#' && line[0] != '%') lines.push_back(line);
    text.remove_prefix(end);
  }
  return lines;
}

// After a label, each word is index:value. Times of day look the same, and are no evidence.
bool IsLibsvm(const std::vector<std::string_view>& lines) {
  bool evidence = false;
  for (std::string_view line : lines) {
    line = line.substr(0, line.find('#'));
    for (bool first = true; !line.empty(); first = false) {
      const std::string_view word = line.substr(0, line.find_first_of(" \t"));
      line = Trimmed(line.substr(word.size()));
      const size_t colon = word.find(':');
      if (colon == std::string_view::npos) {
        if (!first || word.find_first_not_of("0123456789+-.,eE") != std::string_view::npos)
          return false;
        continue;
      }
      const std::string_view index = word.substr(0, colon);
      const std::string_view value = word.substr(colon + 1);
      if (index.empty() || (index != "qid" && !std::ranges::all_of(index, IsDigit)) ||
          value.find_first_not_of("0123456789+-.eE") != std::string_view::npos)
        return false;
      evidence =
          evidence || index.size() > 2 || value.size() != 2 || !std::ranges::all_of(value, IsDigit);
    }
  }
  return evidence;
}

// Each can still be read as delimited text, with a flag that says how.
void RefuseArffAndLibsvm(const std::vector<std::string_view>& lines, const TableProto& conf) {
  constexpr std::string_view kRelation = "@relation";
  const TableFormatProto& given = conf.format();
  if (!lines.empty() && !given.has_skip_lines() && !given.has_separator() &&
      std::ranges::equal(lines[0].substr(0, kRelation.size()), kRelation, {}, ToLower)) {
    Fail(
        "it is an ARFF file, which Lamina does not read; save it as CSV, with Weka or with "
        "scipy.io.arff.loadarff and pandas");
  }
  if (!given.has_separator() && conf.found().format().separator() != " " && IsLibsvm(lines)) {
    Fail(
        "it is a libsvm (SVMlight) file, of index:value pairs, which Lamina does not read; save it "
        "as CSV, with sklearn.datasets.load_svmlight_file and pandas. If it is a table, give "
        "--separator");
  }
}

// A header such as "[a],[b]" or "{a},{b}" is not.
bool IsJson(std::string_view text, const std::string& path) {
  text = Trimmed(text);
  const std::string_view line = Trimmed(text.substr(0, text.find('\n')));
  const auto opens = [](std::string_view own) {
    return own.starts_with('{') || own.starts_with('[');
  };
  const std::string name = std::filesystem::path(path).filename();
  if (name.find(".json") != std::string::npos || name.find(".ndjson") != std::string::npos)
    return std::ranges::any_of(FirstLinesOfContent(text), opens);
  if (!opens(line)) return false;
  const std::string_view next = Trimmed(text.substr(1));
  if (line[0] == '{') return next.starts_with('"') && (line.size() == 1 || line.ends_with('}'));
  return opens(next) ||
         (line.find(']') == line.size() - 1 && line.find(',') != std::string_view::npos);
}

std::unique_ptr<TableDecoder> DecoderOf(std::string_view format) {
  if (format != kParquet) return CreateDecoder<TableDecoder>(std::string(format));
  try {
    LoadOwnModule("parquet");
  } catch (const Error& error) {
    Fail(
        "it is a Parquet file, and {}. Run scripts/get-arrow.sh, which gets Apache Arrow's library "
        "for that module, or save the table as CSV",
        error.what());
  }
  return Registry::Global().Create<TableDecoder>(std::string(format));
}

// A sheet may have titles, or no header. The other formats say where their rows start.
OtherFormat SettingsFor(std::string_view format, const TableProto& conf) {
  OtherFormat other{std::string(format), conf, format == kXlsx ? 1 : 0};
  TableFormatProto& csv = *other.conf.mutable_format();
  csv.set_separator(",");
  csv.set_quote("\"");
  if (format != kXlsx) {
    csv.set_header(true);
    csv.set_skip_lines(0);
  }
  return other;
}

}  // namespace

std::optional<OtherFormat> OpenAnyFormat(const std::string& path, const std::string& place,
                                         const TableProto& conf, TextInput& input,
                                         std::string& text, const std::function<void()>& fetch) {
  std::string_view format = At(place, [&] { return BinaryFormatOf(path); });
  if (format.empty()) fetch();
  const TableFormatProto& given = conf.format();
  if (given.has_sheet() && format != kXlsx)
    Warn("{}: it is no xlsx file, and has no sheets", place);
  return At(place, [&]() -> std::optional<OtherFormat> {
    if (format.empty() && !IsJson(text, path)) {
      RefuseArffAndLibsvm(FirstLinesOfContent(text), conf);
      return std::nullopt;
    }
    if (format.empty()) format = kJsonLines;
    while (format == kJsonLines && !input.ended()) input.ReadInto(text, INT64_MAX);
    input.Close();
    const bool comma = given.has_decimal() ? given.decimal() == "," : given.thousands() == ".";
    CsvWriter csv(format == kJsonLines ? std::ssize(text) : InputFile(path).size(),
                  comma ? ',' : '.');
    DecoderOf(format)->Decode(
        {place, text, given.sheet(), conf.found().format().sheet(), conf.skip_bad_rows()}, csv);
    if (const std::string cell = csv.DoubtfulText();
        !cell.empty() && !given.has_decimal() && !given.has_thousands()) {
      Warn(
          "{}: it has numbers as text, such as {}, and their column does not show whether that is "
          "a decimal mark or a thousands mark; check its range, or give --decimal",
          place, Shown(cell));
    }
    text = std::move(csv).Take();
    return SettingsFor(format, conf);
  });
}

}  // namespace lamina
