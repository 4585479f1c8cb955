// The labelled texts or images that `fit --from` learns from, or is scored on.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "table/table_data.h"

namespace lamina::fit {

// A table, of which the model reads one column.
struct Examples {
  TableProto conf;
  std::shared_ptr<const TableData> data{};
  std::string column{};
  std::vector<std::string> cells{};  // That column's, for each of the data's rows.
};

// The column is the one that `conf` calls text, or else the one whose cells are the longest.
Examples ReadExamples(const std::string& path, TableProto conf);

// Throws Error if no row is left.
void LeaveOutEmptyTexts(const Examples& examples, std::vector<int64_t>& rows);

// Lists a folder's images as a table with the columns "file" and `target`. Each image's class is
// the name of its subfolder.
void ListImages(const std::string& folder, const std::string& target,
                const std::filesystem::path& to);

// The class number or the value of each of those rows.
std::vector<double> TruthsOf(const Examples& examples, const TableFindingsProto& found,
                             std::span<const int64_t> rows);

// Writes those rows as plain CSV: the column, and the target.
void WriteExamples(const Examples& examples, const TableFindingsProto& found,
                   std::span<const int64_t> rows, const std::filesystem::path& to);

}  // namespace lamina::fit
