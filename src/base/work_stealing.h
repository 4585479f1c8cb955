#pragma once

#include <atomic>
#include <vector>

#include "base/parallel.h"

namespace lamina {

// Calls `work(share, piece)` for the `pieces` pieces of each of `shares` shares. A thread starts on
// the same share in every call, so that its data is in the thread's cache, and then steals pieces
// of the others. This helps because cores are seldom equally fast, especially in a virtual machine.
template <class Work>
void RunWithWorkStealing(int64_t shares, int64_t pieces, int64_t cost_of_share, const Work& work) {
  struct alignas(64) Cursor {
    std::atomic<int64_t> next = 0;
  };
  std::vector<Cursor> cursors(shares);
  ParallelFor(shares, cost_of_share, [&](int64_t own, int64_t) {
    for (int64_t i = 0; i < shares; ++i) {
      const int64_t share = (own + i) % shares;
      std::atomic<int64_t>& next = cursors[share].next;
      while (next.load(std::memory_order_relaxed) < pieces) {
        if (const int64_t piece = next++; piece < pieces) work(share, piece);
      }
    }
  });
}

}  // namespace lamina
