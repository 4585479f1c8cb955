#include <algorithm>
#include <deque>

#include "base/fail.h"
#include "base/log.h"
#include "job/validate.h"
#include "lamina/driver.h"
#include "model/loaded_net.h"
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

void PointAt(NetSpec& spec, const TestOptions& options) {
  if (spec.Inputs().size() > 1) {
    Fail("the net has {} input layers, so it can be tested only on its job's test data",
         spec.Inputs().size());
  }
  for (LayerSpec& layer : spec.layers) {
    if (layer.role != Role::kInput) continue;
    StoreProto& store = *layer.conf.mutable_store_conf();
    std::error_code ignored;
    if (layer.conf.type() != kImageFolderInput && layer.conf.type() != kTableInput &&
        std::filesystem::is_directory(options.data, ignored)) {
      layer.conf.set_type(kImageFolderInput);
      layer.type = LayerType_Name(kImageFolderInput);
      layer.conf.mutable_image_conf()->set_numbered(store.class_name().empty());
      store.clear_label_path();
    }
    if (store.has_label_path() && options.labels.empty()) {
      Fail("{} needs its labels: add --labels FILE", options.data.string());
    }
    if (!options.data.empty()) {
      store.set_path(options.data);
      store.clear_stream();
      if (layer.conf.has_table_conf()) {
        layer.conf.mutable_table_conf()->clear_split();
        layer.conf.mutable_table_conf()->clear_format();
      }
      if (layer.conf.has_text_conf()) layer.conf.mutable_text_conf()->clear_begin();
      if (layer.conf.has_text_conf()) layer.conf.mutable_text_conf()->clear_end();
    }
    if (!options.labels.empty()) store.set_label_path(options.labels);
    layer.place = fmt::format("input layer \"{}\"", layer.name());
  }
}

}  // namespace

NetSpec NetToTest(const std::filesystem::path& model, const Job& job, const TestOptions& options,
                  const TableProto& extra) {
  NetSpec spec = SelectInferenceNet(job);
  if (options.data.empty() && !HasTestData(spec)) {
    Fail("{}: its job has no test data; name some: lamina test MODEL DATA --labels FILE",
         model.string());
  }
  if (options.data.empty() && InNet(spec.Inputs()[0]->conf, Phase::kTrain)) {
    Warn("{}: its job's test data is its training data", model.string());
  }
  if (!options.data.empty() || !options.labels.empty()) PointAt(spec, options);
  for (LayerSpec& layer : spec.layers) {
    if (layer.conf.type() == kTableInput) layer.conf.mutable_table_conf()->MergeFrom(extra);
  }
  return spec;
}

Scores Test(const std::filesystem::path& model, const TestOptions& options) {
  return Test(model, options, {});
}

Scores Test(const std::filesystem::path& model, const TestOptions& options,
            const TableProto& extra) {
  std::deque<Feed> feeds;  // The net's streams must end first.
  LoadedNet loaded(model, options.device, options.overrides);
  NetSpec spec = NetToTest(model, loaded.job(), options, extra);
  std::vector<Feed*> in_order;
  for (const LayerSpec* layer : spec.Inputs())
    in_order.push_back(&feeds.emplace_back(*layer, loaded.setting()));
  return Evaluator(loaded.ForScoring(std::move(spec), in_order, true), 0).Run();
}

Scores TestJob(const Job& unchecked, const std::string& device) {
  const Job job = Validated(unchecked);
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
