#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

// These need <cstdio>, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/fail.h"
#include "data/image/image.h"

namespace lamina {
namespace {

// libjpeg reports an error by a long jump, so all that must be destroyed lives here.
class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = GiveUp;
    errors_.emit_message = Consider;
    info_.client_data = this;
    progress_.progress_monitor = CountScans;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  Image Decode(std::string_view bytes, int64_t least_side) {
    if (setjmp(failed_) != 0) Fail("the JPEG is damaged or cut short: {}", message_.data());
    jpeg_create_decompress(&info_);
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info_, TRUE);
    RequirePlausible(std::ssize(bytes));
    info_.progress = &progress_;
    FindOrientation();
    ReadPixels(least_side);
    return std::move(image_);
  }

 private:
  [[noreturn]] static void GiveUp(j_common_ptr info) {
    auto* self = static_cast<JpegDecoder*>(info->client_data);
    info->err->format_message(info, self->message_.data());
    std::longjmp(self->failed_, 1);
  }

  // After these warnings libjpeg would make the rest of the image up. The others are harmless.
  static void Consider(j_common_ptr info, int level) {
    constexpr std::array kLosses{JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE,
                                 JWRN_ARITH_BAD_CODE, JWRN_MUST_RESYNC};
    // Cameras pad elsewhere, but bytes that are left over before a restart marker were misread.
    const bool misread = info->err->msg_code == JWRN_EXTRANEOUS_DATA &&
                         info->err->msg_parm.i[1] / 8 == JPEG_RST0 / 8;
    if (level < 0 &&
        (misread || std::count(kLosses.begin(), kLosses.end(), info->err->msg_code) > 0))
      GiveUp(info);
  }

  // Each scan of a progressive file, however short, is a pass over the whole image.
  static void CountScans(j_common_ptr info) {
    constexpr int kMostScans = 500;
    auto* self = static_cast<JpegDecoder*>(info->client_data);
    if (self->info_.input_scan_number <= kMostScans) return;
    std::snprintf(self->message_.data(), self->message_.size(), "it has over %d scans", kMostScans);
    std::longjmp(self->failed_, 1);
  }

  // Huffman coding takes at least a bit for each block of 8x8 pixels.
  void RequirePlausible(int64_t bytes) const {
    constexpr int64_t kMostPixelsInAByte = int64_t{8} * 64;
    Image::RequireSize(info_.image_height, info_.image_width);
    if (info_.arith_code == FALSE &&
        int64_t{info_.image_height} * info_.image_width > bytes * kMostPixelsInAByte) {
      Fail("the JPEG is damaged or cut short: its header says {}x{}, which its size cannot hold",
           info_.image_width, info_.image_height);
    }
  }

  void FindOrientation() {
    constexpr std::string_view kExif("Exif\0\0", 6);
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view content(reinterpret_cast<const char*>(marker->data),
                                     marker->data_length);
      if (!content.starts_with(kExif)) continue;
      image_.orientation = ExifOrientation(content.substr(kExif.size()));
      return;
    }
  }

  void ReadPixels(int64_t least_side) {
    const int64_t side = std::min(info_.image_height, info_.image_width);
    while (least_side > 0 && info_.scale_denom < 8 && side / (2 * info_.scale_denom) >= least_side)
      info_.scale_denom *= 2;
    const bool inks = info_.num_components == 4;
    info_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&info_);
    image_.Allocate(info_.output_height, info_.output_width);
    image_.down.size = static_cast<double>(info_.image_height) / info_.scale_denom;
    image_.across.size = static_cast<double>(info_.image_width) / info_.scale_denom;
    inks_.resize(inks ? 4 * image_.width : 0);
    while (info_.output_scanline < info_.output_height) {
      uint8_t* row = &image_.pixels[3 * image_.width * info_.output_scanline];
      uint8_t* into = inks ? inks_.data() : row;
      jpeg_read_scanlines(&info_, &into, 1);
      // By Adobe's custom, which all writers follow, 255 is no ink.
      for (int64_t i = 0; inks && i < 3 * image_.width; ++i)
        row[i] = inks_[i / 3 * 4 + i % 3] * inks_[i / 3 * 4 + 3] / 255;
    }
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf failed_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  Image image_;
  std::vector<uint8_t> inks_;
};

}  // namespace

Image DecodeJpeg(std::string_view bytes, int64_t least_side) {
  return JpegDecoder().Decode(bytes, least_side);
}

}  // namespace lamina
