#include "data/image/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "data/format_module.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

// Lays RGBA samples on a grey level, which leaves RGB.
template <class Sample>
void RemoveAlpha(std::vector<Sample>& samples, Image& image, int background) {
  const size_t count = samples.size() / 4;
  const auto level = static_cast<float>(background);
  bool drawn = false;
  bool visible = false;
  for (size_t i = 0; i < count; ++i) {
    const float opacity = std::clamp(samples[4 * i + 3] / 255.0F, 0.0F, 1.0F);
    image.traits.transparent = image.traits.transparent || opacity < 1;
    drawn = drawn || opacity > 0;
    for (size_t c = 0; c < 3; ++c) {
      const float mixed =
          samples[4 * i + c] * (image.premultiplied ? 1 : opacity) + level * (1 - opacity);
      samples[3 * i + c] = std::is_integral_v<Sample> ? std::min(mixed + 0.5F, 255.0F) : mixed;
      visible = visible || std::abs(samples[3 * i + c] - level) > 1e-3F;
    }
  }
  samples.resize(3 * count);
  image.channels = 3;
  image.traits.blank = image.traits.transparent && drawn && !visible;
}

Image Upright(Image stored) {
  if (stored.orientation == 1) return stored;
  const int turn = stored.orientation;
  const bool swaps = turn > 4;
  const bool flips_x = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool flips_y = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  Image image;
  image.traits = stored.traits;
  image.Allocate(swaps ? stored.width : stored.height, swaps ? stored.height : stored.width);
  if (flips_y) stored.down.begin = static_cast<double>(stored.height) - stored.down.size;
  if (flips_x) stored.across.begin = static_cast<double>(stored.width) - stored.across.size;
  image.down = swaps ? stored.across : stored.down;
  image.across = swaps ? stored.down : stored.across;
  for (int64_t row = 0; row < image.height; ++row) {
    for (int64_t column = 0; column < image.width; ++column) {
      int64_t y = swaps ? column : row;
      int64_t x = swaps ? row : column;
      if (flips_y) y = stored.height - 1 - y;
      if (flips_x) x = stored.width - 1 - x;
      const int64_t from = 3 * (y * stored.width + x);
      const int64_t to = 3 * (row * image.width + column);
      if (image.traits.deep) {
        std::copy_n(&stored.deep_pixels[from], 3, &image.deep_pixels[to]);
      } else {
        std::copy_n(&stored.pixels[from], 3, &image.pixels[to]);
      }
    }
  }
  return image;
}

Image DecodeImage(std::string_view bytes, int rules, int64_t least_side) {
  if (bytes.empty()) Fail("the file is empty");
  if (bytes.starts_with("\xFF\xD8")) return DecodeJpeg(bytes, least_side);
  const std::string_view format = ImageFormatOf(bytes);
  if (format == "PNG") return DecodePng(bytes, rules);
  if (format == "WebP" || format == "BMP" || format == "TIFF")
    return CreateDecoder<ImageDecoder>(std::string(format))->Decode(bytes);
  Fail("it is {}, and Lamina reads JPEG, PNG, WebP, BMP and TIFF",
       format.empty() ? "not an image" : fmt::format("a {} image", format));
}

}  // namespace

void Image::RequireSize(int64_t rows, int64_t columns) {
  if (rows < 1 || columns < 1 || rows > kMostPixels / columns)
    Fail("it is {}x{}, and an image may have from 1 to 2^28 pixels", columns, rows);
}

void Image::RequireSize(int64_t rows, int64_t columns, int64_t file_bytes) {
  constexpr int64_t kAlwaysAllowed = 1 << 24;
  constexpr int64_t kMostPixelsInAByte = 4096;
  RequireSize(rows, columns);
  if (rows * columns > std::max(kAlwaysAllowed, file_bytes * kMostPixelsInAByte)) {
    Fail("its header says {}x{}, which is too much for a file of {}", columns, rows,
         FormatBytes(file_bytes));
  }
}

void Image::Allocate(int64_t rows, int64_t columns) {
  RequireSize(rows, columns);
  height = rows;
  width = columns;
  traits.deep ? deep_pixels.resize(channels * rows * columns)
              : pixels.resize(channels * rows * columns);
  down = {0, static_cast<double>(rows)};
  across = {0, static_cast<double>(columns)};
}

std::string_view ImageFormatOf(std::string_view head) {
  using namespace std::string_view_literals;
  struct Signature {
    std::string_view format;
    std::string_view start;
    size_t offset = 0;
    std::string_view at_offset{};
  };
  // A BMP's second mark is the high bytes of its header's length.
  static constexpr auto kSignatures =
      std::to_array<Signature>({{"JPEG", "\xFF\xD8\xFF"},
                                {"PNG", "\x89PNG"},
                                {"WebP", "RIFF", 8, "WEBP"},
                                {"BMP", "BM", 15, "\0\0\0"sv},
                                {"TIFF", "II*\0"sv},
                                {"TIFF", "MM\0*"sv},
                                {"TIFF", "II+\0"sv},
                                {"TIFF", "MM\0+"sv},
                                {"GIF", "GIF87a"},
                                {"GIF", "GIF89a"},
                                {"HEIF or AVIF", "\0\0\0"sv, 4, "ftyp"}});
  for (const auto& [format, start, offset, at_offset] : kSignatures) {
    if (head.starts_with(start) && head.size() >= offset &&
        head.substr(offset).starts_with(at_offset))
      return format;
  }
  return {};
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

Image ReadImage(const std::filesystem::path& path, const ImageFit& fit, int64_t least_side) {
  constexpr int64_t kLargestFile = int64_t{1} << 31;
  const std::string bytes = ReadText(path, kLargestFile);
  return At(path.native(), [&] {
    Image image = DecodeImage(bytes, fit.rules, least_side);
    if (image.channels == 4) {
      image.traits.deep ? RemoveAlpha(image.deep_pixels, image, fit.background)
                        : RemoveAlpha(image.pixels, image, fit.background);
    }
    if (image.traits.deep) image.traits.largest = std::ranges::max(image.deep_pixels);
    image = Upright(std::move(image));
    image.traits.aspect = image.across.size / image.down.size;
    return image;
  });
}

std::pair<int64_t, int64_t> ScaledSize(const ImageFit& fit, double height, double width) {
  if (fit.stretch) return {fit.shape[-2], fit.shape[-1]};
  const int64_t least_height = fit.shorter_side > 0 ? fit.shorter_side : fit.shape[-2];
  const int64_t least_width = fit.shorter_side > 0 ? fit.shorter_side : fit.shape[-1];
  const auto covering = [](int64_t side, double other, double own) {
    return static_cast<int64_t>(static_cast<double>(side) * other / own);
  };
  return {std::max(least_height, covering(least_width, height, width)),
          std::max(least_width, covering(least_height, width, height))};
}

ImageTraits ReadImage(const std::filesystem::path& path, const ImageFit& fit, DType dtype,
                      void* planes) {
  // libjpeg shrinks quickly and coarsely, so it leaves the last factor of 2 or more to the filter.
  const Image image =
      ReadImage(path, fit, 2 * std::max({fit.shape[-2], fit.shape[-1], fit.shorter_side}));
  const auto [height, width] = ScaledSize(fit, image.down.size, image.across.size);
  const std::vector<float> values = ScaleAndCut(image, height, width, fit.shape);
  Dispatch<uint8_t, float, double>(dtype, [&]<class T>() {
    std::ranges::transform(values, static_cast<T*>(planes), [](float value) {
      return static_cast<T>(std::is_integral_v<T> ? std::clamp(value, 0.0F, 255.0F) : value);
    });
  });
  return image.traits;
}

}  // namespace lamina
