#include "base/machine.h"

#include <omp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <optional>
#include <string>

#include "base/control_groups.h"
#include "lamina/device.h"

namespace lamina {
namespace {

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

const ControlGroups& OwnControlGroups() {
  static const ControlGroups groups;
  return groups;
}

}  // namespace

int UsableCores() {
  const int64_t cores = omp_get_num_procs();
  return static_cast<int>(std::min(cores, OwnControlGroups().CoreLimit().value_or(cores)));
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
  bytes /= sharers;
  static const std::optional<int64_t> kLimit = OwnControlGroups().MemoryLimit();
  if (kLimit) {
    const int64_t resident = ProcFigure("/proc/self/status", "VmRSS:").value_or(0);
    bytes = std::min(bytes, *kLimit / sharers - resident);
  }
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    const int64_t mapped = ProcFigure("/proc/self/status", "VmSize:").value_or(0);
    bytes = std::min(bytes, static_cast<int64_t>(limit.rlim_cur) - mapped);
  }
  return std::max<int64_t>(bytes, 0);
}

int64_t PeakResidentBytes() { return ProcFigure("/proc/self/status", "VmHWM:").value_or(0); }

}  // namespace lamina
