// The augmentations that do more than choose pixels.
#pragma once

#include "ops/gather.h"

namespace lamina {

// The ranges of the random choices, as AugmentProto has them.
struct WarpRanges {
  double min_area = 1;
  double max_aspect = 1;
  double radians = 0;
  double brightness = 0, contrast = 0, saturation = 0, hue = 0;

  bool any() const {
    return min_area < 1 || radians + brightness + contrast + saturation + hue > 0;
  }
};

// The random choices for one image.
struct Warp {
  // The output's pixel (y, x) comes from the original's (map[0] . p, map[1] . p), with
  // p = (y, x, 1).
  double map[2][3];
  // A pixel's channels are multiplied by this matrix, and then have `grey` added. An image that has
  // not three channels uses only the first number.
  double colors[3][3];
  double grey;
};

// Does what GatherImagesOp does, and also scales, turns and recolours each image. Pixels are
// interpolated bilinearly, and labels take the nearest.
struct WarpImagesOp {
  static constexpr const char* kName = "warp_images";

  const ImageGatherTask& task;
  WarpRanges ranges;
  const StepInfo* step;
  const Dataset& data;
  const Blob& draws;  // Scratch, with a Draw for each row,
  const Blob& warps;  // and with a Warp.
  const Dataset& batch;

  const Blob& key() const { return batch.features; }
};

struct MixRule {
  double mixup = 0;  // These three are as in AugmentProto.
  double cutmix = 0;
  double chance = 1;
  int64_t height = 1, width = 1;  // Of the planes of a row.
  bool labels_are_planes = false;
  Random random{0};
};

// The random choices for a pair of rows.
struct Mix {
  float blend;                       // How much of each pixel comes from the other row.
  int32_t top, bottom, left, right;  // The rectangle that the two swap.
};

// Mixup and cutmix, in place. The first real row is paired with the last, and so on inwards.
struct MixRowsOp {
  static constexpr const char* kName = "mix_rows";

  MixRule rule;
  const StepInfo* step;
  const Blob& mixes;  // Scratch, with a Mix for each row.
  const Blob& features;
  // If there are any, `labels` is first set to them, or if it is larger to their one-hot form.
  const Blob& integers;
  const Blob& labels;  // Of the master dtype, or planes of int32. It may be empty.

  const Blob& key() const { return features; }
};

}  // namespace lamina
