#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>

#include "base/thread_pool.h"
#include "lamina/device.h"

namespace lamina {

// Calls `work(begin, end)` on one chunk of [0, count) in each thread. `cost` is roughly the number
// of elements that one item touches; small work stays on the caller's thread.
template <class Work>
void ParallelFor(int64_t count, int64_t cost, const Work& work) {
  constexpr int64_t kWorthWaking = 8192;
  // Either one thread or all: libgomp ends and restarts threads whenever the team's size changes.
  const int threads = count > 1 && count * cost >= kWorthWaking ? Threads() : 1;
  if (threads == 1) return work(int64_t{0}, count);
  const auto run = [&](int share) {
    const int64_t begin = count * share / threads;
    const int64_t end = count * (share + 1) / threads;
    if (begin < end) work(begin, end);
  };
  RunShares(threads, std::cref(run));
}

// The same over elements, with chunks that start on cache lines.
template <class Work>
void ParallelSpans(int64_t count, int64_t cost, const Work& work) {
  constexpr int64_t kUnit = 32;
  ParallelFor((count + kUnit - 1) / kUnit, cost * kUnit, [&](int64_t begin, int64_t end) {
    work(begin * kUnit, end * kUnit < count ? end * kUnit : count);
  });
}

// Calls `work(i)` for each of [0, count), where items differ in cost and may throw. What the first
// such item threw is thrown again.
template <class Work>
void ParallelEach(int64_t count, int64_t cost, const Work& work) {
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  int64_t failed = count;
  ParallelFor(count, cost, [&](int64_t, int64_t) {
    for (int64_t i = next++; i < count; i = next++) {
      try {
        work(i);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex);
        if (i < failed) failure = std::current_exception();
        failed = std::min(failed, i);
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace lamina
