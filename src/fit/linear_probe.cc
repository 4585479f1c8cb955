#include "fit/linear_probe.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/log_redirect.h"
#include "job/validate.h"
#include "lamina/trainer.h"
#include "model/input_files.h"
#include "report/progress.h"

namespace lamina::fit {
namespace {

Dataset FeaturesOfImages(ModelRunner& trunk, const std::filesystem::path& list,
                         const std::vector<double>& labels) {
  Dataset data{{}, Blob::From({std::ssize(labels)}, labels).As(DType::kInt32)};
  PredictFiles(trunk, {{list}}, [&](const std::vector<Blob>& outputs, const IdColumns&) {
    data.features = outputs[0].Reshaped({outputs[0].shape()[0], outputs[0].shape().row_size()});
  });
  return data;
}

// Centres the features, and gives them all together a variance of 1.
class FeatureScaling {
 public:
  explicit FeatureScaling(const Blob& features) : means_(features.shape()[1]) {
    const std::span<float> values = features.span<float>();
    const auto rows = static_cast<double>(features.shape()[0]);
    for (size_t i = 0; i < values.size(); ++i) means_[i % means_.size()] += values[i] / rows;
    double squares = 0;
    for (size_t i = 0; i < values.size(); ++i)
      squares += std::pow(values[i] - means_[i % means_.size()], 2);
    if (squares > 0) factor_ = std::sqrt(static_cast<double>(values.size()) / squares);
  }

  void Apply(const Blob& features) const {
    for (size_t i = 0; float& value : features.span<float>())
      value = static_cast<float>((value - means_[i++ % means_.size()]) * factor_);
  }

  // Makes a head that was trained on scaled features into one for the features themselves.
  void FoldInto(const Blob& weight, const Blob& bias) const {
    for (size_t i = 0; float& value : weight.span<float>()) {
      value *= static_cast<float>(factor_);
      bias.data<float>()[i / means_.size()] -=
          static_cast<float>(value * means_[i % means_.size()]);
      ++i;
    }
  }

 private:
  std::vector<double> means_;
  double factor_ = 1;
};

Job HeadJob(const JobProto& whole, int64_t classes, double weight_decay) {
  Job job = Job::FromText(fmt::format(R"(
      train_steps: 1000  disp_freq: 0  validate_freq: 1000  validate_after: 1000  seed: {}
      updater {{ type: kAdam  weight_decay: {}  learning_rate {{ base_lr: 0.01  type: kCosine }} }}
      neuralnet {{
        layer {{ name: "data"  type: kArrayInput  include: kTrain  store_conf {{ batchsize: 256 }} }}
        layer {{ name: "data"  type: kArrayInput  include: kVal  store_conf {{ batchsize: 256 }} }}
        layer {{ name: "logits"  type: kInnerProduct  innerproduct_conf {{ num_output: {} }}
                 param {{ init {{ type: kConstant  value: 0 }} }}  param {{ wd_scale: 0 }} }}
        layer {{ name: "loss"  type: kSoftmaxLoss }}
      }})",
                                      whole.seed(), weight_decay, classes),
                          "fit");
  *job.proto()
       .mutable_neuralnet()
       ->mutable_layer()
       ->rbegin()
       ->mutable_softmaxloss_conf()
       ->mutable_class_weight() =
      whole.neuralnet().layer().rbegin()->softmaxloss_conf().class_weight();
  return job;
}

}  // namespace

std::optional<NamedBlobs> TrainLinearProbe(const Job& job, const FineTuningData& data,
                                           const ProbeLabels& labels, const std::string& device) {
  const Job expanded = Validated(job);
  const NetSpec net = SelectInferenceNet(expanded);
  const auto head = std::ranges::find(net.layers, "logits", &LayerSpec::name);
  if (head == net.layers.end() || !head->conf.has_innerproduct_conf() ||
      !head->conf.innerproduct_conf().bias_term())
    return std::nullopt;

  Note("computing the features of the images");
  TrainerOptions options{.device = device, .log = [](LogLevel, const std::string&) {}};
  {
    const Silence silence;  // Training reads the images again, and reports.
    ModelRunner trunk(
        {expanded, 0, ReadModel(job.proto().checkpoint_path(0)).tensors},
        {device.empty() ? "auto" : device, net.layers[head->sources[0].layer].name()});
    options.data[Phase::kTrain]["data"] = FeaturesOfImages(trunk, data.train, labels.train);
    options.data[Phase::kVal]["data"] = FeaturesOfImages(trunk, data.validation, labels.validation);
  }
  const FeatureScaling scaling(options.data[Phase::kTrain]["data"].features);
  for (auto& [phase, inputs] : options.data) scaling.Apply(inputs["data"].features);

  std::optional<Scores> best;
  NamedBlobs params;
  for (const double weight_decay : {1.0, 0.1, 0.01, 0.001}) {
    Trainer trainer(HeadJob(job.proto(), head->conf.innerproduct_conf().num_output(), weight_decay),
                    options);
    const Scores scores = trainer.Run().scores.at(Phase::kVal);
    if (best && scores.values.at("loss") >= best->values.at("loss")) continue;
    best = scores;
    params = trainer.params();
  }
  Note("a head on the frozen features has the validation {}", FormatScores(best.value()));
  scaling.FoldInto(params.at("logits.weight"), params.at("logits.bias"));
  return params;
}

}  // namespace lamina::fit
