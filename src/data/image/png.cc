#include <png.h>

#include <cstring>
#include <optional>
#include <string>

#include "base/fail.h"
#include "data/image/image.h"

namespace lamina {
namespace {

// libpng reports an error by a long jump, so all that must be destroyed lives here. Its simple API
// is of no use: that takes 16-bit files to be linear, and brightens them.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, GiveUp,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  // Without rules, the samples stay as the file has them.
  Image Decode(std::optional<int> rules) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) Fail("the PNG is damaged or cut short: {}", message_);
    png_set_read_fn(png_, this, Supply);
    png_read_info(png_, info_);
    ReadPixels(rules);
    png_read_end(png_, info_);
    png_bytep exif = nullptr;
    png_uint_32 size = 0;
    if (png_get_eXIf_1(png_, info_, &size, &exif) != 0)
      image_.orientation = ExifOrientation({reinterpret_cast<const char*>(exif), size});
    return std::move(image_);
  }

 private:
  [[noreturn]] static void GiveUp(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void Supply(png_structp png, png_bytep into, size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file ends early");
    std::memcpy(into, unread.data(), count);
    unread.remove_prefix(count);
  }

  void ReadPixels(std::optional<int> rules) {
    constexpr size_t kBestDeflateRatio = 1032;
    const size_t height = png_get_image_height(png_, info_);
    if (height * png_get_rowbytes(png_, info_) / kBestDeflateRatio > unread_.size()) {
      Fail("the PNG is damaged or cut short: its header says {}x{}, which its size cannot hold",
           png_get_image_width(png_, info_), height);
    }
    rules ? png_set_expand(png_) : png_set_packing(png_);
    if (rules == kReleasedImageRules) {
      png_set_scale_16(png_);
      png_set_strip_alpha(png_);
    }
    if (rules) png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    Image::RequireSize(png_get_image_height(png_, info_), png_get_image_width(png_, info_));
    png_read_update_info(png_, info_);
    image_.channels = png_get_channels(png_, info_);
    image_.traits.deep = png_get_bit_depth(png_, info_) == 16;
    image_.Allocate(png_get_image_height(png_, info_), png_get_image_width(png_, info_));
    pairs_.resize(2 * image_.deep_pixels.size());
    uint8_t* bytes = image_.traits.deep ? pairs_.data() : image_.pixels.data();
    for (int64_t row = 0; row < passes * image_.height; ++row)
      png_read_row(png_, bytes + png_get_rowbytes(png_, info_) * (row % image_.height), nullptr);
    for (size_t i = 0; i < image_.deep_pixels.size(); ++i)
      image_.deep_pixels[i] = (pairs_[2 * i] << 8 | pairs_[2 * i + 1]) / Image::kSixteenBitsToEight;
  }

  std::string_view unread_;
  std::string message_;
  Image image_;
  std::vector<uint8_t> pairs_;  // Samples of 16 bits, with the high byte first.
  png_structp png_;
  png_infop info_;
};

}  // namespace

Image DecodePng(std::string_view bytes, int rules) { return PngDecoder(bytes).Decode(rules); }

Image DecodePngSamples(std::string_view bytes) { return PngDecoder(bytes).Decode(std::nullopt); }

}  // namespace lamina
