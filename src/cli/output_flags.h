#pragma once

#include <string>

#include "cli/command.h"
#include "model/model_runner.h"

namespace lamina::cli {

// Which of a model's layers `predict` and `export` give.
struct OutputFlags {
  std::string layer;
  bool all = false;

  void Declare(Arguments& arguments);
  // Throws Error if the flags contradict each other.
  ModelRunner::Heads heads() const;
  // Says which outputs are left out of the first `given`, and which of those are not in the user's
  // units.
  void Describe(const ModelRunner& model, size_t given) const;
};

}  // namespace lamina::cli
