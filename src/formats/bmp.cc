#include <algorithm>
#include <cstdlib>
#include <memory>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#include <stb_image.h>

#include "base/fail.h"
#include "data/image/image.h"

namespace lamina {
namespace {

// stb_image reads zeros past the end of its input, so it gets the bytes through calls that notice.
struct BmpInput {
  static int Read(void* self, char* into, int count) {
    BmpInput& input = *static_cast<BmpInput*>(self);
    const size_t got = input.unread.copy(into, count);
    input.unread.remove_prefix(got);
    input.overrun = input.overrun || got == 0;
    return static_cast<int>(got);
  }
  static void Skip(void* self, int count) {
    std::string_view& unread = static_cast<BmpInput*>(self)->unread;
    unread.remove_prefix(std::min<size_t>(count, unread.size()));
  }
  static int AtEnd(void* self) { return static_cast<BmpInput*>(self)->unread.empty() ? 1 : 0; }

  std::string_view unread;
  bool overrun = false;
};

class BmpDecoder : public ImageDecoder {
 public:
  Image Decode(std::string_view bytes) override {
    constexpr stbi_io_callbacks kCalls{BmpInput::Read, BmpInput::Skip, BmpInput::AtEnd};
    constexpr const char* kDamaged = "the BMP is damaged or cut short";
    int width = 0;
    int height = 0;
    int channels = 0;
    BmpInput input{bytes};
    if (stbi_info_from_callbacks(&kCalls, &input, &width, &height, &channels) == 0)
      Fail("the BMP is damaged, or compressed, which Lamina does not read; save it as PNG");
    const int64_t rows = std::abs(int64_t{height});
    Image::RequireSize(rows, width);
    if (rows * width / 8 > std::ssize(bytes)) Fail("{}", kDamaged);
    input = {bytes};
    const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> rgba(
        stbi_load_from_callbacks(&kCalls, &input, &width, &height, &channels, 4), stbi_image_free);
    if (!rgba || input.overrun) Fail("{}", kDamaged);
    Image image;
    image.channels = 4;
    image.Allocate(height, width);
    std::copy_n(rgba.get(), image.pixels.size(), image.pixels.begin());
    return image;
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<BmpDecoder>("BMP"); }

}  // namespace lamina
