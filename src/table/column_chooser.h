#pragma once

#include <map>
#include <optional>
#include <vector>

#include "table/columns.h"
#include "table/infer_kind.h"

namespace lamina {

// Decides how to read each column of a table that no model describes yet, from a job's settings and
// otherwise from the column's profile. It says what it guessed.
class ColumnChooser {
 public:
  // All three must outlast it.
  ColumnChooser(const Table& table, const TableProto& conf,
                const std::vector<ColumnProfile>& profiles);

  // The features, and then the targets.
  std::vector<ColumnRequest> Choose();
  // Nothing if the rows have no weights. A table that a model is tested on may lack them.
  std::optional<ColumnRequest> Weight() const;
  // The times or the groups of the split.
  ColumnRequest SplitKey() const;

  // Of each column, as far as they are decided.
  const std::vector<Inference>& kinds() const { return kinds_; }

 private:
  std::map<int, Inference> GivenKinds() const;
  ColumnRequest Feature(int index, ColumnKind kind) const;
  std::vector<int> FindTargets(const std::map<int, Inference>& given) const;
  ColumnRequest Target(int index, std::optional<TableProto::Task> task) const;
  ColumnRequest Required(int index, ColumnKind kind) const;
  void NoteNumbers(int index, bool as_numbers, const char* flag) const;

  const Table& table_;
  const TableProto& conf_;
  const std::vector<ColumnProfile>& profiles_;
  std::vector<Inference> kinds_;
};

}  // namespace lamina
