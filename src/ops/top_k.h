#pragma once

#include <cstdint>

#include "lamina/step.h"
#include "ops/kernel.h"

namespace lamina {

// Whether class `other` ranks above class `label`. Ties go to the higher index, as in SINGA, and
// a NaN on either side counts against the label.
template <class T>
LAMINA_HOST_DEVICE bool Outranks(T other_score, int64_t other, T label_score, int64_t label) {
  return other != label &&
         !(other < label ? other_score <= label_score : other_score < label_score);
}

// Each row of `best` becomes the indices of that row's best scores, in order. Both are fp32 or
// fp64.
struct TopKOp {
  static constexpr const char* kName = "top_k";

  const Blob& scores;
  const Blob& best;

  const Blob& key() const { return scores; }
};

}  // namespace lamina
