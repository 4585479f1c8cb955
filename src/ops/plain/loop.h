// A plain kernel is written once, as the work for one element, and compiles for the CPU and the
// GPU. It is an overload of `Plain<Loop, T>(op)`, where T is the element type of the op's key. Each
// back end has a Loop:
//
//   Loop::Run(device, rows, width, f)    calls f(row, column) for all, in any order
//   Loop::Sum(device, count, metric, f)  adds up the Metrics f(i)
//   Loop::Load(p), Loop::Store(p, v)     read and write an element as an Accumulator<T>
//   Loop::Dispatch(dtype, work)          covers the types in which the device computes
//
// `f` may run on a GPU, so it captures pointers and settings, and never the op. nvcc takes such a
// lambda only from a named function, so a kernel that dispatches on a second type calls another
// one.
#pragma once

#include <cmath>
#include <type_traits>

#include "lamina/step.h"
#include "ops/kernel.h"
#include "runtime/dispatch.h"

namespace lamina::plain {

template <class T>
using Accumulator = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class R>
LAMINA_HOST_DEVICE R Sigmoid(R x) {
  const R small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

}  // namespace lamina::plain
