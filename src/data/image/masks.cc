#include "data/image/masks.h"

#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "base/file.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

std::string StemWithin(const std::filesystem::path& path, const std::filesystem::path& folder) {
  return path.lexically_relative(folder).replace_extension();
}

std::vector<std::string> MasksInFolder(const std::vector<ListedImage>& images,
                                       const StoreProto& store) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(store.label_path(), ignored))
    Fail("label_path is {}, and for images it must be a folder of PNG masks", store.label_path());
  std::map<std::string, std::string> by_stem;
  for (const ListedImage& mask : ListFolder(store.label_path(), kLatestImageRules))
    by_stem[StemWithin(mask.path, store.label_path())] = mask.path;
  std::vector<std::string> masks;
  for (const ListedImage& image : images) {
    const std::string stem = image.line > 0 ? std::filesystem::path(image.path).stem().string()
                                            : StemWithin(image.path, store.path());
    auto found = by_stem.find(stem + "_mask");
    if (found == by_stem.end()) found = by_stem.find(stem);
    if (found == by_stem.end()) {
      Fail("{0}: it has no mask; {1} holds neither {2}.png nor {2}_mask.png",
           PlaceOf(image, store.path()), store.label_path(), stem);
    }
    masks.push_back(found->second);
  }
  return masks;
}

int32_t SampleOf(const Image& mask, int64_t index) {
  if (!mask.traits.deep) return mask.pixels[index];
  return static_cast<int32_t>(std::lround(mask.deep_pixels[index] * Image::kSixteenBitsToEight));
}

int32_t ClassAt(const Image& mask, int64_t y, int64_t x, std::span<const int32_t> values) {
  const int64_t first = (y * mask.width + x) * mask.channels;
  const int32_t value = SampleOf(mask, first);
  if (mask.channels >= 3 &&
      (SampleOf(mask, first + 1) != value || SampleOf(mask, first + 2) != value))
    Fail("its pixel at x = {}, y = {} has a colour; a mask must be grey, or have a palette", x, y);
  if (const auto found = std::ranges::find(values, value); found != values.end())
    return static_cast<int32_t>(found - values.begin());
  // A larger value may be the ignored label. If it is not, the check of the labels refuses it.
  if (value < std::ssize(values))
    Fail("its pixel at x = {}, y = {} is {}, which mask_value does not list", x, y, value);
  return value;
}

// The source of pixel i, when `from` pixels become `to`, of which the middle `count` are kept.
int64_t NearestSource(int64_t i, int64_t from, int64_t to, int64_t count) {
  return (2 * (CropMargin(to, count) + i) + 1) * from / (2 * to);
}

}  // namespace

std::vector<std::string> FindMasks(const std::vector<ListedImage>& images, const LayerProto& conf) {
  const StoreProto& store = conf.store_conf();
  if (store.has_label_path()) return MasksInFolder(images, store);
  const auto names_mask = [&](const ListedImage& image) {
    return image.line > 0 && IsImageName(image.label) &&
           std::ranges::count(store.class_name(), image.label) == 0;
  };
  if (conf.image_conf().has_numbered() || !names_mask(images[0])) return {};
  std::vector<std::string> masks;
  for (const ListedImage& image : images) {
    if (!names_mask(image))
      Fail("{}: it names no mask, and the first line does", PlaceOf(image, store.path()));
    masks.push_back(std::filesystem::path(store.path()).parent_path() / image.label);
  }
  return masks;
}

double ReadMask(const std::string& path, const ImageFit& fit, std::span<const int32_t> values,
                int32_t* classes) {
  constexpr int64_t kLargestFile = int64_t{1} << 31;
  const std::string bytes = ReadText(path, kLargestFile);
  return At(path, [&] {
    if (ImageFormatOf(bytes) != "PNG") Fail("a mask must be a PNG, which keeps its values exact");
    const Image mask = DecodePngSamples(bytes);
    const auto [height, width] = ScaledSize(fit, mask.down.size, mask.across.size);
    for (int64_t row = 0; row < fit.shape[-2]; ++row) {
      const int64_t y = NearestSource(row, mask.height, height, fit.shape[-2]);
      for (int64_t column = 0; column < fit.shape[-1]; ++column)
        *classes++ =
            ClassAt(mask, y, NearestSource(column, mask.width, width, fit.shape[-1]), values);
    }
    return mask.across.size / mask.down.size;
  });
}

std::string EncodeMask(std::span<const uint16_t> values, int64_t width, bool palette) {
  constexpr size_t kColors = 256;
  // The colours of PASCAL VOC: an index's bits go to red, green and blue in turn, highest first.
  std::array<uint8_t, 3 * kColors> colors{};
  for (size_t i = 0; i < kColors; ++i) {
    for (size_t bit = 0; bit < 8; ++bit) colors[3 * i + bit % 3] |= (i >> bit & 1) << (7 - bit / 3);
  }
  const bool deep = std::ranges::max(values) >= kColors;
  const std::vector<uint8_t> narrow(values.begin(), values.end());
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width;
  image.height = values.size() / width;
  image.format = deep ? PNG_FORMAT_LINEAR_Y : palette ? PNG_FORMAT_RGB_COLORMAP : PNG_FORMAT_GRAY;
  image.colormap_entries = kColors;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  const void* samples = deep ? static_cast<const void*>(values.data()) : narrow.data();
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, samples, 0, colors.data()) == 0)
    Fail("cannot encode the mask: {}", image.message);
  bytes.resize(size);
  return bytes;
}

}  // namespace lamina
