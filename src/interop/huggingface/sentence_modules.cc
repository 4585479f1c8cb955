// A sentence-transformers model lists its steps in modules.json: the transformer, a pooling of its
// tokens, and perhaps a division by the result's length.
#include <algorithm>

#include "base/fail.h"
#include "interop/huggingface/pretrained.h"

namespace lamina::huggingface {
namespace {

std::string ReadPoolingMethod(Config pooling) {
  struct Mode {
    const char* name;
    const char* flag;  // As older files say it.
    const char* method;
  };
  pooling.Allow({"word_embedding_dimension", "embedding_dimension"});
  pooling.Allow({"include_prompt"});  // No prompt is added.
  pooling.Require("pooling_mode_mean_sqrt_len_tokens", false);
  pooling.Require("pooling_mode_weightedmean_tokens", false);
  const Json& named = pooling.Get("pooling_mode");
  std::vector<std::string> methods;
  for (const auto& [name, flag, method] : {Mode{"mean", "pooling_mode_mean_tokens", "MEAN"},
                                           Mode{"cls", "pooling_mode_cls_token", "FIRST"},
                                           Mode{"max", "pooling_mode_max_tokens", "MAX"},
                                           Mode{"lasttoken", "pooling_mode_lasttoken", "LAST"}}) {
    const bool flagged = pooling.Flag(flag, false);
    if (named.is_null() ? flagged : named == name || named == Json::array({name}))
      methods.emplace_back(method);
  }
  if (methods.size() != 1)
    pooling.Refuse("pooling_mode", "Lamina supports exactly one of mean, cls, max and lasttoken");
  pooling.RefuseUnknown();
  return methods[0];
}

void ReadTextSettings(Settings& settings, Pretrained& model) {
  Config own = settings.Open("sentence_bert_config.json");
  const Json fallback = settings.Open("tokenizer_config.json").Get("model_max_length");
  if (!own.Has("max_seq_length") && fallback.is_number_integer() && fallback > 1 &&
      fallback < model.max_length)
    model.max_length = fallback.get<int64_t>();
  model.max_length = std::min(model.max_length, own.Integer("max_seq_length", model.max_length, 2));
  model.lowers_case = own.Flag("do_lower_case", false);
  own.Require("transformer_task", "feature-extraction");
  own.Require("module_output_name", "token_embeddings");
  own.Allow({"modality_config"});
  own.RefuseUnknown();
  Config whole = settings.Open("config_sentence_transformers.json");
  for (const char* key : {"default_prompt_name", "truncate_dim"}) {
    if (whole.Has(key)) whole.Refuse(key, "Lamina does not support that setting");
  }
}

}  // namespace

void ReadSentenceModules(Settings& settings, Pretrained& model) {
  const std::vector<std::string> order{"Transformer", "Pooling", "Normalize"};
  const Json modules = settings.Parse("modules.json");
  if (!modules.is_null() && !modules.is_array()) Fail("modules.json: it must be a list");
  for (size_t i = 0; i < modules.size(); ++i) {
    Config entry(fmt::format("modules.json: module {}", i), modules[i], {});
    const std::string type = entry.Word("type", "");
    if (i >= order.size() || !type.starts_with("sentence_transformers.") ||
        !type.ends_with('.' + order[i]))
      entry.Refuse("type",
                   "Lamina supports only a Transformer, a Pooling and a Normalize, in that order");
    if (order[i] == "Transformer") {
      entry.Require("path", "");
    } else if (order[i] == "Pooling") {
      const std::string file = entry.Word("path", "") + "/config.json";
      if (!settings.Has(file)) entry.Refuse("path", "there is no config.json in it");
      model.head = {};
      model.embedding = model.architecture.Pooling(ReadPoolingMethod(settings.Open(file)));
      ReadTextSettings(settings, model);
    } else {
      model.embedding.AddLayer(
          "normalize", "type: kFormula",
          {"formula_conf { expression: \"x / max(sqrt(sum(x * x, -1)), 1e-12)\" }"});
    }
  }
}

}  // namespace lamina::huggingface
