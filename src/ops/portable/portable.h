// Kernels that are written once, as the work of one element, and compiled for the CPU and the GPU.
// Each family is a template on a Loop, which backends/cpu/loop.h and backends/cuda/kernels/loop.cuh
// give:
//
//   Loop::Run(device, rows, width, f)    calls f(row, column) for all, in any order
//   Loop::Sum(device, count, metric, f)  adds up the Metrics f(i)
//   Loop::Load(p), Loop::Store(p, v)     read and write an element as a Accumulator<T>
//   Loop::Dispatch(dtype, work)          over the types in which the device computes
//
// nvcc takes a lambda only from a public function with a name, so each kernel has one beside the
// method that picks its type.
#pragma once

#include <cmath>
#include <type_traits>

#include "lamina/blob.h"
#include "lamina/step.h"
#include "runtime/dispatch.h"

namespace lamina::portable {

template <class T>
using Accumulator = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
T* DataOrNull(const Blob& blob) {
  return blob.empty() ? nullptr : blob.data<T>();
}

template <class R>
LAMINA_HOST_DEVICE R Sigmoid(R x) {
  const R small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

}  // namespace lamina::portable
