#include "model/id_check.h"

#include <cmath>
#include <numeric>

#include "base/log.h"
#include "data/array_file.h"

namespace lamina {

IdCheck::IdCheck(const Plan& plan) {
  for (const Node& node : plan.nodes) {
    for (const auto& [source, limit] : node.declared.integer_limits) {
      const Tensor& ids = plan.tensors[plan.Root(node.sources[source])];
      if (ids.input < 0) continue;
      std::vector<int64_t> cells = ids.cells;
      if (cells.empty()) {
        cells.resize(plan.inputs[ids.input].features.shape.row_size());
        std::iota(cells.begin(), cells.end(), 0);
      }
      readers_.push_back({node.spec, plan.spec.Inputs()[ids.input], ids.input, limit,
                          node.declared.PaddingOf(source), cells});
    }
  }
}

void IdCheck::WarnOfEarlyPadding(const Reader& reader, int64_t row) {
  if (warned_of_padding_.exchange(true)) return;
  Warn("input \"{}\": row {} has an id after its padding. Only padding at a row's end is ignored",
       reader.input_layer->name(), row + 1);
}

bool IdCheck::HasBadId(const Reader& reader, std::span<const double> numbers, const Shape& shape,
                       int64_t row) {
  const StoreProto& store = reader.input_layer->conf.store_conf();
  const bool scales = store.has_mean_value() || store.has_std_value();
  bool padded = false;
  for (const int64_t cell : reader.cells) {
    if (cell >= std::ssize(numbers)) break;  // A row of tokens may be short.
    // Rounded as the input layer's output is, where that scales.
    const double id =
        scales ? static_cast<float>((numbers[cell] - store.mean_value()) / store.std_value())
               : numbers[cell];
    padded = padded || (id == reader.padding && id < 0);
    if (id == reader.padding) continue;
    if (padded) WarnOfEarlyPadding(reader, row);
    if (id >= 0 && id < static_cast<double>(reader.limit) && id == std::floor(id)) continue;
    if (!warned_.exchange(true)) {
      Warn(
          "input \"{}\": {} has the id {}, and layer \"{}\" takes whole numbers in [0, {}]; each "
          "row with an id outside that vocabulary is predicted as NaN",
          reader.input_layer->name(), DescribeCell(shape, row * shape.row_size() + cell), id,
          reader.layer->name(), reader.limit - 1);
    }
    return true;
  }
  return false;
}

std::vector<int64_t> IdCheck::BadRows(const std::vector<Blob>& inputs, int64_t first_row) {
  constexpr int64_t kNumbersAtOnce = 1 << 16;
  std::vector<int64_t> bad;
  for (const Reader& reader : readers_) {
    const Blob& rows = inputs[reader.input];
    const int64_t width = rows.shape().row_size();
    const int64_t at_once = std::max<int64_t>(kNumbersAtOnce / width, 1);
    std::vector<double> numbers;
    for (int64_t row = 0; row < rows.shape()[0]; ++row) {
      if (row % at_once == 0)
        numbers = rows.Rows(row, std::min(at_once, rows.shape()[0] - row)).ToVector<double>();
      const auto of_row = std::span(numbers).subspan(row % at_once * width, width);
      if (HasBadId(reader, of_row, rows.shape(), first_row + row)) bad.push_back(row);
    }
  }
  return bad;
}

}  // namespace lamina
