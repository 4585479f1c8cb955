#include <fmt/format.h>

#include "interop/huggingface/architecture.h"

namespace lamina::huggingface {
namespace {

void MapConv1D(NetPart& net, const std::string& layer, const std::string& module, int64_t inputs,
               int64_t outputs) {
  net.weights.push_back(
      {layer + ".weight", {outputs, inputs}, {{module + ".weight", {inputs, outputs}}}, true});
  net.Map(layer + ".bias", module + ".bias", {outputs});
}

}  // namespace

Architecture ReadGpt2(Config& config) {
  config.Require("scale_attn_weights", true);
  config.Require("scale_attn_by_inverse_layer_idx", false);
  // The first changes only the rounding in 16 bits. The summary is a head for multiple choice.
  config.Allow({"reorder_and_upcast_attn", "n_ctx", "n_special", "predict_special_tokens",
                "summary_type", "summary_use_proj", "summary_activation", "summary_proj_to_labels",
                "summary_first_dropout"});
  const int64_t width = config.Integer("n_embd", 768);
  const BlockSettings block{.depth = config.Integer("n_layer", 12, 1, kMostBlocks),
                            .width = width,
                            .heads = config.Integer("n_head", 12),
                            .hidden = config.Integer("n_inner", 4 * width),
                            .activation = ReadActivation(config, "activation_function", "gelu_new"),
                            .epsilon = config.Positive("layer_norm_epsilon", 1e-5),
                            .dropout = config.Dropout("resid_pdrop", 0.1),
                            .attention_dropout = config.Dropout("attn_pdrop", 0.1)};
  Architecture model{.kind = Architecture::Kind::kDecoder,
                     .family = "GPT2",
                     .prefix = "transformer.",
                     .width = width,
                     .vocabulary = config.Integer("vocab_size", 50257),
                     .max_length = config.Integer("n_positions", 1024, 2),
                     .classifier = "score",
                     .language_model = "GPT2LMHeadModel",
                     .tied = config.Flag("tie_word_embeddings", true),
                     .spare = {".attn.bias", ".attn.masked_bias"}};  // The causal mask.
  NetPart& net = model.body;
  net.AddEmbedding("transformer.wte", model.vocabulary, width);
  net.AddLayer("positions",
               fmt::format("type: kPositions  positions_conf {{ size: {} }}", model.max_length));
  net.Map("positions.weight", "transformer.wpe.weight", {model.max_length, width});
  net.AddDropout("embed_drop", config.Dropout("embd_pdrop", 0.1));
  net.AddLayer("blocks", fmt::format("block: \"gpt2_block\"  repeat: {}", block.depth),
               block.Arguments());
  for (int64_t i = 0; i < block.depth; ++i) {
    const std::string ours = fmt::format("blocks.{}.", i);
    const std::string theirs = fmt::format("transformer.h.{}.", i);
    net.MapLayerNorm(ours + "norm1", theirs + "ln_1", width);
    MapConv1D(net, ours + "qkv", theirs + "attn.c_attn", width, 3 * width);
    MapConv1D(net, ours + "out", theirs + "attn.c_proj", width, width);
    net.MapLayerNorm(ours + "norm2", theirs + "ln_2", width);
    MapConv1D(net, ours + "up", theirs + "mlp.c_fc", width, block.hidden);
    MapConv1D(net, ours + "down", theirs + "mlp.c_proj", block.hidden, width);
  }
  net.AddLayerNorm("norm", "transformer.ln_f", width, block.epsilon);
  return model;
}

}  // namespace lamina::huggingface
