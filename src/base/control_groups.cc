#include "base/control_groups.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>
#include <string>

namespace lamina {
namespace {

namespace fs = std::filesystem;

// A line of /proc/self/cgroup, such as "4:cpu,cpuacct:/slurm/uid_1000/job_7".
struct Membership {
  std::string controllers;  // Empty for cgroup v2.
  fs::path group;
};

// A line of /proc/self/mountinfo. A container often mounts only its own part of a hierarchy.
struct Mount {
  fs::path top_group;
  fs::path folder;
  std::string type;
  std::string options;
};

bool ListHas(const std::string& list, const std::string& item) {
  return (',' + list + ',').find(',' + item + ',') != std::string::npos;
}

std::vector<Membership> ReadMemberships(const fs::path& path) {
  std::vector<Membership> memberships;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string id;
    std::string controllers;
    std::string group;
    if (std::getline(fields, id, ':') && std::getline(fields, controllers, ':') &&
        std::getline(fields, group) &&
        (controllers.empty() || ListHas(controllers, "cpu") || ListHas(controllers, "memory"))) {
      memberships.push_back({controllers, group});
    }
  }
  return memberships;
}

// The kernel writes a space, a tab, a newline or a backslash as a backslash and three octal digits.
std::string UnescapeMountPath(std::string path) {
  for (size_t at = 0; at + 3 < path.size(); ++at) {
    if (path[at] != '\\') continue;
    int code = 0;
    const char* digits = path.data() + at + 1;
    if (std::from_chars(digits, digits + 3, code, 8).ptr == digits + 3)
      path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

std::vector<Mount> ReadMounts(const fs::path& path) {
  std::vector<Mount> mounts;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t dash = line.find(" - cgroup");  // A varying number of fields comes before it.
    if (dash == std::string::npos) continue;
    std::string skipped;
    std::string top_group;
    std::string folder;
    std::string type;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top_group >> folder;
    std::istringstream(line.substr(dash)) >> skipped >> type;
    mounts.push_back({UnescapeMountPath(top_group), UnescapeMountPath(folder), type,
                      line.substr(line.rfind(' ') + 1)});
  }
  return mounts;
}

bool SameHierarchy(const Mount& mount, const Membership& membership) {
  const std::string& controllers = membership.controllers;
  if (controllers.empty()) return mount.type == "cgroup2";
  return mount.type == "cgroup" &&
         ListHas(mount.options, controllers.substr(0, controllers.find(',')));
}

// The folders from the top of the mount down to the group, or none if the mount does not hold it.
std::vector<fs::path> FoldersDownTo(const fs::path& group, const Mount& mount,
                                    const fs::path& root) {
  std::vector<fs::path> folders{root / mount.folder.relative_path()};
  const fs::path& top = mount.top_group;
  auto [unmatched, below] = std::mismatch(top.begin(), top.end(), group.begin(), group.end());
  // A cgroup namespace shows the groups above its root as "..", which hides their names.
  if (unmatched != top.end()) return top.filename() == ".." ? folders : std::vector<fs::path>{};
  for (; below != group.end(); ++below) {
    if (*below == "..") return {};
    folders.push_back(folders.back() / *below);
  }
  return folders;
}

// Nothing if the file is missing, or says "max".
std::optional<int64_t> NumberInFile(const fs::path& path) {
  int64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

// Only cgroup v1 has it. It takes in the groups above a container's, which are not mounted there.
std::optional<int64_t> HierarchicalMemoryLimit(const fs::path& folder) {
  if (!NumberInFile(folder / "memory.limit_in_bytes")) return std::nullopt;
  std::ifstream file(folder / "memory.stat");
  int64_t bytes = 0;
  for (std::string word; file >> word;) {
    if (word == "hierarchical_memory_limit" && file >> bytes) return bytes;
  }
  return std::nullopt;
}

void LowerTo(std::optional<int64_t>& lowest, std::optional<int64_t> limit) {
  if (limit) lowest = std::min(lowest.value_or(*limit), *limit);
}

}  // namespace

ControlGroups::ControlGroups(const fs::path& root) {
  const std::vector<Mount> mounts = ReadMounts(root / "proc/self/mountinfo");
  for (const Membership& membership : ReadMemberships(root / "proc/self/cgroup")) {
    for (const Mount& mount : mounts) {
      if (!SameHierarchy(mount, membership)) continue;
      const std::vector<fs::path> folders = FoldersDownTo(membership.group, mount, root);
      for (const fs::path& folder : folders) groups_.push_back({folder, folder == folders.back()});
    }
  }
}

std::optional<int64_t> ControlGroups::CoreLimit() const {
  std::optional<int64_t> cores;
  for (const Group& group : groups_) {
    int64_t quota = 0;  // With no limit, it is "max" in v2 and -1 in v1.
    int64_t period = 0;
    if (!(std::ifstream(group.folder / "cpu.max") >> quota >> period)) {
      quota = NumberInFile(group.folder / "cpu.cfs_quota_us").value_or(0);
      period = NumberInFile(group.folder / "cpu.cfs_period_us").value_or(0);
    }
    if (quota > 0 && period > 0) LowerTo(cores, (quota - 1) / period + 1);
  }
  return cores;
}

std::optional<int64_t> ControlGroups::MemoryLimit() const {
  // With no limit, v1 gives 2^63 less a page.
  constexpr int64_t kUnlimited = int64_t{1} << 62;
  std::optional<int64_t> bytes;
  for (const Group& group : groups_) {
    // Older kernels let a v1 group keep its limit from the groups below it.
    if (!group.own && NumberInFile(group.folder / "memory.use_hierarchy") == 0) continue;
    LowerTo(bytes, NumberInFile(group.folder / "memory.max"));
    LowerTo(bytes, NumberInFile(group.folder / "memory.limit_in_bytes"));
    if (group.own) LowerTo(bytes, HierarchicalMemoryLimit(group.folder));
  }
  return bytes < kUnlimited ? bytes : std::nullopt;
}

}  // namespace lamina
