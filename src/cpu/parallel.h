#pragma once

#include <omp.h>

#include <cstdint>

#include "lamina/device.h"

namespace lamina::cpu {

// Calls `work(begin, end)` on one share of [0, count) in each thread. `cost` is roughly the number
// of elements that one item touches; small work stays on the caller's thread.
template <class Work>
void ParallelFor(int64_t count, int64_t cost, const Work& work) {
  constexpr int64_t kWorthWaking = 8192;
  // Either one thread or all: libgomp ends and restarts threads whenever the team's size changes.
  const int threads = count > 1 && count * cost >= kWorthWaking ? Threads() : 1;
  if (threads == 1) return work(int64_t{0}, count);
#pragma omp parallel num_threads(threads)
  {
    const int64_t team = omp_get_num_threads();
    const int64_t member = omp_get_thread_num();
    const int64_t begin = count * member / team;
    const int64_t end = count * (member + 1) / team;
    if (begin < end) work(begin, end);
  }
}

// The same over elements, with shares that start on cache lines.
template <class Work>
void ParallelSpans(int64_t count, int64_t cost, const Work& work) {
  constexpr int64_t kUnit = 32;
  ParallelFor((count + kUnit - 1) / kUnit, cost * kUnit, [&](int64_t begin, int64_t end) {
    work(begin * kUnit, end * kUnit < count ? end * kUnit : count);
  });
}

}  // namespace lamina::cpu
