#include "interop/huggingface/import.h"

#include <algorithm>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/tokenizer/tokenizer.h"
#include "interop/huggingface/job_text.h"
#include "interop/huggingface/tokenizer_json.h"
#include "interop/huggingface/weights.h"
#include "job/validate.h"
#include "model/model_file.h"

namespace lamina::huggingface {

namespace fs = std::filesystem;

namespace {

// "distilgpt2" for "distilbert/distilgpt2@main", or a folder's own name.
std::string NameOfSource(const std::string& source) {
  std::error_code missing;
  const fs::path path = fs::is_directory(source, missing)
                            ? fs::canonical(source, missing)
                            : fs::path(source.substr(0, source.find('@')));
  return path.has_filename() ? MendUtf8(path.filename().string()) : "imported";
}

class Importer {
 public:
  Importer(const std::string& source, const ImportOptions& options)
      : options_(options),
        name_(NameOfSource(source)),
        source_(OpenSource(source)),
        settings_(*source_, options.ignored),
        model_(Describe(settings_)) {
    CheckOptions();
    if (!takes_images()) ReadTokenizer();
  }

  Imported Write(const fs::path& folder) {
    const ModelFile file{ModelJob()};
    const JobChoices fine_tuning = FineTuningChoices();
    StoredWeights stored(*source_, model_.architecture);
    TakeWeights(stored);
    const LazyTensors params = stored.params();
    Imported imported{folder / kImportedModel, folder / kImportedJob, model_.ClassOf(model_.head)};
    if (!takes_images()) imported.max_length = model_.architecture.max_length;
    for (const auto& [name, spec] : params.specs) imported.params += spec.shape.size();
    WriteInto(folder, [&] {
      StreamModel(imported.model, file, params);
      if (tokenizer_) WriteFile(folder / kTokenizerFile, *tokenizer_);
      WriteFile(folder / kSettingsFile, settings_.ToText());
      WriteBesideEarlier(imported.job, FineTuningJobText(model_, fine_tuning));
    });
    return imported;
  }

 private:
  bool takes_images() const {
    return model_.architecture.kind == Architecture::Kind::kImageEncoder;
  }

  void CheckOptions() const {
    using Data = ImportOptions::Data;
    if (options_.data == (takes_images() ? Data::kTexts : Data::kImages))
      Fail("it takes {}",
           takes_images() ? "a folder of images, and no table" : "texts, and no images");
    if (!options_.shapes.empty()) Fail("--shape is for ONNX files");
    if (options_.length && takes_images()) Fail("it takes images, and --length is for texts");
    if (options_.length > model_.architecture.max_length) {
      Fail("--length is {}, and the model takes at most {}", *options_.length,
           Plural(model_.architecture.max_length, "token"));
    }
    if (takes_images() && model_.images.mean.empty())
      Warn("it has no preprocessor_config.json, so the model takes pixel values as they are");
  }

  void ReadTokenizer() {
    tokenizer_ = TokenizerJson(*source_, settings_, model_);
    if (!tokenizer_) {
      if (options_.data == ImportOptions::Data::kTexts) Fail("it has no tokenizer");
      return Warn("it has no tokenizer, so the model takes arrays of token ids; see --length");
    }
    const int64_t tokens =
        At(kTokenizerFile, [&] { return Tokenizer::FromJson(*tokenizer_).size(); });
    if (tokens > model_.architecture.vocabulary) {
      Warn(
          "its tokenizer has {}, and its embedding only {}, so a text with one of the others is "
          "refused",
          Plural(tokens, "token"), FormatCount(model_.architecture.vocabulary));
    }
    // Only an exported model needs these.
    for (const char* file :
         {"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"})
      settings_.Has(file);
  }

  JobChoices ChoicesFor(const Head& head, int64_t usual_length) const {
    return {name_, head, options_.length.value_or(std::min(model_.max_length, usual_length)),
            tokenizer_.has_value()};
  }

  Job ModelJob() const {
    constexpr int64_t kLongestPredicted = 1024;
    Job job = PredictingJob(model_, ChoicesFor(model_.head, kLongestPredicted));
    job.proto().set_huggingface_json(settings_.ToText());
    if (tokenizer_)
      job.proto().mutable_neuralnet()->mutable_layer(0)->mutable_text_conf()->set_tokenizer_json(
          *tokenizer_);
    job = Validated(std::move(job));
    PlanToPredict(job);
    return job;
  }

  // A model that gives embeddings has no loss, so it is fine-tuned as a classifier.
  JobChoices FineTuningChoices() const {
    constexpr int64_t kLongestTrained = 128;
    if (!options_.classes && model_.head.kind != Head::Kind::kEmbedding)
      return ChoicesFor(model_.head, kLongestTrained);
    const int64_t outputs = options_.classes.value_or(2);
    return ChoicesFor({Head::Kind::kClassifier, outputs, outputs == 1 ? kMSELoss : kSoftmaxLoss},
                      kLongestTrained);
  }

  void TakeWeights(StoredWeights& stored) const {
    for (const Weight& weight : model_.Net(model_.head).weights) stored.Take(weight);
    // BERT learns its pooler in pre-training, so a new classifier starts from that.
    for (const Weight& weight : model_.architecture.pooler.weights) {
      if (stored.Has(weight)) stored.Take(weight);
    }
    const std::vector<std::string> spare = stored.CheckRest();
    if (spare.empty() || model_.architecture.is_convolutional)
      return;  // It has only counters to spare.
    Note("left out {} that the net does not use, such as {}", Plural(std::ssize(spare), "tensor"),
         spare[0]);
  }

  const ImportOptions& options_;
  std::string name_;
  std::unique_ptr<Source> source_;
  Settings settings_;
  Pretrained model_;
  std::optional<std::string> tokenizer_;
};

}  // namespace

Imported Import(const std::string& source, const fs::path& folder, const ImportOptions& options) {
  if (std::error_code missing; fs::exists(folder / "config.json", missing)) {
    Fail("{} holds a Hugging Face model, whose {} would be overwritten; choose another folder",
         folder.string(), kImportedModel);
  }
  return At(source, [&] { return Importer(source, options).Write(folder); });
}

}  // namespace lamina::huggingface
