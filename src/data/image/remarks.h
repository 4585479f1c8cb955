#pragma once

#include <span>
#include <string>

#include "data/image/listing.h"

namespace lamina {

// Says what was done about transparency, deep samples and further frames, in the images of `place`.
// There are traits for each image.
void RemarkOnImages(const std::string& place, std::span<const ListedImage> images,
                    std::span<const ImageTraits> traits, const LayerProto& conf);

}  // namespace lamina
