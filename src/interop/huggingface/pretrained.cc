#include "interop/huggingface/pretrained.h"

#include <fmt/ranges.h>

#include "base/fail.h"

namespace lamina::huggingface {
namespace {

Head ReadClassifier(Config& config) {
  Head head{Head::Kind::kClassifier};
  const Json& names = config.Get("id2label");
  head.outputs = names.is_null() ? config.Integer("num_labels", 2) : std::ssize(names);
  for (size_t i = 0; i < names.size(); ++i) {
    const auto name = names.find(std::to_string(i));
    if (name == names.end() || !name->is_string())
      config.Refuse("id2label", fmt::format("must give class {} a name", i));
    const auto& text = name->get_ref<const std::string&>();
    head.class_names.push_back(text.empty() ? std::to_string(i) : text);
  }
  const std::string problem =
      config.Word("problem_type", head.outputs == 1 ? "regression" : "single_label_classification");
  if (problem == "regression") {
    head.loss = kMSELoss;
    head.class_names.clear();
  } else if (problem == "multi_label_classification") {
    head.loss = kSigmoidLoss;
  } else if (problem != "single_label_classification") {
    config.Refuse("problem_type", "is none that Lamina knows");
  }
  return head;
}

Head ReadHead(Config& config, const Architecture& model) {
  using HeadsByClass = std::map<std::string, Head::Kind>;
  HeadsByClass classes{{model.family + "Model", Head::Kind::kEmbedding},
                       {model.ClassifierClass(), Head::Kind::kClassifier}};
  if (model.kind == Architecture::Kind::kDecoder)
    classes[model.language_model] = Head::Kind::kNextToken;
  if (model.kind == Architecture::Kind::kEncoder) {
    for (const char* pretraining : {"ForMaskedLM", "ForPreTraining"})
      classes[model.family + pretraining] = Head::Kind::kEmbedding;
  }
  config.Allow({"id2label", "num_labels", "problem_type"});
  const Json& named = config.Get("architectures");
  if (named.is_null()) return {};
  std::vector<std::string> known;
  for (const auto& [name, kind] : classes) {
    if (named == Json::array({name}))
      return kind == Head::Kind::kClassifier ? ReadClassifier(config) : Head{kind};
    known.push_back(name);
  }
  config.Refuse("architectures", fmt::format("Lamina supports only {}", fmt::join(known, ", ")));
}

// generation_config.json beats config.json, and each may give one id or several.
std::vector<int64_t> ReadEndIds(Settings& settings, int64_t vocabulary) {
  for (const char* file : {"generation_config.json", "config.json"}) {
    Config config = settings.Open(file);
    if (!config.Has("eos_token_id")) continue;
    std::vector<int64_t> ids;
    for (const Json& id : config.Get("eos_token_id")) {  // A lone number is its own one element.
      if (!id.is_number_integer()) config.Refuse("eos_token_id", "must be one id or a list of ids");
      if (id >= 0 && id < vocabulary) ids.push_back(id.get<int64_t>());
    }
    return ids;
  }
  return {};
}

}  // namespace

Pretrained Describe(Settings& settings) {
  if (!settings.Has("config.json")) {
    Fail(
        "it has no config.json, so it is no Hugging Face model. For a Lamina model, train its "
        "job.conf, or run `lamina export --format huggingface` first");
  }
  Config config = settings.Open("config.json");
  if (IsTimmModel(config)) return DescribeTimmModel(config);
  Pretrained model{ReadArchitecture(config)};
  const Architecture& architecture = model.architecture;
  model.head = ReadHead(config, architecture);
  config.RefuseUnknown();
  model.max_length = architecture.max_length;
  if (architecture.kind == Architecture::Kind::kImageEncoder) {
    model.embedding = architecture.Pooling("FIRST");
    model.images = ReadImageSettings(settings, architecture.image);
    return model;
  }
  model.embedding = architecture.Pooling("MEAN");
  ReadSentenceModules(settings, model);
  if (model.head.kind == Head::Kind::kNextToken)
    model.end_ids = ReadEndIds(settings, architecture.vocabulary);
  return model;
}

std::string Pretrained::ClassOf(const Head& with) const {
  if (architecture.is_convolutional) return architecture.family;
  if (with.kind == Head::Kind::kEmbedding) return architecture.family + "Model";
  return with.kind == Head::Kind::kNextToken ? architecture.language_model
                                             : architecture.ClassifierClass();
}

NetPart Pretrained::Net(const Head& with) const {
  NetPart net = architecture.body;
  if (with.kind == Head::Kind::kEmbedding) return net += embedding;
  if (with.kind == Head::Kind::kNextToken) {
    net += architecture.NextToken();
    net.AddLayer("loss", "type: kSoftmaxLoss  softmaxloss_conf { axis: -1  ignore_label: -1 }");
    return net;
  }
  net += architecture.Classifier(with.outputs);
  net.AddLayer("loss", "type: " + LayerType_Name(with.loss));
  return net;
}

}  // namespace lamina::huggingface
