// The param groups of an updater: which params each takes, and how it updates them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lamina/device_updater.h"
#include "lamina/job.h"
#include "net/params.h"

namespace lamina {

struct UpdateGroup {
  std::string place;
  std::vector<std::string> patterns{};  // With none, it takes the params that the others leave.
  bool needs_matrices = false;
  double rate_scale = 1;
  double weight_decay = 0;
  std::unique_ptr<DeviceUpdater> updater{};  // Null if `rule` does the work.
  UpdateRule rule{};
  DeviceUpdater::Needs needs{};
  std::vector<const Param*> params{};
};

// The updater that `user_type` names. Throws Error if it cannot run in that setting.
std::unique_ptr<Updater> CreateUpdater(const UpdaterProto& conf, const std::string& place,
                                       const Setting& setting);

// The job's groups, and last the updater itself, which may have been created already. Throws Error
// if the settings are wrong.
std::vector<UpdateGroup> ReadGroups(const Job& job, const Setting& setting,
                                    std::unique_ptr<Updater> created);

// Throws Error if a pattern matches no param, or if a param suits no group.
void AssignToGroups(const ParamStore& params, std::span<UpdateGroup> groups);

// Those that have a slice of the gradient buffer, in its order.
std::vector<const Param*> UpdatedParams(const ParamStore& params);
// UpdateChunks for those params, as bytes. Unless it `averages`, a shared param's gradient has been
// divided already.
Blob ChunksOf(std::span<const Param* const> params, double weight_decay, bool averages,
              Device& device);

}  // namespace lamina
