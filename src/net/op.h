#pragma once

#include <functional>
#include <string>

#include "runtime/step_record.h"

namespace lamina {

// One part of a step, bound to its memory.
struct Op {
  std::string name;  // "fc1+relu1 backward"
  // Enqueues the work. The record is in the device's memory.
  std::function<void(const StepRecord*)> run;
  bool on_host = false;  // It waits for the device, so it cannot be captured.
  // If it is set, the host calls it with the step's number before it enqueues each step.
  std::function<void(int64_t)> stage{};
};

}  // namespace lamina
