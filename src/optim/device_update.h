#pragma once

#include <string>
#include <vector>

#include "ops/custom_update.h"
#include "optim/update_groups.h"

namespace lamina {

// The update of a job that has param groups, or a DeviceUpdater. It clips all gradients, and then
// runs each group's updater. It only enqueues work.
class DeviceUpdate {
 public:
  explicit DeviceUpdate(std::vector<UpdateGroup> groups) : groups_(std::move(groups)) {}

  // The groups share the buffers of optimizer state. Where their names differ, they are numbered.
  std::vector<std::string> StateNames() const;

  void AssignParams(const ParamStore& params);
  // The memory that it needs beside the optimizer state.
  int64_t ScratchBytes(const ParamStore& params) const;

  void Allocate(const UpdateTask& task);
  void Run(const UpdateTask& task, const StepRecord* step) const;

 private:
  // What one call of a DeviceUpdater gets: a param, or several neighbours as one.
  struct Call {
    const UpdateGroup* group;
    UpdateChunk chunk;
    DeviceParamUpdate operands;
    Shape shape;
  };
  // The one kernel of a group that has a built-in rule.
  struct Kernel {
    const UpdateGroup* group;
    UpdateTask task;
    Blob record;
  };

  void AddKernel(const UpdateGroup& group, const UpdateTask& whole);

  std::vector<UpdateGroup> groups_;
  std::vector<Call> calls_;
  std::vector<Kernel> kernels_;
  int64_t largest_call_ = 0;  // These three size the scratch, which all calls share.
  int scratch_ = 0;
  int scalars_ = 0;
  CustomUpdateBuffers buffers_;
};

}  // namespace lamina
