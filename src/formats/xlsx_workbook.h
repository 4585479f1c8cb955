#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/zip_archive.h"
#include "formats/xlsx_values.h"
#include "table/csv_writer.h"

namespace lamina {

// What the sheets of an xlsx file share.
struct Workbook {
  struct Sheet {
    std::string name;
    std::string part;  // In the archive.
    bool hidden;
  };

  // `csv` limits the size of the shared strings.
  Workbook(const std::string& path, const CsvWriter& csv);

  std::unique_ptr<ZipArchive> zip;
  std::vector<Sheet> sheets;  // Without those that are only a chart.
  std::vector<std::string> strings;
  std::vector<NumberFormat> styles;
  bool counts_from_1904 = false;
  bool needs_calculating = false;  // Its writer did not compute the formulas.
};

// Gathers a string from its runs of text, without the phonetic guides.
class RichText {
 public:
  void Close(std::string_view element, const std::string& text);
  std::string Take();

 private:
  std::string text_;
  size_t last_run_ = 0;
};

// Throws Error, which calls it `what`, unless the text is a whole number below `end`.
size_t IndexIn(std::string_view text, size_t end, std::string_view what);

}  // namespace lamina
