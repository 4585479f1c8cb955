#pragma once

#include <cstdint>

#include "lamina/blob.h"
#include "lamina/step.h"
#include "ops/kernel.h"

namespace lamina {

// The settings of a loss over class labels. A line is the scores of one label.
//
// With weights w, smoothing e and C classes, class c's share of a line whose label is y is   q[c] =
// (1 - e) w[y] [c = y] + e w[c] / C and the loss is scale * the sum of -q[c] ln p[c] over lines and
// classes, over the sum of w[y].
struct ClassLabels {
  int64_t classes = 0;
  int64_t lines_in_row = 1;
  int top_k = 1;
  double scale = 1;
  double smoothing = 0;
  bool ignores = false;
  int32_t ignored = 0;
  const double* weights = nullptr;  // On the device. Null if all are 1.
  double mean_weight = 1;

  LAMINA_HOST_DEVICE bool Counts(int32_t label) const { return !ignores || label != ignored; }
  LAMINA_HOST_DEVICE double Weight(int64_t c) const { return weights != nullptr ? weights[c] : 1; }
  LAMINA_HOST_DEVICE bool all_alike() const { return !ignores && weights == nullptr; }

  // The two parts of q, and the sum of all of it.
  LAMINA_HOST_DEVICE double Own(int32_t label) const { return (1 - smoothing) * Weight(label); }
  LAMINA_HOST_DEVICE double Spread(int64_t c) const {
    return smoothing / static_cast<double>(classes) * Weight(c);
  }
  LAMINA_HOST_DEVICE double Mass(int32_t label) const {
    return Own(label) + smoothing * mean_weight;
  }
};

// The loss, the top-k accuracy and the gradient in one pass. What is null is not computed.
// With a softmax, the gradient may overwrite the scores. Unless probabilities are wanted, each line
// may end in padding.
struct CrossEntropyOp {
  static constexpr const char* kName = "cross_entropy";

  ClassLabels rule;
  const Blob* scores;
  const Blob* labels;
  const StepInfo* step;
  bool softmax = false;  // The scores are logits. Otherwise they are log-probabilities already.
  Metric* loss = nullptr;
  Metric* accuracy = nullptr;
  const Blob* probabilities = nullptr;  // A softmax writes one of these two.
  const Blob* gradient = nullptr;

  // The elements from one line to the next.
  int64_t ld() const { return scores->size() / labels->size(); }
  const Blob& key() const { return *scores; }
};

}  // namespace lamina
