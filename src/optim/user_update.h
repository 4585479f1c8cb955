#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lamina/updater.h"
#include "net/params.h"
#include "ops/update.h"

namespace lamina {

// Runs a user's Updater in place of the built-in kernel. On a GPU it works on copies in the host's
// memory, where the optimizer state stays.
class UserUpdate {
 public:
  // `place` goes in front of what the updater throws.
  UserUpdate(std::unique_ptr<Updater> updater, std::string place, const ParamStore& params,
             const std::vector<Blob>& states, double weight_decay);

  void Run(const UpdateTask& task, const StepRecord* step);

 private:
  struct Entry {
    ParamUpdate update;
    UpdateChunk whole;  // The param as one chunk.
  };

  void Add(const Param& param, double weight_decay);
  // Clamps, averages and clips the gradients.
  void Prepare(const UpdateRule& rule, const StepRecord& step, double loss_scale) const;
  void Apply(const UpdateTask& task, const StepRecord& step, double loss_scale);

  std::unique_ptr<Updater> updater_;
  std::string place_;
  Blob values_;  // Those of the updated params.
  Blob grads_;
  std::vector<Blob> states_;
  std::vector<Entry> entries_;
};

}  // namespace lamina
