#include "interop/huggingface/architecture.h"

#include <fmt/ranges.h>

#include <map>

namespace lamina::huggingface {
namespace {

// What the configs of all families may hold, and `transformers` does not use to compute logits.
void AllowCommonSettings(Config& config) {
  // How it was made and saved.
  config.Allow({"transformers_version", "dtype", "torch_dtype", "initializer_range", "label2id",
                "finetuning_task", "task_specific_params", "tokenizer_class", "processor_class",
                "transformers.js_config", "sentence_transformers", "unsloth_version",
                "unsloth_fixed", "sbert_ce_default_activation_function", "license"});
  // How the library runs it.
  config.Allow({"use_cache", "gradient_checkpointing", "return_dict", "output_attentions",
                "output_hidden_states", "output_past", "output_scores", "torchscript",
                "use_bfloat16", "tf_legacy_loss", "chunk_size_feed_forward", "attn_implementation",
                "tie_word_embeddings", "tie_encoder_decoder"});
  // Special tokens, and the defaults of its generate().
  config.Allow({"bos_token_id",
                "eos_token_id",
                "eos_token_ids",
                "pad_token_id",
                "sep_token_id",
                "max_length",
                "min_length",
                "do_sample",
                "early_stopping",
                "num_beams",
                "num_beam_groups",
                "diversity_penalty",
                "temperature",
                "top_k",
                "top_p",
                "typical_p",
                "repetition_penalty",
                "length_penalty",
                "no_repeat_ngram_size",
                "encoder_no_repeat_ngram_size",
                "num_return_sequences",
                "return_dict_in_generate",
                "remove_invalid_values"});
  config.Require("is_encoder_decoder", false);
  config.Require("add_cross_attention", false);
  config.Require("pruned_heads", Json::object());
  if (config.Has("quantization_config"))
    config.Refuse("quantization_config", "Lamina does not read quantised weights");
  if (config.Has("auto_map"))
    config.Refuse("auto_map", "Lamina cannot run a model's own Python code");
}

template <class Value>
const Value& LookUp(Config& config, const std::string& key, const std::string& usual,
                    const std::map<std::string, Value>& known) {
  const auto found = known.find(config.Word(key, usual));
  if (found != known.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [name, value] : known) names.push_back(name);
  config.Refuse(key, fmt::format("Lamina supports only {}", fmt::join(names, ", ")));
}

}  // namespace

Architecture ReadArchitecture(Config& config) {
  static const std::map<std::string, Architecture (*)(Config&)> kFamilies{
      {"bert", ReadBert}, {"distilbert", ReadDistilBert}, {"roberta", ReadRoberta},
      {"gpt2", ReadGpt2}, {"llama", ReadLlama},           {"vit", ReadVit}};
  const auto read = LookUp(config, "model_type", "", kFamilies);
  AllowCommonSettings(config);
  Architecture model = read(config);
  model.kind == Architecture::Kind::kDecoder ? config.Allow({"is_decoder"})
                                             : config.Require("is_decoder", false);
  return model;
}

std::string ReadActivation(Config& config, const std::string& key, const std::string& usual) {
  static const std::map<std::string, std::string> kTypes{{"gelu", "kGELU"},
                                                         {"gelu_python", "kGELU"},
                                                         {"gelu_new", "kGELUTanh"},
                                                         {"gelu_fast", "kGELUTanh"},
                                                         {"gelu_pytorch_tanh", "kGELUTanh"},
                                                         {"relu", "kReLU"},
                                                         {"silu", "kSiLU"},
                                                         {"swish", "kSiLU"}};
  return LookUp(config, key, usual, kTypes);
}

std::vector<std::string> BlockSettings::Arguments() const {
  return {fmt::format(R"(arg: ["width = {}", "heads = {}", "hidden = {}", "activation = {}"])",
                      width, heads, hidden, activation),
          fmt::format(R"(arg: ["epsilon = {}", "dropout = {}", "attention_dropout = {}"])", epsilon,
                      dropout, attention_dropout)};
}

std::string Architecture::ClassifierClass() const {
  return family +
         (kind == Kind::kImageEncoder ? "ForImageClassification" : "ForSequenceClassification");
}

// An encoder's body has the lengths already, and ends in its blocks. The others end in a norm.
NetPart Architecture::Pooling(std::string_view method) const {
  NetPart net;
  if (is_convolutional) {
    net.AddLayer("average", "type: kPooling  pooling_conf { pool: AVG  global: true }");
    net.AddLayer("pool", "type: kReshape  reshape_conf { shape: -1 }");
    return net;
  }
  std::string sources;
  if (kind == Kind::kDecoder) net.AddLayer("lengths", "type: kLengths  srclayers: \"data\"");
  if (kind != Kind::kImageEncoder)
    sources = fmt::format(R"(  srclayers: ["{}", "lengths"])",
                          kind == Kind::kDecoder ? "norm" : "blocks");
  net.AddLayer("pool", fmt::format("type: kTimePooling{}  timepooling_conf {{ method: {} }}",
                                   sources, method));
  return net;
}

NetPart Architecture::Classifier(int64_t outputs) const {
  NetPart net = Pooling(kind == Kind::kDecoder ? "LAST" : "FIRST");
  net += pooler;
  net.AddLinear("logits", {classifier, outputs}, width,
                kind == Kind::kDecoder ? NetPart::Bias::kNo : NetPart::Bias::kYes);
  return net;
}

NetPart Architecture::NextToken() const {
  NetPart net;
  if (tied) {
    net.AddLayer("logits", "type: kInnerProduct  params_of: \"embed\"",
                 {fmt::format("innerproduct_conf {{ num_output: {}  axis: -1  bias_term: false }}",
                              vocabulary)});
  } else {
    net.AddLinear("logits", {"lm_head", vocabulary}, width, NetPart::Bias::kNo);
  }
  return net;
}

}  // namespace lamina::huggingface
