#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "table/columns.h"

namespace lamina {

// The columns of a table that a job uses. Bad rows, and those that lack a target, have been left
// out.
struct TableData {
  std::string path;
  TableFormatProto format;                     // As it was read.
  std::vector<std::string> column_names;       // Of all that the file has.
  std::map<std::string, std::string> dropped;  // Why, by name.
  std::vector<Column> features;
  std::vector<Column> targets;
  std::optional<Column> weight;
  std::optional<Column> split_key;  // The times or the groups.
  std::vector<int64_t> lines;       // Of each row.

  std::unique_ptr<std::once_flag> reported = std::make_unique<std::once_flag>();

  int64_t size() const { return std::ssize(lines); }
  // The first, or null.
  const Column* target() const { return targets.empty() ? nullptr : targets.data(); }
};

// Without `conf.found`, it infers the columns and says what it guessed. The result is shared with
// later calls for the same table, as long as someone holds it.
std::shared_ptr<const TableData> LoadTable(const std::string& path, const TableProto& conf);

}  // namespace lamina
