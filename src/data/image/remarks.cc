#include "data/image/remarks.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

// Whether images with this largest sample are scaled as 8-bit ones would be, or to about 1.
bool IsScaledFor(double largest, const StoreProto& store) {
  const auto is_near = [&](double full) { return largest >= full / 8 && largest <= 8 * full; };
  return is_near(255) || store.has_std_file() ||
         is_near(store.channel_std().empty() ? store.std_value() : store.channel_std(0));
}

}  // namespace

void RemarkOnImages(const std::string& place, std::span<const ListedImage> images,
                    std::span<const ImageTraits> traits, const LayerProto& conf) {
  const int background = conf.image_conf().background();
  // Empty if no image has the trait.
  const auto those = [&](bool ImageTraits::*trait) -> std::string {
    const auto first = std::ranges::find(traits, true, trait);
    if (first == traits.end()) return "";
    return fmt::format("{}: in {}, such as {},", place,
                       Plural(std::ranges::count(traits, true, trait), "image"),
                       images[first - traits.begin()].path);
  };
  if (const std::string some = those(&ImageTraits::transparent); !some.empty()) {
    NoteOnce("{} transparent parts are laid on {}; see image_conf's background", some,
             background == 255 ? "white" : fmt::format("the grey level {}", background));
  }
  if (const std::string some = those(&ImageTraits::blank); !some.empty()) {
    Warn("{} all that is drawn has the background's colour; set image_conf {{ background: {} }}",
         some, background < 128 ? 255 : 0);
  }
  if (const std::string some = those(&ImageTraits::has_more_frames); !some.empty())
    Warn("{} there are several frames or pages, and only the first is read", some);
  if (const std::string some = those(&ImageTraits::deep); !some.empty()) {
    const float largest = std::ranges::max(traits, {}, &ImageTraits::largest).largest;
    NoteOnce("{} samples have over 8 bits, which are all kept; those of 16 are scaled to [0, 255]",
             some);
    if (largest > 0 && !IsScaledFor(largest, conf.store_conf())) {
      Warn(
          "{0} the largest sample is read as {1:.3g}, and not about 255; std_value: {1:.3g} in "
          "store_conf scales it to 1",
          some, largest);
    }
  }
}

}  // namespace lamina
