#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "lamina/shape.h"

namespace lamina {

// Rows of RGB pixels, as the file stores them.
struct Image {
  static constexpr int64_t kMostPixels = int64_t{1} << 28;

  // Both throw Error if it would be too large.
  static void RequireSize(int64_t rows, int64_t columns);
  void Allocate(int64_t rows, int64_t columns);

  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;
  // Where the picture lies in the pixels. A JPEG that was shrunk may fill the last ones only in
  // part.
  struct Extent {
    double begin = 0;
    double size = 0;
  } down, across;
  int orientation = 1;  // EXIF's: how it must be turned to stand upright.
};

// These throw Error if the file is damaged. A JPEG may come out smaller, but with both sides at
// least `least_side`, unless that is 0.
Image DecodeJpeg(std::string_view bytes, int64_t least_side);
Image DecodePng(std::string_view bytes);

// From an EXIF block that starts at its TIFF header. 1 if it does not say.
int ExifOrientation(std::string_view tiff);

// How an image of any size becomes a row.
struct ImageFit {
  Shape shape;               // [1 or 3, height, width], or [height, width] in grey.
  int64_t shorter_side = 0;  // As ImageProto's resize and stretch.
  bool stretch = false;
};

// Upright, by the file's content and not its name. Errors name the path.
Image ReadImage(const std::filesystem::path& path, int64_t least_side = 0);
// Scaled, cut and stored as planes.
void ReadImage(const std::filesystem::path& path, const ImageFit& fit, uint8_t* planes);

// `image` scaled to [height, width], of which the middle goes to `planes`.
void ScaleAndCut(const Image& image, int64_t height, int64_t width, const Shape& shape,
                 uint8_t* planes);

}  // namespace lamina
