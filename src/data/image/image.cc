#include "data/image/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>

#include <tuple>
#include "base/fail.h"
#include "base/file.h"

namespace lamina {
namespace {

Image Upright(Image stored) {
  if (stored.orientation == 1) return stored;
  const int turn = stored.orientation;
  const bool swaps = turn > 4;
  const bool flips_x = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool flips_y = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  Image image;
  image.Allocate(swaps ? stored.width : stored.height, swaps ? stored.height : stored.width);
  if (flips_y) stored.down.begin = static_cast<double>(stored.height) - stored.down.size;
  if (flips_x) stored.across.begin = static_cast<double>(stored.width) - stored.across.size;
  image.down = swaps ? stored.across : stored.down;
  image.across = swaps ? stored.down : stored.across;
  uint8_t* to = image.pixels.data();
  for (int64_t row = 0; row < image.height; ++row) {
    for (int64_t column = 0; column < image.width; ++column) {
      int64_t y = swaps ? column : row;
      int64_t x = swaps ? row : column;
      if (flips_y) y = stored.height - 1 - y;
      if (flips_x) x = stored.width - 1 - x;
      to = std::copy_n(&stored.pixels[3 * (y * stored.width + x)], 3, to);
    }
  }
  return image;
}

}  // namespace

void Image::RequireSize(int64_t rows, int64_t columns) {
  if (rows * columns > kMostPixels)
    Fail("it is {}x{}, and an image may have at most 2^28 pixels", columns, rows);
}

void Image::Allocate(int64_t rows, int64_t columns) {
  RequireSize(rows, columns);
  height = rows;
  width = columns;
  pixels.resize(3 * rows * columns);
  down = {0, static_cast<double>(rows)};
  across = {0, static_cast<double>(columns)};
}

int ExifOrientation(std::string_view tiff) {
  const std::string block = std::string("Exif\0\0", 6).append(tiff);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()),
      exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Image ReadImage(const std::filesystem::path& path, int64_t least_side) {
  constexpr int64_t kLargestFile = int64_t{1} << 31;
  const std::string bytes = ReadText(path, kLargestFile);
  return At(path.native(), [&] {
    if (bytes.empty()) Fail("the file is empty");
    if (bytes.starts_with("\xFF\xD8")) return Upright(DecodeJpeg(bytes, least_side));
    if (bytes.starts_with("\x89PNG")) return Upright(DecodePng(bytes));
    Fail("it is neither a JPEG nor a PNG");
  });
}

void ReadImage(const std::filesystem::path& path, const ImageFit& fit, uint8_t* planes) {
  int64_t height = fit.shape[-2];
  int64_t width = fit.shape[-1];
  // libjpeg shrinks quickly and coarsely, so it leaves the last factor of 2 or more to the filter.
  const Image image = ReadImage(path, 2 * std::max({height, width, fit.shorter_side}));
  if (!fit.stretch) {
    if (fit.shorter_side > 0) height = width = fit.shorter_side;
    const auto covering = [](int64_t side, double other, double own) {
      return static_cast<int64_t>(static_cast<double>(side) * other / own);
    };
    std::tie(height, width) =
        std::pair(std::max(height, covering(width, image.down.size, image.across.size)),
                  std::max(width, covering(height, image.across.size, image.down.size)));
  }
  ScaleAndCut(image, height, width, fit.shape, planes);
}

}  // namespace lamina
