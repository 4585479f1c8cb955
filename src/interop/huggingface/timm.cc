// timm's ResNets. Their config.json only names an architecture, whose sizes the library knows.
#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <map>

#include "interop/huggingface/pretrained.h"

namespace lamina::huggingface {
namespace {

struct ResNetSizes {
  std::array<int, 4> depths;
  int64_t middle = 0;  // The channels inside the first stage's bottlenecks, or 0 for basic blocks.
  int64_t groups = 1;
};

const ResNetSizes& SizesOf(Config& config) {
  static const std::map<std::string, ResNetSizes> kKnown{
      {"resnet18", {{2, 2, 2, 2}}},
      {"resnet34", {{3, 4, 6, 3}}},
      {"resnet26", {{2, 2, 2, 2}, 64}},
      {"resnet50", {{3, 4, 6, 3}, 64}},
      {"resnet101", {{3, 4, 23, 3}, 64}},
      {"resnet152", {{3, 8, 36, 3}, 64}},
      {"wide_resnet50_2", {{3, 4, 6, 3}, 128}},
      {"wide_resnet101_2", {{3, 4, 23, 3}, 128}},
      {"resnext50_32x4d", {{3, 4, 6, 3}, 128, 32}},
      {"resnext101_32x4d", {{3, 4, 23, 3}, 128, 32}},
      {"resnext101_32x8d", {{3, 4, 23, 3}, 256, 32}},
      {"resnext101_64x4d", {{3, 4, 23, 3}, 256, 64}}};
  const auto found = kKnown.find(config.Word("architecture", ""));
  if (found != kKnown.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [name, sizes] : kKnown) names.push_back(name);
  config.Refuse(
      "architecture",
      fmt::format("of timm's nets Lamina reads only {}. Export another to ONNX, and import that",
                  fmt::join(names, ", ")));
}

// The block library's layers have timm's names.
void MapConvolution(NetPart& net, const std::string& convolution, const std::string& norm,
                    const Shape& filters) {
  net.Map(convolution + ".weight", convolution + ".weight", filters);
  for (const char* param : {".weight", ".bias", ".running_mean", ".running_var"})
    net.Map(norm + param, norm + param, {filters[0]});
}

// Returns the channels of its output.
int64_t AddStage(NetPart& net, const ResNetSizes& sizes, int stage, int64_t channels) {
  const bool basic = sizes.middle == 0;
  const int64_t middle = (basic ? 64 : sizes.middle) << stage, out = (basic ? 64 : 256) << stage;
  const std::string name = fmt::format("layer{}", stage + 1);
  net.AddLayer(
      name, fmt::format(R"(block: "resnet_{}_stage")", basic ? "basic" : "bottleneck"),
      {fmt::format(
          R"(arg: ["width = {}", "depth = {}", "stride = {}"{}])", middle, sizes.depths[stage],
          stage == 0 ? 1 : 2,
          basic ? "" : fmt::format(R"(, "out_width = {}", "groups = {}")", out, sizes.groups))});
  for (int i = 0; i < sizes.depths[stage]; ++i, channels = out) {
    const std::string block = fmt::format("{}.{}.", name, i);
    MapConvolution(net, block + "conv1", block + "bn1",
                   {middle, channels, basic ? 3 : 1, basic ? 3 : 1});
    MapConvolution(net, block + "conv2", block + "bn2", {middle, middle / sizes.groups, 3, 3});
    if (!basic) MapConvolution(net, block + "conv3", block + "bn3", {out, middle, 1, 1});
    if (channels != out)
      MapConvolution(net, block + "downsample.0", block + "downsample.1", {out, channels, 1, 1});
  }
  return out;
}

Shape InputSize(Config& config) {
  constexpr int64_t kLargestImage = 8192;
  const Json size = config.Has("input_size") ? config.Get("input_size") : Json{3, 224, 224};
  const auto suits = [&](const Json& side) {
    return side.is_number_integer() && side >= 1 && side <= kLargestImage;
  };
  if (!size.is_array() || size.size() != 3 || !std::all_of(size.begin(), size.end(), suits))
    config.Refuse("input_size", "must be the channels, the height and the width");
  return Shape(size.get<std::vector<int64_t>>());
}

ImageSettings ReadTransform(Config& config, const Shape& image) {
  config.Require("crop_mode", "center");
  ImageSettings own{ForEachChannel(config, "mean", image[0]),
                    ForEachChannel(config, "std", image[0])};
  for (double& mean : own.mean) mean *= 255;
  for (double& deviation : own.std) deviation *= 255;
  const double kept = std::clamp(config.Positive("crop_pct", 0.875), 0.1, 1.0);
  own.resize = static_cast<int64_t>(static_cast<double>(std::max(image[1], image[2])) / kept);
  return own;
}

}  // namespace

bool IsTimmModel(Config& config) { return config.Has("architecture"); }

Pretrained DescribeTimmModel(Config& config) {
  const ResNetSizes& sizes = SizesOf(config);
  config.Require("global_pool", "avg");
  config.Require("model_args", Json::object());
  config.Allow({"num_features", "label_descriptions"});
  // Its other entries say where the weights came from, and how they were scored.
  Config transform = config.Section("pretrained_cfg");
  Pretrained model{{.kind = Architecture::Kind::kImageEncoder,
                    .family = "ResNet",
                    .image = InputSize(transform),
                    .classifier = "fc",
                    .spare = {".num_batches_tracked"},
                    .is_convolutional = true}};
  Architecture& architecture = model.architecture;
  NetPart& net = architecture.body;
  net.AddLayer(
      "conv1", "type: kConvolution",
      {"convolution_conf { num_filters: 64  kernel: 7  stride: 2  pad: 3  bias_term: false }"});
  net.AddLayer("bn1", "type: kBatchNorm");
  net.AddLayer("relu", "type: kReLU");
  net.AddLayer("maxpool", "type: kPooling  pooling_conf { kernel: 3  stride: 2  pad: 1 }");
  architecture.width = 64;
  MapConvolution(net, "conv1", "bn1", {64, architecture.image[0], 7, 7});
  for (int stage = 0; stage < 4; ++stage)
    architecture.width = AddStage(net, sizes, stage, architecture.width);

  model.embedding = architecture.Pooling("MEAN");
  model.images = ReadTransform(transform, architecture.image);
  const int64_t classes = config.Integer("num_classes", 1000, 0);
  if (classes > 0) model.head = {Head::Kind::kClassifier, classes};
  const Json& names = config.Get("label_names");
  if (names.is_array() && std::ssize(names) == classes &&
      std::all_of(names.begin(), names.end(), std::mem_fn(&Json::is_string)))
    names.get_to(model.head.class_names);
  config.RefuseUnknown();
  return model;
}

}  // namespace lamina::huggingface
