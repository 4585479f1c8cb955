#include <algorithm>
#include <deque>

#include "base/fail.h"
#include "base/log.h"
#include "job/text_inputs.h"
#include "job/validate.h"
#include "lamina/driver.h"
#include "model/held_out_scores.h"
#include "model/inheritance.h"
#include "model/loaded_net.h"
#include "model/named_files.h"
#include "model/test_job.h"
#include "net/evaluator.h"
#include "net/resources.h"

namespace lamina {
namespace {

bool HasTestData(const NetSpec& spec) {
  const std::vector<const LayerSpec*> inputs = spec.Inputs();
  return std::all_of(inputs.begin(), inputs.end(),
                     [](const LayerSpec* input) { return InNet(input->conf, Phase::kTest); });
}

// Either path may be empty.
void PointAt(LayerSpec& layer, const std::filesystem::path& data,
             const std::filesystem::path& labels, bool named) {
  StoreProto& store = *layer.conf.mutable_store_conf();
  std::error_code ignored;
  if (layer.conf.type() != kImageFolderInput && layer.conf.type() != kTableInput &&
      std::filesystem::is_directory(data, ignored)) {
    layer.conf.set_type(kImageFolderInput);
    layer.type = LayerType_Name(kImageFolderInput);
    layer.conf.mutable_image_conf()->set_numbered(store.class_name().empty());
    store.clear_label_path();
  }
  if (store.has_label_path() && labels.empty())
    Fail("{} needs its labels: add --labels {}FILE", data.string(),
         named ? layer.name() + "=" : "");
  if (!data.empty()) {
    const std::filesystem::path extension = std::filesystem::path(store.path()).extension();
    store.set_path(data);
    store.clear_stream();
    if (layer.conf.has_table_conf()) {
      layer.conf.mutable_table_conf()->clear_split();
      layer.conf.mutable_table_conf()->clear_format();
    }
    if (layer.conf.has_text_conf()) layer.conf.mutable_text_conf()->clear_begin();
    if (layer.conf.has_text_conf()) layer.conf.mutable_text_conf()->clear_end();
    if (HasTokenizer(layer.conf) && data.extension() != extension)
      layer.conf.mutable_text_conf()->clear_id_type();
  }
  if (!labels.empty()) store.set_label_path(labels);
  layer.place = fmt::format("input layer \"{}\"", layer.name());
}

// A file with no name goes to the first input that has none, or the first of those with labels.
NamedFiles WithUnnamed(NamedFiles files, const NetSpec& spec, const TestOptions& options) {
  std::vector<std::string> names;
  for (const LayerSpec* input : spec.Inputs()) names.push_back(input->name());
  for (const auto* each : {&files.data, &files.labels}) {
    for (const auto& [name, path] : *each) RequireInputName(name, names);
  }
  std::filesystem::path data = options.data;
  std::filesystem::path labels = options.labels;
  for (const LayerSpec* input : spec.Inputs()) {
    const std::string& name = input->name();
    if (input->is_array_of_labels() && files.data.contains(name))
      files.labels.emplace(name, files.data[name]);
    const bool labelled = names.size() == 1 || input->conf.store_conf().has_label_path();
    if (!labels.empty() && labelled && files.labels.emplace(name, labels).second) labels.clear();
    if (!data.empty() && !input->is_array_of_labels() && files.data.emplace(name, data).second)
      data.clear();
  }
  for (const std::filesystem::path& left : {data, labels}) {
    if (!left.empty()) Fail("{}: none of the model's inputs is left to take it", left.string());
  }
  return files;
}

void PointAt(NetSpec& spec, NamedFiles files) {
  const bool new_data = !files.data.empty();
  const bool named = spec.Inputs().size() > 1;
  for (LayerSpec& layer : spec.layers) {
    if (layer.role != Role::kInput) continue;
    const std::filesystem::path& labels = files.labels[layer.name()];
    const std::filesystem::path& data =
        layer.is_array_of_labels() ? labels : files.data[layer.name()];
    if (new_data && data.empty()) {
      Fail("the model also takes the input \"{0}\"; add {1}{0}=FILE", layer.name(),
           layer.is_array_of_labels() ? "--labels " : "");
    }
    if (!data.empty() || !labels.empty()) PointAt(layer, data, labels, named);
  }
}

Scores TestOn(const std::filesystem::path& model, const TestOptions& options,
              const TableProto& extra, const NamedFiles& files) {
  std::deque<Feed> feeds;  // The net's streams must end first.
  ModelFile file = ReadModel(model);
  if (options.data.empty() && files.data.empty()) {
    if (const std::optional<HeldOutScores> recorded = HeldOutScoresForTest(file, options.overrides))
      return recorded->scores;
  }
  LoadedNet loaded(std::move(file), options.device, options.overrides);
  NetSpec spec = NetToTest(model, loaded.job(), options, extra, files);
  std::vector<Feed*> in_order;
  for (const LayerSpec* layer : spec.Inputs())
    in_order.push_back(&feeds.emplace_back(*layer, loaded.setting()));
  return Evaluator(loaded.ForScoring(std::move(spec), in_order, true), 0).Run();
}

}  // namespace

NetSpec NetToTest(const std::filesystem::path& model, const Job& job, const TestOptions& options,
                  const TableProto& extra, const NamedFiles& named) {
  NetSpec spec = SelectInferenceNet(job);
  NamedFiles files = WithUnnamed(named, spec, options);
  if (files.data.empty() && !HasTestData(spec)) {
    Fail("{}: its job has no test data; name some: lamina test MODEL DATA{}", model.string(),
         ReadsTokens(spec.Inputs()[0]->conf) ? "" : " --labels FILE");
  }
  if (files.data.empty() && InNet(spec.Inputs()[0]->conf, Phase::kTrain)) {
    Warn("{}: its job's test data is its training data", model.string());
  }
  PointAt(spec, std::move(files));
  for (LayerSpec& layer : spec.layers) {
    if (layer.conf.type() == kTableInput || layer.conf.text_conf().has_column())
      layer.conf.mutable_table_conf()->MergeFrom(extra);
  }
  return spec;
}

Scores Test(const std::filesystem::path& model, const TestOptions& options) {
  return TestOn(model, options, {}, {});
}

Scores Test(const std::filesystem::path& model, const TestOptions& options,
            const TableProto& extra) {
  return TestOn(model, options, extra, {});
}

Scores TestNamed(const std::filesystem::path& model, const NamedFiles& files,
                 const TestOptions& options) {
  return TestOn(model, options, {}, files);
}

Scores TestJob(const Job& unchecked, const std::string& device) {
  Job job = Validated(unchecked);
  InheritImageRules(job);
  const JobProto& conf = job.proto();
  std::optional<NetSpec> spec = SelectNet(job, Phase::kTest);
  if (!spec) Fail("{}: the job has no test net, or its test_steps is 0", job.Where(""));
  std::deque<Feed> feeds;
  LoadedNet loaded(job, OpenDevice(!device.empty()      ? device
                                   : conf.gpu().empty() ? "auto"
                                                        : fmt::format("gpu:{}", conf.gpu(0))));
  std::vector<Feed*> in_order;
  for (const LayerSpec* layer : spec->Inputs())
    in_order.push_back(&feeds.emplace_back(*layer, loaded.setting()));
  const NeuralNet& net = loaded.ForScoring(std::move(*spec), in_order, conf.test_steps() == 0);
  const auto learned = [](const Node& node) {
    return std::ranges::any_of(node.params, std::not_fn(&Param::state));
  };
  if (conf.checkpoint_path().empty() && std::ranges::any_of(net.plan().nodes, learned)) {
    Fail("{}: there are no params to test; give the job a checkpoint_path", job.Where(""));
  }
  return Evaluator(net, conf.test_steps()).Run();
}

}  // namespace lamina
