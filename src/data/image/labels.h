#pragma once

#include <string>
#include <vector>

#include "data/image/listing.h"
#include "lamina/blob.h"

namespace lamina {

struct ImageLabels {
  // A row for each image: classes as int32, or targets. Empty if the images have no labels.
  Blob values;
  std::vector<std::string> class_names;
  bool numbered = false;
};

// The labels of the images that an input layer lists, of which it logs a summary. Classes are in
// the order of their names, unless the layer names them. Targets have the type `real`.
ImageLabels ReadImageLabels(const std::vector<ListedImage>& images, const LayerProto& conf,
                            DType real);

}  // namespace lamina
