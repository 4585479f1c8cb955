#pragma once

#include <cstdint>
#include <functional>
#include <span>

namespace lamina {

class NeuralNet;

// The steps [begin, end) of one net, or its batches outside training.
struct Steps {
  const NeuralNet* net;
  int64_t begin, end;
  std::function<void()> replay;  // Enqueues them op by op.
  // For training in the persistent kernel.
  int64_t first_update = 0;  // The step that the optimizer counts as its first.
  std::function<double(int64_t)> rate{};
};

// Enqueues the steps of independent nets on one device, and does not wait for them. MLPs run side
// by side: on a GPU in the persistent kernel, and on a CPU each in a thread of its own.
void RunSteps(std::span<const Steps> all);

}  // namespace lamina
