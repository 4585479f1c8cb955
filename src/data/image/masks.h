// Masks: PNG files that give each pixel of an image a class.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/image/listing.h"

namespace lamina {

// The path of each image's mask, or nothing if the images have none. Masks lie in the folder
// `label_path`, under their images' names, or a list names each after its image.
std::vector<std::string> FindMasks(const std::vector<ListedImage>& images, const LayerProto& conf);

// Reads the classes of the pixels that `fit` leaves of the mask's image. `values` are those of
// ImageProto's mask_value. Returns the mask's width over its height. Errors name the path.
double ReadMask(const std::string& path, const ImageFit& fit, std::span<const int32_t> values,
                int32_t* classes);

// Values below 256 are written as grey levels, or with `palette` as the indices of distinct
// colours. Larger ones make a file of 16 bits.
std::string EncodeMask(std::span<const uint16_t> values, int64_t width, bool palette);

}  // namespace lamina
