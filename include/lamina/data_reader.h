#pragma once

#include <optional>
#include <string_view>

#include "lamina/blob.h"
#include "lamina/registry.h"

namespace lamina {

class LayerProto;

// The whole of a data set, with the rows along axis 0. Features are uint8, which stays that small
// on the device, or floating point, or int32 if the layer's store_conf says `integers`. Labels are
// int32 classes, or floating-point targets.
struct DataSpec {
  BlobSpec features;
  std::optional<BlobSpec> labels{};
};

// The same on the CPU. `labels` is empty if there are none.
struct Dataset {
  Blob features;
  Blob labels{};
};

// Turns files into a Dataset. Registering a reader makes its name an input layer's type; the engine
// does the batching, shuffling, scaling and splitting.
class DataReader : public Component {
 public:
  static constexpr std::string_view kFamily = "data reader";

  // Finds the shapes, reading as little as it can, so that the job is checked before any long work.
  // `real` is the job's master dtype (fp32 or fp64); data of another floating-point type is
  // converted to it.
  virtual DataSpec Open(const LayerProto& conf, DType real) = 0;
  virtual Dataset Read() = 0;
};

}  // namespace lamina
