// What the built-in update does besides its rule, as two ops that go around a DeviceUpdater's work.
#pragma once

#include <vector>

#include "ops/update.h"

namespace lamina {

// The blobs are on the device.
struct CustomUpdateBuffers {
  Blob lr_scales;  // In fp64, one for each call of the updater.
  Blob rates;      // The learning rate times each of those, in the master dtype.
  Blob step;       // The step's number, in the master dtype.
  Blob outcome;    // A GradientOutcome, as bytes.
  // With a loss scale, one for the values and one for each state, of the gradients' size. A
  // captured step cannot leave kernels out, so a step whose gradients overflow is undone instead.
  std::vector<Blob> backups;
};

struct GradientOutcome {
  double clip_factor;
  double loss_scale;  // That by which the gradients were multiplied.
  bool overflowed;
};

// Clamps, averages and clips the gradients in place, and zeroes their padding. Fills the buffers,
// and advances the loss scale.
struct BeginUpdateOp {
  static constexpr const char* kName = "begin_update";

  const UpdateTask& task;
  const CustomUpdateBuffers& buffers;
  const StepRecord* step;

  const Blob& key() const { return task.values; }
};

// Undoes the step if the gradients overflowed, and then makes the non-finite check.
struct EndUpdateOp {
  static constexpr const char* kName = "end_update";

  const UpdateTask& task;
  const CustomUpdateBuffers& buffers;
  const StepRecord* step;

  const Blob& key() const { return task.values; }
};

// Makes the record of a step for a param group, which has a rule and a learning rate of its own.
struct GroupStepOp {
  static constexpr const char* kName = "group_step";

  const UpdateTask& task;  // The group's.
  double rate_scale;
  const StepRecord* step;
  const Blob& record;  // A StepRecord, as bytes.

  const Blob& key() const { return task.values; }
};

}  // namespace lamina
