// The registry of kernels by op and device.
//
// An op is a struct of settings and of references to blobs, made where it is run. It has a `kName`,
// and a `key()`: the blob whose device and element type choose the kernel. Its arguments have been
// checked by whoever makes it. Every op has a plain kernel in ops/plain, which the others are
// tested against.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lamina/blob.h"
#include "lamina/registry.h"

namespace lamina {

// For an operand that is left out.
const Blob& NoBlob();

template <class T>
T* DataOrNull(const Blob& blob) {
  return blob.empty() ? nullptr : blob.data<T>();
}

// The elements of a blob from `first` on, for a kernel that knows how many it wants.
inline Blob ElementsFrom(const Blob& blob, int64_t first) {
  return blob.View({{blob.size() - first}, blob.dtype()}, first * SizeOf(blob.dtype()));
}

struct KernelSource {
  const char* name;
  DeviceKind device;
  int priority;  // Of the kernels that support a case, the highest runs. A plain one has 0.
};

struct Kernel {
  template <class Op>
  bool Supports(const Op& op) const {
    return supports == nullptr || reinterpret_cast<bool (*)(const Op&)>(supports)(op);
  }
  template <class Op>
  void Run(const Op& op) const {
    reinterpret_cast<void (*)(const Op&)>(run)(op);
  }

  KernelSource source;
  void (*run)();
  void (*supports)();
};

// An op's kernels for one device, the highest priority first. The list stays where it is, and grows
// when that device's module is loaded.
const std::vector<Kernel>& KernelsOf(std::string_view op, DeviceKind device);
std::vector<std::string> OpNames();

void AddKernel(std::string_view op, const Kernel& kernel);

// `supports` may look at the op's settings and at its blobs' shapes and types, but not at their
// memory, so that the choice is already known when the net is planned.
template <class Op>
void AddKernel(const KernelSource& source, void (*run)(const Op&),
               bool (*supports)(const Op&) = nullptr) {
  AddKernel(Op::kName,
            {source, reinterpret_cast<void (*)()>(run), reinterpret_cast<void (*)()>(supports)});
}

// Opens a block of calls to AddKernel.
#define LAMINA_REGISTER_KERNELS() LAMINA_REGISTER(/*registry*/)

[[noreturn]] void ThrowNoKernel(std::string_view op, const Blob& key);

template <class Op>
const Kernel& KernelFor(const Op& op) {
  static const std::vector<Kernel>& on_cpu = KernelsOf(Op::kName, DeviceKind::kCpu);
  static const std::vector<Kernel>& on_gpu = KernelsOf(Op::kName, DeviceKind::kGpu);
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
