#include "interop/huggingface/export.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "base/file.h"
#include "interop/huggingface/job_text.h"
#include "interop/huggingface/weights.h"
#include "job/validate.h"
#include "model/merge_lora.h"
#include "model/prediction.h"

namespace lamina::huggingface {

namespace fs = std::filesystem;

namespace {

constexpr const char* kExportedKey = "lamina.exported";

const LayerProto* LayerNamed(const NetSpec& net, const std::string& name) {
  const auto found = std::ranges::find(net.layers, name, &LayerSpec::name);
  return found == net.layers.end() ? nullptr : &found->conf;
}

Head HeadOf(const NetSpec& net) {
  const LayerProto* logits = LayerNamed(net, "logits");
  if (logits == nullptr) return {};
  if (LayerNamed(net, "pool") == nullptr) return {Head::Kind::kNextToken};
  Head head{Head::Kind::kClassifier, logits->innerproduct_conf().num_output(), kMSELoss};
  const auto loss = std::ranges::find(net.layers, Role::kLoss, &LayerSpec::role);
  if (loss != net.layers.end()) {
    const auto scores =
        dynamic_cast<LossLayer&>(*Registry::Global().Create<Layer>(loss->type)).scores();
    if (scores != LossLayer::Scores::kValues)
      head.loss = scores == LossLayer::Scores::kLogits ? kSoftmaxLoss : kSigmoidLoss;
  }
  const auto& names = net.Inputs()[0]->conf.store_conf().class_name();
  for (int i = 0; i < head.outputs; ++i)
    head.class_names.push_back(i < names.size() ? names[i] : fmt::format("LABEL_{}", i));
  return head;
}

// The layers that predict, each with its sources, and without what matters only in training.
std::vector<LayerProto> ComputationOf(const Job& job, const std::string& result) {
  const NetSpec net = PredictionOf(job, result).net;
  std::vector<std::string> names;  // A layer that passes its source on goes by that one's name.
  std::vector<LayerProto> layers;
  for (const LayerSpec& spec : net.layers) {
    const bool passes = spec.conf.type() == kDropout || spec.conf.type() == kSplit;
    names.push_back(passes                      ? names[spec.sources[0].layer]
                    : spec.role == Role::kInput ? "data"
                                                : spec.name());
    if (passes || spec.role == Role::kInput) continue;
    LayerProto& layer = layers.emplace_back(spec.conf);
    layer.clear_srclayers();
    for (const Link& source : spec.sources) layer.add_srclayers(names[source.layer]);
    layer.clear_param();
    layer.clear_frozen();
    layer.clear_recompute();
    layer.mutable_attention_conf()->clear_dropout_ratio();
  }
  return layers;
}

void RequireImportedNet(const Job& job, const Pretrained& model, const Head& head) {
  const std::string result = head.kind == Head::Kind::kEmbedding ? "" : "logits";
  const Job imported = Validated(PredictingJob(model, {"imported", head, model.max_length, false}));
  const std::vector<LayerProto> expected = ComputationOf(imported, result);
  const std::vector<LayerProto> actual = ComputationOf(job, result);
  const auto [ours, theirs] =
      std::ranges::mismatch(actual, expected, [](const auto& a, const auto& b) {
        return google::protobuf::util::MessageDifferencer::Equivalent(a, b);
      });
  if (ours == actual.end() && theirs == expected.end()) return;
  Fail(
      "at the layer \"{}\", its net differs from that of a {}, so `transformers` would compute "
      "something else",
      (ours != actual.end() ? *ours : *theirs).name(), model.ClassOf(head));
}

Json ConfigOf(Settings& settings, const Pretrained& model, const Head& head) {
  Json config = settings.Parse("config.json");
  if (model.architecture.is_convolutional) {
    config["num_classes"] = head.outputs;
    config["label_names"] = head.class_names;
    config.erase("label_descriptions");
    return config;
  }
  config["architectures"] = {model.ClassOf(head)};
  config[config.contains("dtype") ? "dtype" : "torch_dtype"] = "float32";
  config.erase("problem_type");
  if (head.kind != Head::Kind::kClassifier) return config;
  // Without it, `transformers` cannot find the last token of a decoder's rows in a batch.
  if (config["pad_token_id"].is_null() && config.value("eos_token_id", Json()).is_number())
    config["pad_token_id"] = config["eos_token_id"];
  config["problem_type"] = head.loss == kSoftmaxLoss   ? "single_label_classification"
                           : head.loss == kSigmoidLoss ? "multi_label_classification"
                                                       : "regression";
  for (int i = 0; const std::string& name : head.class_names) {
    config["id2label"][std::to_string(i)] = name;
    config["label2id"][name] = i++;
  }
  return config;
}

// A sentence-transformers model that has become a classifier is one no longer.
std::map<std::string, std::string> FilesOf(Settings& settings, const Pretrained& model,
                                           const Head& head) {
  std::map<std::string, std::string> files = settings.files();
  std::erase_if(files, [&](const auto& file) {
    const std::string& name = file.first;
    if (name == "generation_config.json") return head.kind != Head::Kind::kNextToken;
    const bool of_sentences = name == "modules.json" || name.ends_with("/config.json") ||
                              name.find("sentence") != std::string::npos;
    return of_sentences && head.kind != Head::Kind::kEmbedding;
  });
  files["config.json"] = ConfigOf(settings, model, head).dump(2) + '\n';
  return files;
}

// Only an earlier export may be replaced, since the folder may hold the only copy of a model.
void RequireNoOtherModel(const fs::path& folder, const std::map<std::string, std::string>& files) {
  std::error_code missing;
  const fs::path weights = folder / kImportedModel;
  std::map<std::string, std::string> metadata;
  if (fs::exists(weights, missing)) metadata = OpenSafetensors(weights).metadata;
  if (metadata.contains("lamina.format"))
    Fail("the export would overwrite the Lamina model {}", weights.string());
  const bool exported = metadata.contains(kExportedKey);
  // Hugging Face loaders would read a stale module list or shard index as part of this model.
  for (const std::string name :
       {kImportedModel, "config.json", "modules.json", "model.safetensors.index.json"}) {
    const bool replaces = exported && (name == kImportedModel || files.contains(name));
    if (fs::exists(folder / name, missing) && !replaces)
      Fail("{} belongs to another model; choose another folder", (folder / name).string());
  }
}

}  // namespace

int64_t Export(ModelFile model, const fs::path& folder) {
  model.job = Validated(model.job);
  if (!model.job.proto().has_huggingface_json())
    Fail("it does not come from `lamina import`, so no Hugging Face architecture is known for it");
  MergeLora(model);
  Settings settings(model.job.proto().huggingface_json());
  const Pretrained pretrained = Describe(settings);
  const Architecture& architecture = pretrained.architecture;
  const NetSpec net = SelectInferenceNet(model.job);
  const Head head = HeadOf(net);
  if (head.kind == Head::Kind::kNextToken && architecture.language_model.empty())
    Fail("it has no layer \"pool\", and a {} has one", architecture.ClassifierClass());
  RequireImportedNet(model.job, pretrained, head);

  const bool bare = head.kind == Head::Kind::kEmbedding;
  std::vector<Weight> weights = pretrained.Net(head).weights;
  for (const Weight& weight : architecture.pooler.weights) {  // BERT's is part of its body.
    if (bare && model.tensors.contains(weight.param) &&
        weight.tensors[0].name.starts_with(architecture.prefix))
      weights.push_back(weight);
  }
  const LazyTensorFile tensors{TensorsOf(model.tensors, weights, bare ? architecture.prefix : ""),
                               {{"format", "pt"}, {kExportedKey, "true"}}};
  std::map<std::string, std::string> files = FilesOf(settings, pretrained, head);
  if (const TextProto& text = net.Inputs()[0]->conf.text_conf(); text.has_tokenizer_json())
    files[kTokenizerFile] = text.tokenizer_json();
  RequireNoOtherModel(folder, files);
  WriteInto(folder, [&] {
    StreamSafetensors(folder / kImportedModel, tensors);
    for (const auto& file : files) {
      const fs::path path = folder / file.first;
      WriteInto(path.parent_path(), [&] { WriteFile(path, file.second); });
    }
  });
  return InputFile(folder / kImportedModel).size();
}

}  // namespace lamina::huggingface
