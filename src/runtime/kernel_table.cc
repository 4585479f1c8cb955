#include "runtime/kernel_table.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/fail.h"
#include "base/text.h"

namespace lamina {
namespace {

struct KernelTable {
  struct Row {
    OpType op;
    std::map<DeviceKind, std::vector<Kernel>> kernels{};
  };

  std::mutex mutex;
  std::map<std::string, Row> by_op;
};

KernelTable& AllKernels() {
  static auto* const table = new KernelTable;  // Never destroyed: its entries point into modules.
  return *table;
}

KernelTable& AllKernelsWithBuiltIn() {
  Registry::Global();  // Its first call runs the library's own registrations.
  return AllKernels();
}

thread_local std::vector<KernelOfOp>* collected_kernels = nullptr;

void RequireSameOp(const OpType& known, const OpType& op) {
  if (*known.type == *op.type && known.size == op.size) return;
  Fail("the op {} is named \"{}\", and so is another, {}; give it another kName",
       ClassName(*op.type), op.name, ClassName(*known.type));
}

KernelTable::Row& RowOf(KernelTable& table, const OpType& op) {
  KernelTable::Row& row = table.by_op.try_emplace(op.name, KernelTable::Row{op}).first->second;
  RequireSameOp(row.op, op);
  return row;
}

void RequireNewKernel(KernelTable::Row& row, const KernelOfOp& added) {
  RequireSameOp(row.op, added.op);
  const KernelSource& source = added.kernel.source;
  for (const Kernel& other : row.kernels[source.device]) {
    if (std::string_view(other.source.name) != source.name) continue;
    Fail("the op \"{}\" has a {} kernel named \"{}\" already; rename the op or the kernel",
         added.op.name, source.device == DeviceKind::kCpu ? "CPU" : "GPU", source.name);
  }
}

}  // namespace

const std::vector<Kernel>& KernelsOf(const OpType& op, DeviceKind device) {
  KernelTable& table = AllKernelsWithBuiltIn();
  const std::lock_guard lock(table.mutex);
  return RowOf(table, op).kernels[device];
}

const std::vector<Kernel>& KernelsOf(std::string_view op, DeviceKind device) {
  KernelTable& table = AllKernelsWithBuiltIn();
  const std::lock_guard lock(table.mutex);
  return table.by_op.at(std::string(op)).kernels[device];
}

std::vector<std::string> OpNames() {
  KernelTable& table = AllKernelsWithBuiltIn();
  const std::lock_guard lock(table.mutex);
  std::vector<std::string> names;
  for (const auto& [name, row] : table.by_op) names.push_back(name);
  return names;
}

void AddKernel(const OpType& op, const Kernel& kernel) {
  if (kernel.source.name == nullptr) Fail("a kernel of the op \"{}\" has no name", op.name);
  if (collected_kernels != nullptr) return collected_kernels->push_back({op, kernel});
  KernelTable& table = AllKernels();
  const std::lock_guard lock(table.mutex);
  std::vector<Kernel>& kernels = RowOf(table, op).kernels[kernel.source.device];
  const auto lower = [&](const Kernel& other) {
    return other.source.priority < kernel.source.priority;
  };
  kernels.insert(std::ranges::find_if(kernels, lower), kernel);
}

std::vector<KernelOfOp> CollectKernels(const std::function<void()>& add) {
  KernelTable& table = AllKernelsWithBuiltIn();
  std::vector<KernelOfOp> kernels;
  collected_kernels = &kernels;
  try {
    add();
  } catch (...) {
    collected_kernels = nullptr;
    throw;
  }
  collected_kernels = nullptr;

  const std::lock_guard lock(table.mutex);
  std::map<std::string, OpType> ops;
  for (const KernelOfOp& added : kernels) {
    RequireSameOp(ops.try_emplace(added.op.name, added.op).first->second, added.op);
    if (const auto row = table.by_op.find(added.op.name); row != table.by_op.end())
      RequireNewKernel(row->second, added);
  }
  return kernels;
}

void ThrowNoKernel(std::string_view op, const Blob& key) {
  Fail("there is no {} kernel for {} {} on {}", op, NameOf(key.dtype()), key.shape().ToString(),
       key.device().name());
}

}  // namespace lamina
