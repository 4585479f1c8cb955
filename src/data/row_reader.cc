#include "data/row_reader.h"

#include "base/parallel.h"

namespace lamina {

Dataset RowReader::Read() {
  Dataset data = AllocateRows(spec_, spec_.features.shape[0]);
  ReadRows([](int64_t i) { return i; }, data);
  return data;
}

void RowReader::ReadRows(const std::function<int64_t(int64_t)>& row, const Dataset& into) const {
  const int64_t rows = into.features.shape()[0];
  if (rows == 0) return;
  auto* features = static_cast<std::byte*>(into.features.raw());
  auto* labels = into.labels.empty() ? nullptr : static_cast<std::byte*>(into.labels.raw());
  const int64_t feature_bytes = into.features.bytes() / rows;
  const int64_t label_bytes = into.labels.empty() ? 0 : into.labels.bytes() / rows;
  // Threads take short rows in runs, so that they do not contend for each row.
  const int64_t size = into.features.shape().row_size();
  const int64_t run = std::max<int64_t>(2048 / size, 1);
  ParallelEach((rows + run - 1) / run, run * size, [&](int64_t index) {
    for (int64_t i = index * run; i < std::min((index + 1) * run, rows); ++i)
      ReadRow(row(i), features + i * feature_bytes, labels + i * label_bytes);
  });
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
