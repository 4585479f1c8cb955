// preprocessor_config.json: how an image is scaled, and its values normalised.
#include "base/fail.h"
#include "interop/huggingface/pretrained.h"

namespace lamina::huggingface {

std::vector<double> ForEachChannel(Config& config, const std::string& key, int64_t channels) {
  const Json given = config.Has(key) ? config.Get(key) : Json(0.5);
  std::vector<double> values;
  for (const Json& value : given) {  // A lone number is its own one element.
    if (value.is_number()) values.push_back(value.get<double>());
  }
  if (given.is_number()) values.resize(channels, given.get<double>());
  if (std::ssize(values) != channels)
    config.Refuse(key, fmt::format("must have a number for each of the {} channels", channels));
  return values;
}

ImageSettings ReadImageSettings(Settings& settings, const Shape& image) {
  constexpr const char* kFile = "preprocessor_config.json";
  constexpr int kBilinear = 2;
  if (!settings.Has(kFile)) return {};
  Config config = settings.Open(kFile);
  for (const char* key : {"image_processor_type", "feature_extractor_type"}) {
    if (!config.Word(key, "ViT").starts_with("ViT"))
      config.Refuse(key, "Lamina supports only ViT's own");
  }
  config.Allow(
      {"processor_class", "do_resize", "do_convert_rgb", "default_to_square", "data_format"});
  config.Require("resample", kBilinear);
  config.Require("do_center_crop", false);
  if (config.Get("size") != image[1])
    config.Require("size", {{"height", image[1]}, {"width", image[2]}});
  const double factor = config.Positive("rescale_factor", 1.0 / 255);
  ImageSettings own{ForEachChannel(config, "image_mean", image[0]),
                    ForEachChannel(config, "image_std", image[0])};
  if (!config.Flag("do_normalize", true))
    own = {std::vector(image[0], 0.0), std::vector(image[0], 1.0)};
  if (config.Flag("do_rescale", true)) {
    for (double& mean : own.mean) mean /= factor;
    for (double& deviation : own.std) deviation /= factor;
  }
  config.RefuseUnknown();
  return own;
}

}  // namespace lamina::huggingface
