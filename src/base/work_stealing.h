#pragma once

#include <atomic>
#include <vector>

#include "base/parallel.h"

namespace lamina {

// Calls `work(share, piece)` for the `pieces` of each of `shares`. A thread starts on the same
// share each time, whose data is then in its cache, and goes on to help with the others: cores are
// seldom equally fast, least of all a virtual machine's.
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
