// What Lamina's own ops share. The registry of kernels is the public one, in lamina/kernel.h.
//
// The arguments of an op have been checked by whoever makes it. Every op has a plain kernel in
// ops/plain, which the others are tested against.
#pragma once

#include "lamina/kernel.h"
#include "runtime/kernel_table.h"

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

}  // namespace lamina
