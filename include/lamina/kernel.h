// Ops of your own, and their kernels. They go into the registry that Lamina's own ops use, and
// docs/ops.md has an example.
//
// An op is a struct of settings and of references to blobs, made where it is run. It has a `kName`,
// which no other op may have, and a `key()`: the blob whose device chooses the kernels. A kernel is
// a function that computes the op on one kind of device.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "lamina/blob.h"
#include "lamina/registry.h"

namespace lamina {

struct KernelSource {
  const char* name;  // A string literal.
  DeviceKind device;
  int priority;  // Of the kernels that support a case, the highest runs. A plain one has 0.
};

struct Kernel {
  template <class Op>
  bool Supports(const Op& op) const {
    return supports == nullptr || supports(&op);
  }
  template <class Op>
  void Run(const Op& op) const {
    run(&op);
  }

  KernelSource source;
  std::function<void(const void* op)> run;
  std::function<bool(const void* op)> supports{};
};

// What tells two ops of one name apart, so that no kernel is given the wrong struct.
struct OpType {
  template <class Op>
  static OpType Of() {
    return {Op::kName, &typeid(Op), sizeof(Op)};
  }

  const char* name;
  const std::type_info* type;
  size_t size;
};

// An op's kernels for one device, the highest priority first. The list stays where it is, and grows
// when a plugin or that device's module is loaded. Both throw Error if another op has the name.
const std::vector<Kernel>& KernelsOf(const OpType& op, DeviceKind device);
void AddKernel(const OpType& op, const Kernel& kernel);

// On a GPU, `run` only enqueues work on the stream of the key's device. `supports` may look at the
// op's settings and at its blobs' shapes and types, but not at their memory, so that the choice is
// already known when the net is planned. Without it, the kernel takes every case.
template <class Op>
void AddKernel(const KernelSource& source, void (*run)(const Op&),
               bool (*supports)(const Op&) = nullptr) {
  Kernel kernel{source, [run](const void* op) { run(*static_cast<const Op*>(op)); }};
  if (supports != nullptr)
    kernel.supports = [supports](const void* op) { return supports(*static_cast<const Op*>(op)); };
  AddKernel(OpType::Of<Op>(), kernel);
}

// Opens a block of calls to AddKernel. They may also stand in a LAMINA_REGISTER block.
#define LAMINA_REGISTER_KERNELS() LAMINA_REGISTER(/*registry*/)

[[noreturn]] void ThrowNoKernel(std::string_view op, const Blob& key);

// The kernel that RunOp would run. Throws Error if none supports the case.
template <class Op>
const Kernel& KernelFor(const Op& op) {
  static const std::vector<Kernel>& on_cpu = KernelsOf(OpType::Of<Op>(), DeviceKind::kCpu);
  static const std::vector<Kernel>& on_gpu = KernelsOf(OpType::Of<Op>(), DeviceKind::kGpu);
  for (const Kernel& kernel : op.key().device().kind() == DeviceKind::kCpu ? on_cpu : on_gpu) {
    if (kernel.Supports(op)) return kernel;
  }
  ThrowNoKernel(Op::kName, op.key());
}

// Enqueues the op on its device.
template <class Op>
void RunOp(const Op& op) {
  KernelFor(op).Run(op);
}

}  // namespace lamina
