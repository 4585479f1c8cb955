// Grey and RGB samples are read as they are stored. libtiff converts the other kinds, such as
// palettes, CMYK and YCbCr, to 8-bit RGBA.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

#include "base/fail.h"
#include "data/image/image.h"

namespace lamina {
namespace {

// A TIFF that is open in memory.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes) {
    constexpr tmsize_t kLargestAllocation = 1 << 30;
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kLargestAllocation);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), KeepError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(TIFFClientOpenExt(
        "", "rm", this, Read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, Seek,
        [](thandle_t) { return 0; }, Size, nullptr, nullptr, options.get()));
    Require(tiff_ != nullptr);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;
  ~TiffFile() = default;

  TIFF* get() const { return tiff_.get(); }

  template <class T>
  T Field(uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  void Require(bool sound) const {
    if (!sound) Fail("the TIFF is damaged or cut short: {}", error_.data());
  }

 private:
  static TiffFile& Of(void* self) { return *static_cast<TiffFile*>(self); }

  static tmsize_t Read(thandle_t self, void* into, tmsize_t count) {
    TiffFile& file = Of(self);
    if (file.at_ > file.bytes_.size()) return 0;
    const size_t got = file.bytes_.copy(static_cast<char*>(into), count, file.at_);
    file.at_ += got;
    return static_cast<tmsize_t>(got);
  }
  static toff_t Size(thandle_t self) { return Of(self).bytes_.size(); }
  static toff_t Seek(thandle_t self, toff_t offset, int from) {
    toff_t& at = Of(self).at_;
    return at = offset + (from == SEEK_CUR ? at : from == SEEK_END ? Size(self) : 0);
  }
  static int KeepError(TIFF*, void* self, const char*, const char* format, va_list arguments) {
    std::vsnprintf(Of(self).error_.data(), Of(self).error_.size(), format, arguments);
    return 1;
  }

  std::string_view bytes_;
  toff_t at_ = 0;
  std::array<char, 256> error_{};
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

using SampleReader = float (*)(const uint8_t*);

template <class T>
float ReadTiffSample(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return static_cast<float>(value) / (sizeof value == 2 ? Image::kSixteenBitsToEight : 1);
}

// Null if the samples are of no C++ type.
SampleReader SampleReaderFor(int format, int bits) {
  if (format == SAMPLEFORMAT_IEEEFP)
    return bits == 32 ? ReadTiffSample<float> : bits == 64 ? ReadTiffSample<double> : nullptr;
  if (format == SAMPLEFORMAT_INT)
    return bits == 16 ? ReadTiffSample<int16_t> : bits == 32 ? ReadTiffSample<int32_t> : nullptr;
  if (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) return nullptr;
  if (bits == 8) return ReadTiffSample<uint8_t>;
  return bits == 16 ? ReadTiffSample<uint16_t> : bits == 32 ? ReadTiffSample<uint32_t> : nullptr;
}

class TiffImage {
 public:
  explicit TiffImage(std::string_view bytes)
      : file_(bytes),
        file_bytes_(std::ssize(bytes)),
        height_(file_.Field<uint32_t>(TIFFTAG_IMAGELENGTH)),
        width_(file_.Field<uint32_t>(TIFFTAG_IMAGEWIDTH)),
        samples_(file_.Field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        bits_(file_.Field<uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        format_(file_.Field<uint16_t>(TIFFTAG_SAMPLEFORMAT)),
        photometric_(file_.Field<uint16_t>(TIFFTAG_PHOTOMETRIC)),
        read_(SampleReaderFor(format_, bits_)) {}

  Image Decode() && {
    Image::RequireSize(height_, width_, file_bytes_);
    image_.orientation = std::clamp<int>(file_.Field<uint16_t>(TIFFTAG_ORIENTATION), 1, 8);
    image_.traits.has_more_frames = TIFFLastDirectory(file_.get()) == 0;
    const bool plain = photometric_ == PHOTOMETRIC_RGB || photometric_ == PHOTOMETRIC_MINISBLACK ||
                       (photometric_ == PHOTOMETRIC_MINISWHITE && bits_ <= 16);
    if (plain && read_ != nullptr) {
      ReadStored();
    } else {
      ReadConverted();
    }
    return std::move(image_);
  }

 private:
  void ReadConverted() {
    std::array<char, 1024> why{};
    TIFFRGBAImage converter{};
    if (format_ == SAMPLEFORMAT_INT ||
        TIFFRGBAImageBegin(&converter, file_.get(), 1, why.data()) == 0) {
      Fail("Lamina does not read this kind of TIFF; save it as PNG ({})",
           why[0] != 0 ? why.data() : "its samples are signed");
    }
    const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> closer(&converter,
                                                                             TIFFRGBAImageEnd);
    converter.req_orientation = converter.orientation;  // It can flip, but not transpose.
    std::vector<uint32_t> rgba(height_ * width_);
    file_.Require(TIFFRGBAImageGet(&converter, rgba.data(), width_, height_) != 0);
    image_.channels = 4;
    image_.premultiplied = true;
    image_.Allocate(height_, width_);
    std::memcpy(image_.pixels.data(), rgba.data(), image_.pixels.size());
  }

  // Programs for maps write three bands as grey with two extra samples.
  void FindChannels() {
    uint16_t extras = 0;
    uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(file_.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    const int last = extras > 0 ? kinds[extras - 1] : EXTRASAMPLE_UNSPECIFIED;
    image_.premultiplied = last == EXTRASAMPLE_ASSOCALPHA;
    const bool alpha = image_.premultiplied || last == EXTRASAMPLE_UNASSALPHA;
    const bool padded = photometric_ == PHOTOMETRIC_RGB && samples_ == 4;
    colours_ = samples_ - (alpha || padded ? 1 : 0);
    if (colours_ != 1 && colours_ != 3) {
      Fail(
          "the TIFF has {} channels, and an image has 1 or 3; save such images as one array, for "
          "a kArrayInput",
          colours_);
    }
    image_.channels = alpha ? 4 : 3;
  }

  // A strip is a tile that is as wide as the image.
  void ReadStored() {
    TIFF* tiff = file_.get();
    FindChannels();
    image_.traits.deep = bits_ > 8;
    image_.Allocate(height_, width_);
    const bool tiled = TIFFIsTiled(tiff) != 0;
    const int64_t columns = tiled ? file_.Field<uint32_t>(TIFFTAG_TILEWIDTH) : width_;
    const int64_t rows =
        tiled ? file_.Field<uint32_t>(TIFFTAG_TILELENGTH)
              : std::min<int64_t>(file_.Field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height_);
    Image::RequireSize(rows, columns, file_bytes_);
    const bool planar = file_.Field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int together = planar ? 1 : samples_;
    const int64_t row_bytes = columns * together * bits_ / 8;
    std::vector<uint8_t> tile(rows * row_bytes);
    uint32_t number = 0;
    for (int first = 0; first < samples_; first += together) {
      for (int64_t top = 0; top < height_; top += rows) {
        const int64_t used = std::min(rows, height_ - top);
        for (int64_t left = 0; left < width_; left += columns) {
          const auto read = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
          file_.Require(read(tiff, number++, tile.data(), std::ssize(tile)) >= used * row_bytes);
          for (int64_t y = 0; y < used; ++y) {
            StoreRun(&tile[y * row_bytes], (top + y) * width_ + left,
                     std::min(columns, width_ - left), first, together);
          }
        }
      }
    }
  }

  // `count` pixels from `pixel` on, each of which has `together` samples from number `first` on.
  void StoreRun(const uint8_t* from, int64_t pixel, int64_t count, int first, int together) {
    for (int64_t at = pixel * image_.channels; count-- > 0; at += image_.channels) {
      for (int sample = first; sample < first + together; ++sample, from += bits_ / 8) {
        const float value = read_(from);
        if (sample >= colours_) {
          if (image_.channels == 4)
            Store(at + 3, format_ == SAMPLEFORMAT_IEEEFP ? 255 * value : value);
          continue;
        }
        for (int c = sample; c < (colours_ == 1 ? 3 : sample + 1); ++c)
          Store(at + c, photometric_ == PHOTOMETRIC_MINISWHITE ? 255 - value : value);
      }
    }
  }

  void Store(int64_t at, float value) {
    if (!std::isfinite(value)) Fail("a pixel holds {}, and must be a finite number", value);
    if (image_.traits.deep) {
      image_.deep_pixels[at] = value;
    } else {
      image_.pixels[at] = static_cast<uint8_t>(value);
    }
  }

  TiffFile file_;
  int64_t file_bytes_, height_, width_;
  int samples_, bits_, format_, photometric_;
  SampleReader read_;
  int colours_ = 0;
  Image image_;
};

class TiffDecoder : public ImageDecoder {
 public:
  Image Decode(std::string_view bytes) override { return TiffImage(bytes).Decode(); }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<TiffDecoder>("TIFF"); }

}  // namespace lamina
