#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "data/image/image.h"

namespace lamina {
namespace {

// libwebp's decoder of animations also reads still images.
class WebpDecoder : public ImageDecoder {
 public:
  Image Decode(std::string_view bytes) override {
    const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
    int width = 0;
    int height = 0;
    Require(WebPGetInfo(data.bytes, data.size, &width, &height) != 0);
    Image::RequireSize(height, width, std::ssize(bytes));
    const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
        WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
    WebPAnimInfo info{};
    uint8_t* rgba = nullptr;
    int time = 0;
    Require(decoder && WebPAnimDecoderGetInfo(decoder.get(), &info) != 0 &&
            WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) != 0);
    Image image;
    image.channels = 4;
    image.traits.has_more_frames = info.frame_count > 1;
    image.Allocate(info.canvas_height, info.canvas_width);
    std::copy_n(rgba, image.pixels.size(), image.pixels.begin());
    image.orientation = OrientationIn(WebPAnimDecoderGetDemuxer(decoder.get()));
    return image;
  }

 private:
  static void Require(bool sound) {
    if (!sound) Fail("the WebP is damaged or cut short");
  }

  // Some writers keep the prefix that the block has in a JPEG.
  static int OrientationIn(const WebPDemuxer* demuxer) {
    constexpr std::string_view kPrefix("Exif\0\0", 6);
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(demuxer, "EXIF", 1, &found) == 0) return 1;
    std::string_view exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    if (exif.starts_with(kPrefix)) exif.remove_prefix(kPrefix.size());
    return ExifOrientation(exif);
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<WebpDecoder>("WebP"); }

}  // namespace lamina
