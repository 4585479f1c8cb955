#pragma once

#include <algorithm>

#include "runtime/declaration.h"

namespace lamina {

// A call with some of its blobs exchanged, for a layer that does the same work on several sets of
// them.
class PartOfPass {
 public:
  explicit PartOfPass(const Pass& whole) : blobs_(*whole.bindings_), step_(whole.step()) {}

  Pass pass() const { return {blobs_, step_}; }

  void SetSource(int index, const Blob& blob) { blobs_.sources.at(index) = blob; }
  void SetSourceGrad(int index, const Blob& blob) { blobs_.source_grads.at(index) = blob; }
  // Those that follow the first `count` take their place.
  void SkipParams(int count) {
    const auto skip = [&](auto& list) {
      if (!list.empty()) list.erase(list.begin(), list.begin() + count);
    };
    skip(blobs_.params);
    skip(blobs_.param_grads);
    skip(blobs_.wants_param_grads);
  }
  // Exchanges the first `count` with the next `count`.
  void SwapBuffers(int count) {
    const auto first = blobs_.buffers.begin();
    std::swap_ranges(first, first + count, first + count);
  }

 private:
  Bindings blobs_;
  const StepInfo* step_;
};

}  // namespace lamina
