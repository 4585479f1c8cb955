#pragma once

#include <cstdint>
#include <string_view>

#include "lamina/device.h"
#include "lamina/registry.h"
#include "persistent/program.h"

namespace lamina::persistent {

// What a back end that has the persistent kernel registers, under the name kBuiltIn.
class Launcher : public Component {
 public:
  static constexpr std::string_view kFamily = "persistent kernel";

  struct Limits {
    int TeamsAtOnce(const Team& team) const {
      return multiprocessors * (kMostWarps / team.warps) / team.blocks;
    }
    int SharedBytes(const Team& team) const {
      return team.warps < kMostWarps ? shared_bytes_of_two : shared_bytes;
    }

    int multiprocessors = 0;  // It is 0 if the device cannot run the kernel.
    int shared_bytes = 0;
    int shared_bytes_of_two = 0;  // For each of two blocks on one multiprocessor.
    int largest_team = 1;
  };

  // A team for each member. All pointers are to the device's memory.
  struct Work {
    Team team;
    const Member* members;
    int count;
    int shared_bytes;
    uint32_t* barriers;  // kBarrierStride zeros for each member.
  };
  static constexpr int kBarrierStride = 32;

  virtual Limits LimitsOf(Device& device) const = 0;
  virtual void Launch(Device& device, const Work& work) const = 0;
};

}  // namespace lamina::persistent
