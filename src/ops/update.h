#pragma once

#include <string_view>
#include <vector>

#include "lamina/blob.h"
#include "lamina/registry.h"
#include "ops/kernel.h"
#include "ops/update_rule.h"

namespace lamina {

// One update of every param. All blobs are on the device.
struct UpdateTask {
  static constexpr int kNormParts = 256;

  UpdateRule rule;
  Blob chunks;  // UpdateChunks, as bytes.
  Blob values;  // These are flat, and laid out alike.
  Blob grads;
  Blob half_copy;   // The 16-bit weight copy. It is empty unless the job computes in 16 bits.
  Blob loss_scale;  // As in ParamStore. Only a GPU has one.
  std::vector<Blob> states;
  Blob norm_parts;  // Scratch: kNormParts of fp64.
  Blob metrics;     // The train net's.
  // One int64, which stays at -1 until a step leaves a weight, the optimizer state or a metric not
  // finite.
  Blob first_bad_step;

  // Buffer i of the optimizer state, or null if the rule has fewer buffers.
  template <class T>
  T* state(size_t i) const {
    return i < states.size() ? states[i].data<T>() : nullptr;
  }
  int64_t num_chunks() const { return chunks.bytes() / static_cast<int64_t>(sizeof(UpdateChunk)); }
};

// An update that a fused kernel can do. The task's rule is set from the start, and its blobs are
// set before the first step.
struct BuiltInUpdate {
  const UpdateTask* task;
  double weight_decay;
};

struct UpdateOp {
  static constexpr const char* kName = "update";

  const UpdateTask& task;
  const StepRecord* step;

  const Blob& key() const { return task.values; }
};

}  // namespace lamina
