#include <algorithm>
#include <iterator>
#include <map>

#include "base/align.h"
#include "base/fail.h"
#include "net/plan.h"

namespace lamina {
namespace {

// A best-fit allocator over offsets.
class Arena {
 public:
  int64_t Take(int64_t bytes) {
    auto best = holes_.end();
    for (auto hole = holes_.begin(); hole != holes_.end(); ++hole) {
      if (hole->second >= bytes && (best == holes_.end() || hole->second < best->second))
        best = hole;
    }
    if (best == holes_.end()) return Grow(bytes);
    const auto [offset, size] = *best;
    holes_.erase(best);
    if (size > bytes) holes_[offset + bytes] = size - bytes;
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    auto hole = holes_.emplace(offset, bytes).first;
    if (hole != holes_.begin() && Joins(std::prev(hole))) --hole;
    while (Joins(hole)) {
      hole->second += std::next(hole)->second;
      holes_.erase(std::next(hole));
    }
  }

  int64_t size() const { return size_; }

 private:
  using Holes = std::map<int64_t, int64_t>;  // Sizes, by offset.

  bool Joins(Holes::iterator hole) const {
    return std::next(hole) != holes_.end() && hole->first + hole->second == std::next(hole)->first;
  }

  // Uses a hole at the end, if there is one.
  int64_t Grow(int64_t bytes) {
    int64_t offset = size_;
    if (!holes_.empty() && holes_.rbegin()->first + holes_.rbegin()->second == size_) {
      offset = holes_.rbegin()->first;
      holes_.erase(offset);
    }
    size_ = offset + bytes;
    if (size_ > int64_t{1} << 60) Fail("the net needs over an exabyte, which no memory holds");
    return offset;
  }

  Holes holes_;
  int64_t size_ = 0;
};

// The tensors, each once, whose memory in the arena a call uses.
std::vector<int> ArenaRoots(const Plan& plan, const Call& call) {
  std::vector<int> roots;
  ForEachRole(
      [&](const std::vector<int>& tensors) {
        for (const int tensor : tensors) {
          if (tensor != kNoTensor && plan.tensors[tensor].home == Tensor::Home::kArena) {
            roots.push_back(plan.Root(tensor));
          }
        }
      },
      call.operands);
  std::sort(roots.begin(), roots.end());
  roots.erase(std::unique(roots.begin(), roots.end()), roots.end());
  return roots;
}

}  // namespace

void PlaceTensors(Plan& plan) {
  std::vector<int> uses_left(plan.tensors.size());
  for (const Call& call : plan.calls) {
    for (const int root : ArenaRoots(plan, call)) ++uses_left[root];
  }
  for (const int result : plan.results) ++uses_left[plan.Root(result)];

  const bool reuse = plan.options.Enabled(kReuseMemoryPass);
  Arena arena;
  std::vector<bool> placed(plan.tensors.size());
  for (const Call& call : plan.calls) {
    const std::vector<int> roots = ArenaRoots(plan, call);
    for (const int root : roots) {
      Tensor& tensor = plan.tensors[root];
      if (!placed[root]) tensor.offset = arena.Take(Aligned(tensor.spec.bytes()));
      placed[root] = true;
    }
    for (const int root : roots) {
      const Tensor& tensor = plan.tensors[root];
      if (--uses_left[root] == 0 && reuse) arena.Give(tensor.offset, Aligned(tensor.spec.bytes()));
    }
  }
  plan.arena_bytes = arena.size();
}

}  // namespace lamina
