// The vision transformer: a token for each patch of an image, after one that stands for the class.
#include <fmt/format.h>

#include "interop/huggingface/architecture.h"

namespace lamina::huggingface {
namespace {

void AddPatchTokens(Architecture& model, int64_t patch) {
  const int64_t width = model.width;
  const int64_t patches = (model.image[1] / patch) * (model.image[2] / patch);
  NetPart& net = model.body;
  net.AddLayer(
      "patches",
      fmt::format(
          "type: kConvolution  convolution_conf {{ num_filters: {0}  kernel: {1}  stride: {1} }}",
          width, patch),
      {"param { }  param { wd_scale: 0 }"});
  const std::string projection = "vit.embeddings.patch_embeddings.projection";
  net.Map("patches.weight", projection + ".weight", {width, model.image[0], patch, patch});
  net.Map("patches.bias", projection + ".bias", {width});
  net.AddLayer("flatten",
               fmt::format("type: kReshape  reshape_conf {{ shape: [{}, {}] }}", width, patches));
  net.AddLayer("tokens", "type: kPermute  permute_conf { order: [0, 2, 1] }");
  net.AddLayer("class_token",
               fmt::format("type: kParameter  parameter_conf {{ shape: [1, {}] }}", width));
  net.weights.push_back(
      {"class_token.weight", {1, width}, {{"vit.embeddings.cls_token", {1, 1, width}}}});
  net.AddLayer(
      "join",
      R"(type: kConcate  srclayers: ["class_token", "tokens"]  concate_conf { concate_dim: 1 })");
  net.AddLayer("positions", "type: kPositions");
  net.weights.push_back({"positions.weight",
                         {patches + 1, width},
                         {{"vit.embeddings.position_embeddings", {1, patches + 1, width}}}});
}

}  // namespace

Architecture ReadVit(Config& config) {
  constexpr int64_t kLargestImage = 8192;
  config.Require("qkv_bias", true);
  // Of the heads that a classifier does not have.
  config.Allow({"encoder_stride", "pooler_act", "pooler_output_size"});
  const BlockSettings block{.depth = config.Integer("num_hidden_layers", 12, 1, kMostBlocks),
                            .width = config.Integer("hidden_size", 768),
                            .heads = config.Integer("num_attention_heads", 12),
                            .hidden = config.Integer("intermediate_size", 3072),
                            .activation = ReadActivation(config, "hidden_act", "gelu"),
                            .epsilon = config.Positive("layer_norm_eps", 1e-12),
                            .dropout = config.Dropout("hidden_dropout_prob", 0),
                            .attention_dropout = config.Dropout("attention_probs_dropout_prob", 0)};
  const int64_t width = block.width;
  const int64_t side = config.Integer("image_size", 224, 1, kLargestImage);
  Architecture model{.kind = Architecture::Kind::kImageEncoder,
                     .family = "ViT",
                     .prefix = "vit.",
                     .width = width,
                     .image = {config.Integer("num_channels", 3, 1, 64), side, side},
                     .spare = {"pooler."}};
  AddPatchTokens(model, config.Integer("patch_size", 16, 1, side));
  NetPart& net = model.body;
  net.AddDropout("embed_drop", block.dropout);
  net.AddLayer(
      "blocks",
      fmt::format(R"(block: "gpt2_block"  repeat: {}  arg: "causal = false")", block.depth),
      block.Arguments());
  for (int64_t i = 0; i < block.depth; ++i) {
    const std::string ours = fmt::format("blocks.{}.", i);
    const std::string theirs = fmt::format("vit.encoder.layer.{}.", i);
    const std::string attention = theirs + "attention.attention.";
    net.MapLayerNorm(ours + "norm1", theirs + "layernorm_before", width);
    net.MapLinear(
        ours + "qkv",
        {{attention + "query", width}, {attention + "key", width}, {attention + "value", width}},
        width);
    net.MapLinear(ours + "out", {{theirs + "attention.output.dense", width}}, width);
    net.MapLayerNorm(ours + "norm2", theirs + "layernorm_after", width);
    net.MapLinear(ours + "up", {{theirs + "intermediate.dense", block.hidden}}, width);
    net.MapLinear(ours + "down", {{theirs + "output.dense", width}}, block.hidden);
  }
  net.AddLayerNorm("norm", "vit.layernorm", width, block.epsilon);
  return model;
}

}  // namespace lamina::huggingface
