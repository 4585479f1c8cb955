#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "lamina/dtype.h"
#include "lamina/registry.h"
#include "lamina/shape.h"

namespace lamina {

// The values of ImageProto's `rules`.
inline constexpr int kReleasedImageRules = 1;
inline constexpr int kLatestImageRules = 2;

// What reading an image found, that whoever trains on it should be told.
struct ImageTraits {
  bool deep = false;         // It has more than 8 bits for a sample.
  float largest = 0;         // Its largest sample, if it is deep.
  bool transparent = false;  // Some of the background shows.
  bool blank = false;        // All that it shows has the background's colour.
  bool has_more_frames = false;
  double aspect = 1;  // Its width over its height, when it is upright.
};

// Rows of RGB or RGBA pixels, as the file stores them.
struct Image {
  static constexpr int64_t kMostPixels = int64_t{1} << 28;
  static constexpr float kSixteenBitsToEight = 257;  // 65,535 / 255

  // These throw Error if it would be too large, for any image or for a file of that size.
  static void RequireSize(int64_t rows, int64_t columns);
  static void RequireSize(int64_t rows, int64_t columns, int64_t file_bytes);
  // For the `channels` and `traits.deep` that are set.
  void Allocate(int64_t rows, int64_t columns);

  int64_t height = 0;
  int64_t width = 0;
  int channels = 3;
  bool premultiplied = false;  // By the alpha.
  std::vector<uint8_t> pixels;
  std::vector<float> deep_pixels;  // In their place if it is deep, on the same scale.
  // Where the picture lies in the pixels. A JPEG that was shrunk may fill the last ones only in
  // part.
  struct Extent {
    double begin = 0;
    double size = 0;
  } down, across;
  int orientation = 1;  // EXIF's: how it must be turned to stand upright.
  ImageTraits traits;
};

// These throw Error if the file is damaged. A JPEG may come out smaller, but with both sides at
// least `least_side`, unless that is 0.
Image DecodeJpeg(std::string_view bytes, int64_t least_side);
Image DecodePng(std::string_view bytes, int rules);
// With the file's own channels, and with a palette's indices in place of its colours.
Image DecodePngSamples(std::string_view bytes);

// The same for the formats in src/formats.
class ImageDecoder : public Component {
 public:
  static constexpr std::string_view kFamily = "image format";

  virtual Image Decode(std::string_view bytes) = 0;
};

// The format's name, by a file's first bytes, whether or not it can be read. Empty if it is none
// that images have.
std::string_view ImageFormatOf(std::string_view head);

// From an EXIF block that starts at its TIFF header. 1 if it does not say.
int ExifOrientation(std::string_view tiff);

// How an image of any size becomes a row. The settings are ImageProto's.
struct ImageFit {
  Shape shape{};             // [1 or 3, height, width], or [height, width] in grey.
  int64_t shorter_side = 0;  // `resize`
  bool stretch = false;
  int rules = kLatestImageRules;
  int background = 255;
};

// The height and width to which an image of this size is scaled, before its middle is cut out.
std::pair<int64_t, int64_t> ScaledSize(const ImageFit& fit, double height, double width);

// Upright and in RGB, by the file's content and not its name. Of `fit`, only the rules and the
// background apply. Errors name the path.
Image ReadImage(const std::filesystem::path& path, const ImageFit& fit = {},
                int64_t least_side = 0);
// Scaled, cut and stored as planes of uint8, fp32 or fp64. Only a deep image has fractions.
ImageTraits ReadImage(const std::filesystem::path& path, const ImageFit& fit, DType dtype,
                      void* planes);

// How many of `side` pixels lie before the middle `kept`, rounded as torchvision's CenterCrop does.
inline int64_t CropMargin(int64_t side, int64_t kept) {
  return std::llrint(static_cast<double>(side - kept) / 2);
}

// `image` scaled to [height, width], of which the middle is returned as planes.
std::vector<float> ScaleAndCut(const Image& image, int64_t height, int64_t width,
                               const Shape& shape);

}  // namespace lamina
