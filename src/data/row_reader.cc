#include "data/row_reader.h"

#include "cpu/parallel.h"

namespace lamina {

Dataset RowReader::Read() {
  Dataset data = AllocateRows(spec_, spec_.features.shape[0]);
  ReadRows([](int64_t i) { return i; }, data);
  return data;
}

void RowReader::ReadRows(const std::function<int64_t(int64_t)>& row, const Dataset& into) const {
  const int64_t rows = into.features.shape()[0];
  const auto at = [rows](const Blob& blob, int64_t i) {
    return blob.empty() ? nullptr : static_cast<std::byte*>(blob.raw()) + blob.bytes() / rows * i;
  };
  cpu::ParallelEach(rows, into.features.shape().row_size(),
                    [&](int64_t i) { ReadRow(row(i), at(into.features, i), at(into.labels, i)); });
}

Dataset AllocateRows(const DataSpec& spec, int64_t rows) {
  const DataSpec sized = WithRows(spec, rows);
  return {Blob(sized.features), sized.labels ? Blob(*sized.labels) : Blob()};
}

Dataset RowsOf(const Dataset& data, int64_t begin, int64_t count) {
  return {data.features.Rows(begin, count),
          data.labels.empty() ? Blob() : data.labels.Rows(begin, count)};
}

int64_t BytesOf(const DataSpec& spec) {
  return spec.features.bytes() + (spec.labels ? spec.labels->bytes() : 0);
}

DataSpec WithRows(DataSpec spec, int64_t rows) {
  spec.features.shape = spec.features.shape.Row().Batched(rows);
  if (spec.labels) spec.labels->shape = spec.labels->shape.Row().Batched(rows);
  return spec;
}

}  // namespace lamina
