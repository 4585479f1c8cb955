#include "model/loaded_net.h"

#include <utility>

#include "base/fail.h"
#include "job/validate.h"
#include "model/fold_layers.h"
#include "model/input_statistics.h"
#include "model/load_weights.h"
#include "model/merge_lora.h"
#include "net/adapter.h"
#include "net/resources.h"

namespace lamina {

namespace {

ModelFile WithOverrides(ModelFile file, const std::vector<std::string>& overrides) {
  At(file.job.Where(""), [&] { RequirePlugins(file); });
  for (const std::string& assignment : overrides) file.job.Set(assignment);
  file.job = Validated(file.job);
  At(file.job.Where(""), [&] { MergeLora(file); });
  return file;
}

}  // namespace

LoadedNet::LoadedNet(ModelFile file, const std::string& device,
                     const std::vector<std::string>& overrides)
    : file_(WithOverrides(std::move(file), overrides)),
      options_(OptionsFor(file_.job, OpenDevice(device))),
      params_(options_.setting.dtype, 0) {}

LoadedNet::LoadedNet(const Job& job, Device& device)
    : file_{job},
      is_trained_(false),
      options_(OptionsFor(job, device)),
      params_(options_.setting.dtype, job.proto().seed()) {}

const NeuralNet& LoadedNet::ForScoring(NetSpec spec, const std::vector<Feed*>& feeds,
                                       bool once_through) {
  options_.once_through = once_through;
  net_ =
      &nets_.emplace_back(std::move(spec), SpecsOf(feeds), WithStreams(options_, feeds), params_);
  const NeuralNet& net = *net_;
  if (net.plan().num_metrics == 0 && !net.plan().spec.Has(Role::kOutput)) {
    Fail("{}: its test net has no loss, accuracy or output layer, so there is nothing to score",
         job().Where(""));
  }
  RequireLabelRanges(net, feeds);
  int64_t bytes = 0;
  for (const Feed* feed : feeds) bytes += DataBytes(*feed, net);
  Allocate(bytes);
  std::vector<BoundInput> inputs;
  for (const Feed* feed : feeds) {
    const Dataset data = feed->Load();
    inputs.push_back(feed->streams() ? StreamFor(net, *feed) : Place(data));
  }
  return Bind(std::move(inputs));
}

void LoadedNet::Fold(Prediction& prediction) { FoldLayers(prediction, file_.tensors, options_); }

const NeuralNet& LoadedNet::ForPredicting(const Prediction& prediction) {
  const std::vector<DataSpec> batches = prediction.Batches(dtype());
  options_.results = prediction.results;
  net_ = &nets_.emplace_back(prediction.net, batches, options_, params_);
  int64_t bytes = 0;
  for (const DataSpec& batch : batches) bytes += BytesOf(batch);
  if (nets_.size() == 1) Allocate(bytes);
  std::vector<BoundInput> inputs;
  for (const DataSpec& batch : batches) inputs.push_back(Place({Blob(batch.features)}));
  return Bind(std::move(inputs));
}

void LoadedNet::Allocate(int64_t data_bytes) {
  params_.LayOut();
  const MemoryNeeds needs{
      .params = params_.values_spec().bytes() + params_.half_copy_spec().bytes(),
      .activations = net_->plan().arena_bytes,
      .staging = StagingBytes(net_->plan()),
      .data = data_bytes};
  data_fits_ = RequireMemory(needs, {net_});
  WarnOfHostLayers(*net_);
  params_.Allocate(net_->device());
  if (!is_trained_) {
    LoadWeights(job(), params_);
    return LoadInputStatistics(*net_, params_);
  }
  At(job().Where(""), [&] { FillParams(params_, file_.tensors); });
  file_.tensors.clear();
}

BoundInput LoadedNet::Place(const Dataset& data) const {
  return {{PlaceData(data.features, net_->device(), data_fits_),
           PlaceData(data.labels, net_->device(), data_fits_)}};
}

const NeuralNet& LoadedNet::Bind(std::vector<BoundInput> inputs) {
  if (nets_.size() == 1 || net_->plan().arena_bytes > arena_.bytes())
    arena_ = Blob({net_->plan().arena_bytes}, DType::kUInt8, net_->device());
  net_->Bind(std::move(inputs), arena_);
  return *net_;
}

}  // namespace lamina
