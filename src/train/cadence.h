#pragma once

#include <cstdint>
#include <limits>

namespace lamina {

// Something that happens at step `after`, and every `every` steps from then on. With 0, never.
struct Cadence {
  int64_t every = 0;
  int64_t after = 0;

  bool Due(int64_t step) const { return every > 0 && step >= after && (step - after) % every == 0; }
  // How often it was due before `step`.
  int64_t TimesBefore(int64_t step) const {
    return every > 0 && step > after ? (step - after - 1) / every + 1 : 0;
  }

  // The number of steps from `step` to the next later one that is due.
  int64_t StepsToNext(int64_t step) const {
    if (every == 0) return std::numeric_limits<int64_t>::max();
    return step < after ? after - step : every - (step - after) % every;
  }
};

}  // namespace lamina
