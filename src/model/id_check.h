#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "net/plan.h"

namespace lamina {

// Finds the rows to predict on that hold an id which a layer does not take. Any thread may use it.
class IdCheck {
 public:
  explicit IdCheck(const Plan& plan);

  // `inputs` has the shape [rows, row size] for each input layer. It warns of the first bad id that
  // it ever finds, counting the rows from `first_row`.
  std::vector<int64_t> BadRows(const std::vector<Blob>& inputs, int64_t first_row);

 private:
  struct Reader {
    const LayerSpec* layer;
    const LayerSpec* input_layer;
    int input;
    int64_t limit;
    std::optional<int32_t> padding;
    std::vector<int64_t> cells;  // The numbers of a row that it reads.
  };

  bool HasBadId(const Reader& reader, std::span<const double> numbers, const Shape& shape,
                int64_t row);
  void WarnOfEarlyPadding(const Reader& reader, int64_t row);

  std::vector<Reader> readers_;
  std::atomic<bool> warned_of_padding_ = false;
  std::atomic<bool> warned_ = false;
};

}  // namespace lamina
