#include "base/machine.h"

#include <omp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "lamina/device.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

std::atomic<int> sharers = 1;

// A figure such as "MemAvailable:  123 kB", in bytes.
std::optional<int64_t> ProcFigure(const char* path, const std::string& key) {
  std::ifstream file(path);
  int64_t kilobytes = 0;
  for (std::string word; file >> word;) {
    if (word == key && file >> kilobytes) return kilobytes * 1024;
  }
  return std::nullopt;
}

// The folders of this process's control group and of those above it, whose limits all apply.
std::vector<fs::path> ControlGroups() {
  std::vector<fs::path> groups{"/sys/fs/cgroup"};
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const fs::path& part : fs::path(line.substr(4))) groups.push_back(groups.back() / part);
  }
  return groups;
}

}  // namespace

int UsableCores() {
  int64_t cores = omp_get_num_procs();
  for (const fs::path& group : ControlGroups()) {
    int64_t quota = 0;
    int64_t period = 0;
    if (std::ifstream(group / "cpu.max") >> quota >> period && quota > 0 && period > 0) {
      cores = std::min(cores, (quota + period - 1) / period);
    }
  }
  return static_cast<int>(cores);
}

std::string AllowedCores() {
  std::ifstream file("/proc/self/status");
  for (std::string word; file >> word;) {
    if (word == "Cpus_allowed_list:" && file >> word) return word;
  }
  return "";
}

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

void ShareCores(int processes) { SetThreads(std::clamp(UsableCores() / processes, 1, Threads())); }

void ShareMemory(int processes) { sharers = processes; }

int64_t UsableMemory() {
  int64_t bytes = ProcFigure("/proc/meminfo", "MemAvailable:")
                      .value_or(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const int64_t resident = ProcFigure("/proc/self/status", "VmRSS:").value_or(0);
  std::vector<fs::path> limits{"/sys/fs/cgroup/memory/memory.limit_in_bytes"};
  for (const fs::path& group : ControlGroups()) limits.push_back(group / "memory.max");
  for (const fs::path& path : limits) {
    if (int64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit - resident);
  }
  bytes /= sharers;
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    const int64_t mapped = ProcFigure("/proc/self/status", "VmSize:").value_or(0);
    bytes = std::min(bytes, static_cast<int64_t>(limit.rlim_cur) - mapped);
  }
  return std::max<int64_t>(bytes, 0);
}

int64_t PeakResidentBytes() { return ProcFigure("/proc/self/status", "VmHWM:").value_or(0); }

}  // namespace lamina
