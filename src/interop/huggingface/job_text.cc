#include "interop/huggingface/job_text.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace lamina::huggingface {
namespace {

// Protobuf's text format reads JSON's escapes.
std::string Quoted(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool TakesImages(const Pretrained& model) {
  return model.architecture.kind == Architecture::Kind::kImageEncoder;
}

// `store` and `text` start its store_conf and its text_conf.
NetPart InputLayer(const Pretrained& model, const JobChoices& choices, std::string store,
                   const std::string& text) {
  NetPart net;
  if (TakesImages(model)) {
    store += fmt::format("  shape: {}", model.architecture.image.ToString());
    if (!model.images.mean.empty()) {
      store += fmt::format("\n                       channel_mean: [{:.9g}]  channel_std: [{:.9g}]",
                           fmt::join(model.images.mean, ", "), fmt::join(model.images.std, ", "));
    }
    net.AddLayer("data", "type: kImageFolderInput  include: kTrain",
                 {"store_conf { " + store + " }",
                  model.images.resize > 0
                      ? fmt::format("image_conf {{ resize: {}  rules: 2 }}", model.images.resize)
                      : "image_conf { stretch: true  rules: 2 }"});
  } else if (choices.has_tokenizer) {
    const bool ends = choices.head.kind == Head::Kind::kNextToken && !model.end_ids.empty();
    net.AddLayer(
        "data", "type: kTextInput  include: kTrain",
        {"store_conf { " + store + " }",
         fmt::format("text_conf {{ {}length: {}{} }}", text, choices.length,
                     ends ? fmt::format("  end_id: [{}]", fmt::join(model.end_ids, ", ")) : "")});
  } else {
    net.AddLayer(
        "data", "type: kArrayInput  include: kTrain",
        {fmt::format("store_conf {{ {}  shape: {}  integers: true }}", store, choices.length)});
  }
  return net;
}

std::string NetText(const NetPart& input, const Pretrained& model, const Head& head) {
  return fmt::format("neuralnet {{\n  import: \"{}\"\n{}{}}}\n",
                     model.architecture.is_convolutional ? "resnet" : "transformer", input.layers,
                     model.Net(head).layers);
}

// The path that the job has at first, and what it should name.
std::pair<std::string, std::string> DataOf(const Pretrained& model, const JobChoices& choices) {
  if (TakesImages(model))
    return {"images", "The data is a folder with a subfolder of images for each class."};
  if (!choices.has_tokenizer)
    return {
        "ids.npy",
        "The data is an array of token ids, padded with -1, and label_path names their labels."};
  if (choices.head.kind == Head::Kind::kNextToken) {
    return {"train.txt",
            "The data is a text file. For a table of texts, name their `column` in text_conf."};
  }
  return {"train.csv", "The data is a table of texts and labels, whose columns text_conf names."};
}

// Classes are numbered in the order of their names, unless the job lists them.
std::string AdviceOnClasses(const Head& head) {
  constexpr size_t kMostListed = 30;
  if (head.kind != Head::Kind::kClassifier || head.loss != kSoftmaxLoss) return "";
  std::string advice = "# Set the num_output of the layer \"logits\" to the number of classes.\n";
  const std::vector<std::string>& names = head.class_names;
  if (names.size() > kMostListed || std::ranges::is_sorted(names)) return advice;
  std::vector<std::string> quoted;
  std::ranges::transform(names, std::back_inserter(quoted), Quoted);
  return advice +
         fmt::format(
             "# If the labels are the model's own, keep their order by adding this to store_conf:\n"
             "#   class_name: [{}]\n",
             fmt::join(quoted, ", "));
}

}  // namespace

Job PredictingJob(const Pretrained& model, const JobChoices& choices) {
  // The scores of every token of a row take much memory.
  const int batch = choices.head.kind == Head::Kind::kNextToken ? 1 : 8;
  const NetPart input = InputLayer(model, choices, fmt::format("batchsize: {}", batch), "");
  Job job = Job::FromText(NetText(input, model, choices.head), "the imported net");
  job.proto().set_name(choices.name);
  const std::vector<std::string>& names = choices.head.class_names;
  StoreProto& store = *job.proto().mutable_neuralnet()->mutable_layer(0)->mutable_store_conf();
  store.mutable_class_name()->Add(names.begin(), names.end());
  return job;
}

std::string FineTuningJobText(const Pretrained& model, const JobChoices& choices) {
  const bool classifies = choices.head.kind == Head::Kind::kClassifier;
  const bool convolves = model.architecture.is_convolutional;
  const auto [path, data] = DataOf(model, choices);
  const NetPart input = InputLayer(
      model, choices, fmt::format("path: \"{}\"  batchsize: {}", path, classifies ? 16 : 8),
      fmt::format("tokenizer: \"{}\"  {}", kTokenizerFile,
                  classifies ? R"(column: "text"  label_column: "label"  )" : ""));
  const char* learned = !classifies ? ""
                        : model.architecture.pooler.weights.empty()
                            ? R"(  train: "logits")"
                            : R"(  train: ["pooler", "logits"])";
  return fmt::format(
      R"(# Fine-tunes the model beside this file, once its data is named:
#   lamina train job.conf --set layer.data.store_conf.path={path}
# {data}
{classes}name: {name}
checkpoint_path: "{model}"
reset_mismatched: true
huggingface: "{settings}"

epochs: 3
{validation}updater {{
  type: kAdamW  weight_decay: 0.01  clip_norm: 1
  learning_rate {{ base_lr: {rate}  type: kCosine }}
}}
{lora}
{net})",
      fmt::arg("path", path), fmt::arg("data", data),
      fmt::arg("classes", AdviceOnClasses(choices.head)), fmt::arg("name", Quoted(choices.name)),
      fmt::arg("model", kImportedModel), fmt::arg("settings", kSettingsFile),
      fmt::arg("validation", classifies ? "validation_split: 0.1\n" : ""),
      fmt::arg("rate", convolves ? "5e-4" : "5e-5"),
      fmt::arg("lora", convolves ? ""
                                 : fmt::format("# LoRA needs much less memory, and a base_lr about "
                                               "ten times as high:\n#   lora {{ rank: 8{} }}\n",
                                               learned)),
      fmt::arg("net", NetText(input, model, choices.head)));
}

}  // namespace lamina::huggingface
