#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "interop/huggingface/architecture.h"

namespace lamina::huggingface {
namespace {

struct Rotary {
  double base;
  std::vector<double> frequencies{};  // Empty unless they are scaled.
};

// Linear scaling slows every pair of features by a factor. Llama 3 slows those that made few turns
// in the context that it was first trained on, keeps those that made many, and blends in between.
Rotary ReadRotary(Config& config, int64_t head_width, int64_t max_length) {
  config.Require("partial_rotary_factor", 1);
  config.Require("rope_interleaved", false);
  // Version 5 of `transformers` renamed the section, and moved rope_theta into it.
  Config rope = config.Section(config.Has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  rope.Require("partial_rotary_factor", 1);
  Rotary rotary{rope.Positive("rope_theta", config.Positive("rope_theta", 10000))};
  const std::string type = rope.Word("rope_type", rope.Word("type", "default"));
  if (type == "linear" || type == "llama3") {
    const double factor = rope.Positive("factor", 1);
    const auto context =
        static_cast<double>(rope.Integer("original_max_position_embeddings", max_length));
    const double few = rope.Positive("low_freq_factor", 1);
    const double many = rope.Positive("high_freq_factor", 4);
    if (many <= few) rope.Refuse("high_freq_factor", "must be above low_freq_factor");
    for (int64_t i = 0; i < head_width; i += 2) {
      const double frequency =
          std::pow(rotary.base, -static_cast<double>(i) / static_cast<double>(head_width));
      const double turns = context * frequency / (2 * std::numbers::pi);
      const double kept = type == "linear" ? 0 : std::clamp((turns - few) / (many - few), 0.0, 1.0);
      rotary.frequencies.push_back(frequency * std::lerp(1 / factor, 1.0, kept));
    }
  } else if (type != "default") {
    rope.Refuse(rope.Has("rope_type") ? "rope_type" : "type",
                "Lamina supports only default, linear, llama3");
  }
  rope.RefuseUnknown();
  return rotary;
}

}  // namespace

Architecture ReadLlama(Config& config) {
  constexpr int64_t kMostHeads = 4096;
  config.Require("hidden_act", "silu");
  config.Require("attention_bias", false);
  config.Require("mlp_bias", false);
  config.Allow({"pretraining_tp", "is_llama_config", "max_sequence_length"});
  const int64_t depth = config.Integer("num_hidden_layers", 32, 1, kMostBlocks);
  const int64_t width = config.Integer("hidden_size", 4096);
  const int64_t hidden = config.Integer("intermediate_size", 11008);
  const int64_t heads = config.Integer("num_attention_heads", 32, 1, kMostHeads);
  const int64_t kv_heads = config.Integer("num_key_value_heads", heads, 1, kMostHeads);
  const int64_t head_width = config.Integer("head_dim", width / heads, 2, 4096);
  const double epsilon = config.Positive("rms_norm_eps", 1e-6);
  Architecture model{.kind = Architecture::Kind::kDecoder,
                     .family = "Llama",
                     .prefix = "model.",
                     .width = width,
                     .vocabulary = config.Integer("vocab_size", 32000),
                     .max_length = config.Integer("max_position_embeddings", 2048, 2),
                     .classifier = "score",
                     .language_model = "LlamaForCausalLM",
                     .tied = config.Flag("tie_word_embeddings", false),
                     .spare = {".rotary_emb.inv_freq"}};
  const Rotary rotary = ReadRotary(config, head_width, model.max_length);
  std::vector<std::string> settings{
      fmt::format(
          R"(arg: ["width = {}", "heads = {}", "kv_heads = {}", "head_width = {}", "hidden = {}"])",
          width, heads, kv_heads, head_width, hidden),
      fmt::format(R"(arg: ["rotary_base = {}", "epsilon = {}", "attention_dropout = {}"])",
                  rotary.base, epsilon, config.Dropout("attention_dropout", 0))};
  if (!rotary.frequencies.empty()) {
    settings.push_back(fmt::format("attention_conf {{ rotary_frequency: [{:.10g}] }}",
                                   fmt::join(rotary.frequencies, ", ")));
  }
  NetPart& net = model.body;
  net.AddEmbedding("model.embed_tokens", model.vocabulary, width);
  net.AddLayer("blocks", fmt::format("block: \"llama_block\"  repeat: {}", depth), settings);
  for (int64_t i = 0; i < depth; ++i) {
    constexpr NetPart::Bias kNoBias = NetPart::Bias::kNo;
    const std::string ours = fmt::format("blocks.{}.", i);
    const std::string theirs = fmt::format("model.layers.{}.", i);
    net.Map(ours + "norm1.weight", theirs + "input_layernorm.weight", {width});
    net.MapLinear(ours + "qkv",
                  {{theirs + "self_attn.q_proj", heads * head_width},
                   {theirs + "self_attn.k_proj", kv_heads * head_width},
                   {theirs + "self_attn.v_proj", kv_heads * head_width}},
                  width, kNoBias);
    net.MapLinear(ours + "out", {{theirs + "self_attn.o_proj", width}}, heads * head_width,
                  kNoBias);
    net.Map(ours + "norm2.weight", theirs + "post_attention_layernorm.weight", {width});
    net.MapLinear(ours + "gate", {{theirs + "mlp.gate_proj", hidden}}, width, kNoBias);
    net.MapLinear(ours + "up", {{theirs + "mlp.up_proj", hidden}}, width, kNoBias);
    net.MapLinear(ours + "down", {{theirs + "mlp.down_proj", width}}, hidden, kNoBias);
  }
  net.AddLayer(
      "norm",
      fmt::format("type: kRMSNorm  layernorm_conf {{ epsilon: {} }}  param {{ wd_scale: 0 }}",
                  epsilon));
  net.Map("norm.weight", "model.norm.weight", {width});
  return model;
}

}  // namespace lamina::huggingface
