// The limits that Linux's control groups put on this process, in cgroup v1, v2, or both at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace lamina {

class ControlGroups {
 public:
  // Finds the process's groups through /proc. All paths are taken to be under `root`.
  explicit ControlGroups(const std::filesystem::path& root = "/");

  // Each is the lowest limit of the process's own groups and those above them, as it is now.
  std::optional<int64_t> CoreLimit() const;    // A quota of CPU time, rounded up to whole cores.
  std::optional<int64_t> MemoryLimit() const;  // In bytes.

 private:
  struct Group {
    std::filesystem::path folder;
    bool own;  // Else it is above the process's own.
  };
  std::vector<Group> groups_;
};

}  // namespace lamina
