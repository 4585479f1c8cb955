// Ops that make a batch from the rows of a data set.
#pragma once

#include "lamina/data_reader.h"
#include "ops/kernel.h"
#include "runtime/row_order.h"

namespace lamina {

// Each row of the batch becomes (its row of the data - mean) * scale, and gets that row's label.
struct GatherRowsOp {
  static constexpr const char* kName = "gather_rows";

  RowOrder order;
  const StepInfo* step;
  double mean;
  double scale;
  const Dataset& data;  // Its features are bytes, or of the master dtype. It may have no labels.
  const Blob& rows;     // Scratch: an int64 for each row of the batch.
  const Dataset& batch;

  const Blob& key() const { return batch.features; }
};

// Gathers a batch of [channels, height, width] images, each cropped from the padded original.
struct ImageGatherTask {
  // The random choices for one image.
  struct Draw {
    int64_t row;
    int32_t top, left;  // The crop's corner in the original.
    int32_t hole_top, hole_left;
    bool mirrored;
  };

  RowOrder order;
  int64_t channels = 1;
  int64_t height = 0, width = 0;
  int64_t out_height = 0, out_width = 0;
  bool at_random = false;  // Otherwise it is a centre crop, and the next three have no effect.
  int64_t pad = 0;
  bool mirror = false;
  int64_t cutout = 0;
  const double* scaling = nullptr;  // On the device: each channel's mean, and 1 / its deviation.
  // If they are set, they replace `scaling` with a number for each pixel of each channel. They have
  // the master dtype.
  const void* means = nullptr;
  const void* deviations = nullptr;
  // If it is not 0, a label is this many planes of an image's size, and is cropped as its image is.
  int64_t label_planes = 0;
  int32_t pad_label = 0;   // What such labels have in the padding, if they are integers.
  bool alternate = false;  // An image is mirrored in every other epoch.
  bool reflect = false;    // The padding is the image's reflection.
};

struct GatherImagesOp {
  static constexpr const char* kName = "gather_images";

  const ImageGatherTask& task;
  const StepInfo* step;
  const Dataset& data;
  const Blob& draws;  // Scratch, with a Draw for each row.
  const Dataset& batch;

  const Blob& key() const { return batch.features; }
};

// The same from a batch, whose order stays, with no padding and no cutout.
struct CutImagesOp {
  static constexpr const char* kName = "cut_images";

  const ImageGatherTask& task;
  const StepInfo* step;
  const Blob& x;
  const Blob& draws;
  const Blob& y;

  const Blob& key() const { return y; }
};

struct CutImagesGradientOp {
  static constexpr const char* kName = "cut_images_gradient";

  const ImageGatherTask& task;
  const Blob& dy;
  const Blob& draws;
  const Blob& dx;

  const Blob& key() const { return dx; }
};

}  // namespace lamina
