#include "ops/kernel.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/fail.h"

namespace lamina {
namespace {

struct KernelTable {
  std::mutex mutex;
  std::map<std::string, std::map<DeviceKind, std::vector<Kernel>>> by_op;
};

KernelTable& AllKernels() {
  static auto* const table = new KernelTable;  // Never destroyed: its entries point into modules.
  return *table;
}

KernelTable& AllKernelsWithBuiltIn() {
  Registry::Global();  // Its first call runs the library's own registrations.
  return AllKernels();
}

}  // namespace

const Blob& NoBlob() {
  static const auto* const kNone = new Blob;
  return *kNone;
}

const std::vector<Kernel>& KernelsOf(std::string_view op, DeviceKind device) {
  KernelTable& table = AllKernelsWithBuiltIn();
  const std::lock_guard lock(table.mutex);
  return table.by_op[std::string(op)][device];
}

std::vector<std::string> OpNames() {
  KernelTable& table = AllKernelsWithBuiltIn();
  const std::lock_guard lock(table.mutex);
  std::vector<std::string> names;
  for (const auto& [name, kernels] : table.by_op) names.push_back(name);
  return names;
}

void AddKernel(std::string_view op, const Kernel& kernel) {
  KernelTable& table = AllKernels();
  const std::lock_guard lock(table.mutex);
  std::vector<Kernel>& kernels = table.by_op[std::string(op)][kernel.source.device];
  const auto lower = [&](const Kernel& other) {
    return other.source.priority < kernel.source.priority;
  };
  kernels.insert(std::ranges::find_if(kernels, lower), kernel);
}

void ThrowNoKernel(std::string_view op, const Blob& key) {
  Fail("there is no {} kernel for {} {} on {}", op, NameOf(key.dtype()), key.shape().ToString(),
       key.device().name());
}

}  // namespace lamina
