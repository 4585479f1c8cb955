#pragma once

#include <string>
#include <string_view>

#include "lamina/registry.h"
#include "table/csv_writer.h"

namespace lamina {

struct TableSource {
  std::string path;
  std::string_view text{};      // The content, for a format that is text.
  std::string sheet{};          // The one that was asked for.
  std::string trained_sheet{};  // The one to prefer otherwise.
  bool skips_bad_rows = false;
};

// Reads a table of one of the formats in src/formats. Errors leave the path for the caller to add.
class TableDecoder : public Component {
 public:
  static constexpr std::string_view kFamily = "table format";

  virtual void Decode(const TableSource& source, CsvWriter& csv) = 0;
};

}  // namespace lamina
