#include "interop/singa/rewrite.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/log.h"
#include "interop/singa/steps.h"
#include "job/dialect.h"
#include "job/net_spec.h"
#include "job/schema.h"
#include "lamina/data_reader.h"

namespace lamina {
namespace singa {

void MakeView(LayerProto& conf, const std::string& source) {
  conf = Companion({conf, ""}, conf.name(), kSplit).conf;
  conf.add_srclayers(source);
}

std::vector<PlacedLayer*> Named(Layers& layers, const std::string& name, const LayerProto& reader) {
  std::vector<PlacedLayer*> found;
  for (PlacedLayer& layer : layers) {
    if (layer.conf.name() != name) continue;
    const auto has_both = [&](Phase phase) {
      return InNet(layer.conf, phase) && InNet(reader, phase);
    };
    if (std::ranges::any_of(kPhases, has_both)) found.push_back(&layer);
  }
  return found;
}

bool IsInput(const LayerProto& conf) {
  return Registry::Global().Find<DataReader>(TypeOf(conf)) != nullptr;
}

}  // namespace singa

namespace {

// SINGA took a batchsize for each worker. Ranks divide the total evenly.
void JoinBatchSizes(const Job& job, singa::Layers& layers) {
  const int64_t workers = WorkersIn(job);
  for (PlacedLayer& layer : layers) {
    const auto& shares = layer.conf.store_conf().batchsize();
    if (shares.size() < 2 || workers == 1) continue;
    const int64_t whole = std::accumulate(shares.begin(), shares.end(), int64_t{0});
    if (whole > INT32_MAX)
      Fail("{}: its batchsizes add up to {}, which is too many", PlaceOf(job, layer), whole);
    layer.conf.mutable_store_conf()->clear_batchsize();
    layer.conf.mutable_store_conf()->add_batchsize(static_cast<int32_t>(whole));
  }
}

// A loss or an output that names an input layer may mean its features, its labels, or both.
void NameOutputs(singa::Layers& layers, LayerProto& conf) {
  const auto reads_input = [&](int source) {
    if (conf.srclayers_size() <= source) return std::vector<PlacedLayer*>();
    std::vector<PlacedLayer*> found = singa::Named(layers, conf.srclayers(source), conf);
    std::erase_if(found, [](const PlacedLayer* layer) { return !singa::IsInput(layer->conf); });
    return found;
  };
  if (conf.type() == kEuclideanLoss && !reads_input(1).empty()) *conf.mutable_srclayers(1) += ":0";
  if ((conf.type() != kCSVOutput && conf.type() != kRecordOutput) || conf.srclayers_size() != 1)
    return;
  const std::vector<PlacedLayer*> inputs = reads_input(0);
  const auto labelled = [](const PlacedLayer* input) {
    const LayerProto& own = input->conf;
    return own.type() == kRecordInput || own.type() == kCSVInput
               ? own.store_conf().has_label()
               : own.store_conf().has_label_path();
  };
  if (!inputs.empty() && std::ranges::all_of(inputs, labelled))
    conf.add_srclayers(conf.srclayers(0) + ":1");
}

void RenameType(const Job& job, PlacedLayer& layer) {
  LayerProto& conf = layer.conf;
  switch (conf.type()) {
    case kCConvolution:
      return conf.set_type(kConvolution);
    case kCPooling:
      return conf.set_type(kPooling);
    case kBridgeSrc:
    case kBridgeDst:
      return conf.set_type(kSplit);
    case kCudnnSoftmaxLoss:
      if (conf.softmaxloss_conf().topk() != 1 || conf.softmaxloss_conf().scale() != 1) {
        Warn("{}: topk and scale have no effect on kCudnnSoftmaxLoss; kSoftmaxLoss has them",
             PlaceOf(job, layer));
      }
      conf.mutable_softmaxloss_conf()->clear_topk();
      conf.mutable_softmaxloss_conf()->clear_scale();
      return conf.set_type(kSoftmaxLoss);
    case kDummy:
      conf.set_type(conf.dummy_conf().output() ? kRandomLoss : kSplit);
      if (conf.type() == kRandomLoss && conf.srclayers_size() == 1)
        conf.add_srclayers(conf.srclayers(0) + ":0");
      return conf.clear_dummy_conf();
    default:
      return;
  }
}

void CheckAlgorithm(const Job& job) {
  const AlgProto& conf = job.proto().train_one_batch();
  if (conf.has_user_alg() || conf.alg() == kUserAlg) {
    Fail("{}: an algorithm that was compiled into SINGA cannot run; there are kBP, kCD and kBPTT",
         job.Where("train_one_batch"));
  }
  if (conf.has_cd_conf() && conf.alg() != kCD)
    Warn("{}: cd_conf has no effect without kCD", job.Where("train_one_batch.cd_conf"));
  const LearningRateProto& rate = job.proto().updater().learning_rate();
  if (rate.type() == kUserChange && !rate.has_user_type())
    Fail("{}: kUserChange needs a user_type", job.Where("updater.learning_rate"));
}

}  // namespace

int64_t WorkersIn(const Job& job) {
  const ClusterProto& cluster = job.proto().cluster();
  return int64_t{cluster.nworker_groups()} * cluster.nworkers_per_group();
}

void FindOurCheckpoints(Job& job) {
  std::vector<std::string> paths;
  for (const std::string& path : job.proto().checkpoint_path()) {
    std::error_code ignored;
    const std::string ours = path.substr(0, path.rfind("-worker")) + ".safetensors";
    const bool stands_in = path.find("-worker") != std::string::npos &&
                           !std::filesystem::exists(job.Locate(path), ignored) &&
                           std::filesystem::exists(job.Locate(ours), ignored);
    if (!stands_in || paths.empty() || paths.back() != ours)
      paths.push_back(stands_in ? ours : path);
  }
  job.proto().mutable_checkpoint_path()->Assign(paths.begin(), paths.end());
}

void RewriteSingaForms(Job& job) {
  CheckAlgorithm(job);
  singa::Layers layers = LayersOf(job);
  JoinBatchSizes(job, layers);
  singa::RewriteInputs(job, layers);
  for (PlacedLayer& layer : layers) {
    RenameType(job, layer);
    NameOutputs(layers, layer.conf);
  }
  singa::RewriteParams(job, layers);
  singa::JoinRbms(job, layers);
  singa::Unroll(job, layers);
  singa::RewriteSampling(job, layers);
  ReplaceLayers(job, std::move(layers));
  job.proto().clear_train_one_batch();
  job.proto().mutable_neuralnet()->clear_unroll_len();
}

namespace {

class SingaDialect : public Dialect {
 public:
  void ResolvePaths(Job& job) const override { FindOurCheckpoints(job); }
  void Rewrite(Job& job) const override { RewriteSingaForms(job); }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<SingaDialect>("singa"); }

}  // namespace lamina
