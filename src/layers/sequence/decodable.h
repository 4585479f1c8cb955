#pragma once

#include "lamina/layer.h"

namespace lamina {

// A layer whose result at a step depends on the step's position, or on the steps before it, and
// that can take one long row in several calls. StepInfo::step is then the position of a call's
// first step.
class Decodable {
 public:
  // What it keeps between those calls. Nets of different lengths may share it.
  struct State {
    Blob cache, turns;
    Blob queries, lengths, log_sums;  // Scratch.
  };

  // These are called after Setup, for a batch of one row.
  virtual bool CanDecode() const { return true; }
  virtual int64_t MostSteps() const { return INT64_MAX; }
  // For a row of up to `steps`, in calls of up to `steps_at_once`.
  virtual State NewState(int64_t /*steps*/, int64_t /*steps_at_once*/, DType, Device&) const {
    return {};
  }
  virtual void Decode(const Pass& pass, const State& state) const = 0;

 protected:
  ~Decodable() = default;
};

}  // namespace lamina
