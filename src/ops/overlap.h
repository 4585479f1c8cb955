#pragma once

#include "lamina/step.h"
#include "ops/kernel.h"

namespace lamina {

// For each class, counts the pixels that have it in the labels, in the prediction, or in both.
struct OverlapOp {
  static constexpr const char* kName = "overlap";

  // [batch, pixels, classes]. With one score, a pixel above 0 has the label 1, and only that
  // counts.
  const Blob& scores;
  const Blob& labels;  // [batch, pixels] of int32.
  int64_t ignored;     // A label, or a number that no label has.
  const StepInfo* step;
  const Blob& predicted;  // Scratch like the labels.
  // Two metrics for each class: the intersection over the union, and twice it over the two areas.
  Metric* metrics;

  const Blob& key() const { return scores; }
};

}  // namespace lamina
