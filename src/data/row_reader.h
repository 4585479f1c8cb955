#pragma once

#include <optional>
#include <span>
#include <string>

#include "data/copies.h"
#include "lamina/data_reader.h"

namespace lamina {

// A built-in reader, which can also give any one row, so that its data need not fit in memory. The
// types that it announces are those that the engine keeps: uint8, int32, or the job's master dtype.
class RowReader : public DataReader {
 public:
  DataSpec Open(const LayerProto& conf, DType real) final { return spec_ = Describe(conf, real); }
  Dataset Read() override;

  // From any thread. `labels` is null if there are none.
  virtual void ReadRow(int64_t row, void* features, void* labels) const = 0;
  // Row `row(i)` into row i of `into`, on all threads.
  void ReadRows(const std::function<int64_t(int64_t)>& row, const Dataset& into) const;

  virtual std::optional<std::string> WhyNotByRows() const { return std::nullopt; }
  // Whether the rows take far less memory as the reader holds them than as features.
  virtual bool PrefersStreaming() const { return false; }
  // A check of the data may take one row in this many, since that row holds nearly all their
  // values.
  virtual int64_t RowsThatOverlap() const { return 1; }
  // Of each row, without its padding. Empty unless the rows are to run in length buckets.
  virtual std::span<const int32_t> Lengths() const { return {}; }
  // Returns only the labels, if they are already in memory and the features are known to be valid.
  virtual std::optional<Blob> OnlyLabelsNeedChecking() const { return std::nullopt; }
  // Adds the settings that it found in the data, which a model and the other nets' readers need.
  virtual void AddFindings(LayerProto&) const {}
  // The rows as the file has them, if rows that differ there may have the same features.
  virtual std::optional<ComparableRows> RowsBeforeEncoding() const { return std::nullopt; }

 protected:
  virtual DataSpec Describe(const LayerProto& conf, DType real) = 0;

  DataSpec spec_;
};

// `rows` zeroed rows on the CPU.
Dataset AllocateRows(const DataSpec& spec, int64_t rows);
Dataset RowsOf(const Dataset& data, int64_t begin, int64_t count);

int64_t BytesOf(const DataSpec& spec);
DataSpec WithRows(DataSpec spec, int64_t rows);

}  // namespace lamina
