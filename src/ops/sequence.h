// Ops on rows of steps that are padded at their ends. Ids and lengths are int32. Where `lengths` is
// empty, every step is real.
#pragma once

#include "lamina/step.h"
#include "ops/kernel.h"

namespace lamina {

LAMINA_HOST_DEVICE inline int64_t RealSteps(const int32_t* lengths, int64_t row, int64_t steps) {
  return lengths == nullptr || lengths[row] > steps ? steps : lengths[row] < 0 ? 0 : lengths[row];
}

// The steps of each row of ids, up to the last that is not padding.
struct LengthsOp {
  static constexpr const char* kName = "lengths";

  const Blob& ids;
  int32_t padding;
  const Blob& lengths;

  const Blob& key() const { return lengths; }
};

// y[t] = x[t] + table[first + t] in each row. Steps past the table's end take its last row.
struct AddPositionsOp {
  static constexpr const char* kName = "add_positions";

  const StepInfo* step;  // In decoding, its `step` is the first position. If it is null, that is 0.
  const Blob& x;
  const Blob& table;
  const Blob& y;

  const Blob& key() const { return y; }
};

enum class TimePooling { kMean, kMax, kFirst, kLast };

// From x of [batch, steps, features] to y of [batch, features]. A row with no steps gives zeros.
struct TimePoolingOp {
  static constexpr const char* kName = "time_pooling";

  TimePooling method;
  const Blob& x;
  const Blob& lengths;
  const Blob& y;

  const Blob& key() const { return y; }
};

// Only a maximum reads x. Its gradient goes to the first step that has it.
struct TimePoolingGradientOp {
  static constexpr const char* kName = "time_pooling_gradient";

  TimePooling method;
  const Blob& x;
  const Blob& lengths;
  const Blob& dy;
  const Blob& dx;

  const Blob& key() const { return dx; }
};

// Reverses the real steps of each row of [batch, steps, features], and zeroes its padding. Without
// `reverses`, it only zeroes.
struct RealStepsOp {
  static constexpr const char* kName = "real_steps";

  bool reverses;
  const Blob& x;
  const Blob& lengths;
  const Blob& y;

  const Blob& key() const { return y; }
};

}  // namespace lamina
