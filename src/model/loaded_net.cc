#include "model/loaded_net.h"

#include <utility>

#include "core/fail.h"
#include "job/validate.h"
#include "net/resources.h"

namespace lamina {

namespace {

ModelFile Open(const std::filesystem::path& path, const std::vector<std::string>& overrides) {
  ModelFile file = ReadModel(path);
  At(path.string(), [&] { RequirePlugins(file); });
  for (const std::string& assignment : overrides) file.job.Set(assignment);
  file.job = Validated(file.job);
  return file;
}

}  // namespace

LoadedNet::LoadedNet(const std::filesystem::path& path, const std::string& device,
                     const std::vector<std::string>& overrides)
    : path_(path),
      file_(Open(path, overrides)),
      options_(OptionsFor(file_.job, OpenDevice(device))),
      params_(options_.setting.dtype, 0) {}

NeuralNet& LoadedNet::Plan(NetSpec spec, std::vector<DataSpec> inputs, std::optional<Link> result) {
  MemoryNeeds needs;
  for (const DataSpec& input : inputs) needs.data += BytesOf(input);
  options_.result = result;
  NeuralNet& net = net_.emplace(std::move(spec), std::move(inputs), options_, params_);
  params_.LayOut();
  needs.params = params_.values_spec().bytes() + params_.rounded_spec().bytes();
  needs.activations = net.plan().arena_bytes;
  data_fits_ = RequireMemory(needs, {&net});
  WarnOfHostLayers(net);
  params_.Allocate(net.device());
  At(path_.string(), [&] { FillParams(params_, file_.tensors); });
  file_.tensors.clear();
  return net;
}

void LoadedNet::Bind(const std::vector<Dataset>& data) {
  std::vector<Dataset> placed;
  placed.reserve(data.size());
  for (const Dataset& each : data) {
    placed.push_back({PlaceData(each.features, net_->device(), data_fits_),
                      PlaceData(each.labels, net_->device(), data_fits_)});
  }
  net_->Bind(std::move(placed), Blob({net_->plan().arena_bytes}, DType::kUInt8, net_->device()));
}

}  // namespace lamina
