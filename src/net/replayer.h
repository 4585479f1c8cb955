#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "lamina/blob.h"
#include "net/op.h"

namespace lamina {

// Runs a list of ops step after step. On a GPU it captures them as CUDA graphs, several steps to a
// graph. Each of those steps reads its own StepRecord, which is all that the host writes between
// launches.
class Replayer {
 public:
  Replayer(std::vector<Op> ops, Device& device, bool capture);
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;

  // Enqueues the steps [begin, end), and does not wait for them.
  void Run(int64_t begin, int64_t end, const std::function<StepRecord(int64_t)>& describe);

  const std::vector<Op>& ops() const { return ops_; }
  // Puts a record where an op can read it, for a caller that runs ops one by one.
  const StepRecord* Upload(const StepRecord& record) const;

 private:
  using Launches = std::vector<std::function<void()>>;

  void Stage(const StepRecord& record) const;
  Launches Capture(int64_t steps) const;
  StepRecord* slots() const { return static_cast<StepRecord*>(slots_.raw()); }

  std::vector<Op> ops_;
  Device* device_;
  bool capture_;
  bool warm_ = false;
  int64_t steps_per_graph_ = 1;
  Blob slots_;
  std::vector<StepRecord> records_;
  std::map<int64_t, Launches> graphs_;  // By their number of steps.
};

}  // namespace lamina
