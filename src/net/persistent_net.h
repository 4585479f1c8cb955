// Runs nets in the persistent kernel.
#pragma once

#include <memory>
#include <span>

#include "net/plan.h"
#include "net/steps.h"

namespace lamina {

struct BoundInput;
class Stream;

// A net's program, in the device's memory.
class PersistentNet {
 public:
  PersistentNet(const Plan& plan, int64_t batch, const ParamStore& params,
                const std::vector<BoundInput>& inputs);

  // Enqueues the steps of nets that all have one of these, on one device. Nets whose teams are
  // alike share launches.
  static void Run(std::span<const Steps* const> all);

 private:
  struct Scratch;
  // The batches of one launch.
  struct StreamedInput {
    std::shared_ptr<Stream> stream;
    Dataset on_host, on_device;
  };

  static void RunAtOnce(std::span<const Steps* const> all);
  std::vector<Dataset> BindInputs(const std::vector<BoundInput>& inputs, int64_t batch,
                                  Device& device);
  persistent::Member Describe(const Steps& steps) const;
  void Stage(const persistent::Member& member) const;

  const persistent::Program* program_;
  Blob code_;  // The instructions and the formula steps, and then the program's other lists.
  int64_t code_bytes_, tasks_at_, first_tasks_at_, params_at_;
  std::vector<Blob> constants_;
  std::vector<StreamedInput> streamed_;
  int64_t steps_in_launch_;
  std::shared_ptr<Scratch> scratch_;
};

}  // namespace lamina
