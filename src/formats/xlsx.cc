// One sheet of an Excel workbook, with each row on the line of its number.
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/xlsx_workbook.h"
#include "formats/xml.h"
#include "table/cells.h"
#include "table/table_decoder.h"

namespace lamina {
namespace {

constexpr size_t kSheetRows = 1 << 20;
constexpr size_t kSheetColumns = 1 << 14;

// A cell's place, counted from 0.
struct CellAddress {
  // From a name such as "AB12".
  static CellAddress Of(std::string_view name) {
    size_t column = 0;
    size_t letters = 0;
    for (; letters < name.size() && IsUpper(name[letters]) && column <= kSheetColumns; ++letters)
      column = 26 * column + (name[letters] - 'A' + 1);
    const size_t row = IndexIn(name.substr(letters), kSheetRows + 1, "row");
    if (row == 0 || column == 0 || column > kSheetColumns)
      Fail("it is damaged: there is no cell {}", Shown(name));
    return {row - 1, column - 1};
  }

  std::string Name() const {
    std::string letters;
    for (size_t n = column + 1; n > 0; n = (n - 1) / 26)
      letters.insert(letters.begin(), static_cast<char>('A' + (n - 1) % 26));
    return letters + std::to_string(row + 1);
  }

  size_t row = 0;
  size_t column = 0;
};

class SheetCells {
 public:
  SheetCells(const Workbook& book, const Workbook::Sheet& sheet, const CsvWriter& csv)
      : book_(book), csv_(csv) {
    ReadXml(
        *book.zip, sheet.part, [&](const XmlElement& element) { Open(element); },
        [&](std::string_view name, const std::string& text) { Close(name, text); });
  }

  bool empty() const { return rows_.empty(); }

  void Write(const std::string& path, CsvWriter& csv) {
    LeaveOutUncomputed(path);
    const auto first = std::ranges::find_if_not(rows_, &std::vector<Cell>::empty);
    csv.RequireRoom((rows_.end() - first) * static_cast<int64_t>(last_column_ + 1 - first_column_));
    bool started = false;
    std::vector<const Cell*> places;
    for (const std::vector<Cell>& row : rows_) {
      started = started || !row.empty();
      places.assign(started ? last_column_ + 1 - first_column_ : 0, nullptr);
      for (const Cell& cell : row) places[cell.column - first_column_] = &cell;
      for (const Cell* cell : places) {
        if (cell == nullptr || cell->kind == Cell::kText) {
          csv.Add(cell == nullptr ? std::string_view() : cell->text);
        } else {
          cell->kind == Cell::kNumber ? csv.AddNumber(cell->text)
                                      : csv.AddBoolean(cell->text == "1");
        }
      }
      csv.EndRow();
    }
  }

 private:
  struct Cell {
    std::string text;
    uint16_t column = 0;
    enum Kind : uint8_t { kText, kNumber, kBoolean } kind = kText;
    bool computed = false;  // By a formula.
  };

  void Open(const XmlElement& element) {
    if (element.name == "row") {
      const std::string_view number = element["r"];
      at_ = {number.empty() ? next_row_ : IndexIn(number, kSheetRows + 1, "row") - 1, 0};
      next_row_ = at_.row + 1;
    } else if (element.name == "c") {
      if (const std::string_view name = element["r"]; !name.empty()) at_ = CellAddress::Of(name);
      type_ = element["t"];
      const std::string_view style = element["s"];
      const size_t index = style.empty() ? 0 : IndexIn(style, INT32_MAX, "style");
      format_ = index < book_.styles.size() ? book_.styles[index] : NumberFormat();
      value_.clear();
      has_formula_ = false;
    } else if (element.name == "mergeCell") {
      const std::string_view range = element["ref"];
      const size_t colon = range.find(':');
      FillDown(CellAddress::Of(range.substr(0, colon)),
               CellAddress::Of(range.substr(colon + 1)).row);
    }
  }

  void Close(std::string_view name, const std::string& text) {
    inline_.Close(name, text);
    if (name == "v") value_ = text;
    if (name == "f") has_formula_ = true;
    if (name != "c") return;
    Cell cell = CurrentCell();
    cell.computed = has_formula_;
    if (has_formula_) CountFormula();
    if (!cell.text.empty()) Add(at_, std::move(cell));
    ++at_.column;
  }

  Cell CurrentCell() {
    std::string own = inline_.Take();
    if (type_ == "inlineStr" && !own.empty()) return {std::move(own)};
    if (value_.empty()) return {};
    if (type_ == "s") return {book_.strings[IndexIn(value_, book_.strings.size(), "string")]};
    if (type_ == "b") return {value_ == "0" || value_ == "false" ? "0" : "1", 0, Cell::kBoolean};
    if (!type_.empty() && type_ != "n") return {UnescapedCell(value_)};
    const bool plain = format_.kind == NumberFormat::kNumber;
    if (plain && format_.digits < 2 && std::ranges::all_of(value_, IsDigit)) return {value_};
    double number = NAN;
    const char* end = value_.data() + value_.size();
    if (std::from_chars(value_.data(), end, number).ptr != end) return {value_};
    return {CellText(number, format_, book_.counts_from_1904), 0,
            plain ? Cell::kNumber : Cell::kText};
  }

  void Add(CellAddress at, Cell cell) {
    if (at.row >= kSheetRows || at.column >= kSheetColumns)
      Fail("it is damaged: a cell lies outside the sheet");
    csv_.RequireRoom(bytes_ += std::ssize(cell.text) + int64_t{sizeof cell});
    if (rows_.size() <= at.row) rows_.resize(at.row + 1);
    cell.column = static_cast<uint16_t>(at.column);
    rows_[at.row].push_back(std::move(cell));
    first_column_ = std::min(first_column_, at.column);
    last_column_ = std::max(last_column_, at.column);
  }

  // A value that spans several rows belongs to each, but makes no row of an empty one.
  void FillDown(CellAddress top, size_t last_row) {
    if (top.row >= rows_.size()) return;
    csv_.RequireRoom(bytes_ += std::ssize(rows_[top.row]));
    const auto found = std::ranges::find(rows_[top.row], top.column, &Cell::column);
    if (found == rows_[top.row].end()) return;
    for (size_t row = top.row + 1; row <= last_row && row < rows_.size() && !rows_[row].empty();
         ++row)
      Add({row, top.column}, *found);
  }

  // Libraries that write workbooks save no results, or 0 for each.
  void CountFormula() {
    if (value_.empty() && (type_ == "str" || type_ == "inlineStr")) return;
    if (!value_.empty() && (value_ != "0" || !book_.needs_calculating)) {
      has_results_ = true;
      return;
    }
    if (unsaved_ + zeros_ == 0 || (value_.empty() && unsaved_ == 0)) first_unsaved_ = at_;
    ++(value_.empty() ? unsaved_ : zeros_);
  }

  void LeaveOutUncomputed(const std::string& path) {
    const int64_t count = unsaved_ + (has_results_ ? 0 : zeros_);
    if (count == 0) return;
    Warn(
        "{}: it holds no result for {}, such as that in {}, so those cells are missing. Open it in "
        "a spreadsheet program, recalculate, and save it",
        path, Plural(count, "formula"), first_unsaved_.Name());
    if (has_results_) return;
    for (std::vector<Cell>& row : rows_)
      std::erase_if(row, [](const Cell& cell) { return cell.computed; });
  }

  const Workbook& book_;
  const CsvWriter& csv_;
  std::vector<std::vector<Cell>> rows_;  // Only the cells that hold something.
  size_t first_column_ = kSheetColumns;
  size_t last_column_ = 0;
  int64_t bytes_ = 0;
  int64_t unsaved_ = 0;
  int64_t zeros_ = 0;
  bool has_results_ = false;
  CellAddress first_unsaved_;

  // The cell that is being read.
  CellAddress at_;
  size_t next_row_ = 0;
  std::string type_, value_;
  NumberFormat format_;
  RichText inline_;
  bool has_formula_ = false;
};

// By its name, in any case and spacing, or else by its position. Null if there is none.
const Workbook::Sheet* FindSheet(const Workbook& book, const std::string& wanted) {
  const auto& sheets = book.sheets;
  auto found = std::ranges::find(sheets, wanted, &Workbook::Sheet::name);
  if (found == sheets.end()) {
    found = std::ranges::find(sheets, KeyOf(wanted),
                              [](const Workbook::Sheet& sheet) { return KeyOf(sheet.name); });
  }
  if (found != sheets.end()) return &*found;
  for (size_t i = 0; i < sheets.size(); ++i) {
    if (wanted == std::to_string(i + 1)) return &sheets[i];
  }
  return nullptr;
}

class XlsxDecoder : public TableDecoder {
 public:
  void Decode(const TableSource& source, CsvWriter& csv) override {
    const Workbook book(source.path, csv);
    std::vector<std::string> names;
    for (const Workbook::Sheet& sheet : book.sheets) names.push_back(Shown(sheet.name));
    const bool asked = !source.sheet.empty();
    const Workbook::Sheet* wanted = FindSheet(book, asked ? source.sheet : source.trained_sheet);
    if (asked && wanted == nullptr)
      Fail("it has no sheet {}; its sheets are {}", Shown(source.sheet), fmt::join(names, ", "));
    for (const Workbook::Sheet& sheet : book.sheets) {
      if (wanted != nullptr ? &sheet != wanted : sheet.hidden) continue;
      SheetCells cells(book, sheet, csv);
      if (cells.empty()) continue;
      if (!asked && names.size() > 1) {
        NoteOnce("{}: reading the sheet {}; --sheet chooses among {}", source.path,
                 Shown(sheet.name), fmt::join(names, ", "));
      }
      return cells.Write(source.path, csv);
    }
    Fail("{}; --sheet chooses among {}",
         wanted != nullptr ? fmt::format("its sheet {} is empty", Shown(wanted->name))
                           : "each sheet is empty or hidden",
         fmt::join(names, ", "));
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<XlsxDecoder>("xlsx"); }

}  // namespace lamina
