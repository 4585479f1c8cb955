#include "data/value_range.h"

#include <fmt/format.h>

#include <cmath>

#include "data/array_file.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

template <class T>
std::optional<std::string> FaultOfRow(const T* values, const Shape& shape, int64_t row,
                                      const RangeCheck& check) {
  constexpr double kRounding = 1e-4;
  constexpr double kRoundingOfSum = 0.05;  // Shares are often saved with two digits.
  const auto [least, most, sums_to_one] = check.range;
  const int64_t width = shape.row_size();
  double sum = 0;
  for (int64_t i = 0; i < (check.cells.empty() ? width : std::ssize(check.cells)); ++i) {
    const int64_t cell = check.cells.empty() ? i : check.cells[i];
    const auto value = static_cast<double>(values[cell]);
    sum += value;
    if (value >= least - kRounding && value <= most + kRounding) continue;
    return fmt::format("{} holds {:.7g}, and layer \"{}\" expects {}",
                       DescribeCell(shape, row * width + cell), value, check.layer,
                       std::isinf(most) ? fmt::format("{} or more", least)
                                        : fmt::format("numbers in [{}, {}]", least, most));
  }
  if (!sums_to_one || std::abs(sum - 1) <= kRoundingOfSum) return std::nullopt;
  return fmt::format(
      "{} starts targets that add up to {:.4g}, and layer \"{}\" expects 1. Where a row may have "
      "several classes or none, use kSigmoidLoss",
      DescribeCell(shape, row * width), sum, check.layer);
}

}  // namespace

std::optional<std::string> FirstOutOfRange(const Blob& values, const RangeCheck& check,
                                           const std::function<int64_t(int64_t)>& row) {
  std::optional<std::string> fault;
  const Shape& shape = values.shape();
  Dispatch<uint8_t, int32_t, float, double>(values.dtype(), [&]<class T>() {
    for (int64_t i = 0; i < shape[0] && !fault; ++i)
      fault = FaultOfRow(values.data<T>() + i * shape.row_size(), shape, row(i), check);
  });
  return fault;
}

}  // namespace lamina
