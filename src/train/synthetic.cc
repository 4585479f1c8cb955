#include "train/synthetic.h"

#include <algorithm>
#include <optional>

#include "core/fail.h"
#include "data/feed.h"
#include "job/validate.h"
#include "net/neural_net.h"

namespace lamina {
namespace {

BlobSpec RowSpec(const LayerSpec& layer, DType real) {
  const StoreProto& store = layer.conf.store_conf();
  try {
    const BlobSpec whole = Feed(layer, real).spec().features;
    return {whole.shape.Row(), whole.dtype};
  } catch (const Error& error) {
    if (store.shape_size() == 0)
      Fail("{}. With no file, store_conf must give the shape", error.what());
  }
  return {Shape(std::vector<int64_t>(store.shape().begin(), store.shape().end())), DType::kUInt8};
}

// Whole batches, and as many rows as a small data set has, so that caches see what they would.
int64_t RowCount(const NetSpec& net, const std::vector<BlobSpec>& rows) {
  constexpr int64_t kUsualRows = 61440;
  constexpr int64_t kMostBytes = 256 << 20;
  const StoreProto& store = net.Inputs().front()->conf.store_conf();
  const int64_t batch = store.batchsize_size() > 0 ? store.batchsize(0) : 1;
  int64_t count = kUsualRows;
  for (const BlobSpec& row : rows) count = std::min(count, kMostBytes / row.bytes());
  return count < batch ? std::max<int64_t>(count, 1) : count / batch * batch;
}

template <class T>
Blob RandomBlob(const Shape& shape, double limit, Random random) {
  Blob blob(shape, DTypeOf<T>());
  T* values = blob.data<T>();
  for (int64_t i = 0; i < shape.size(); ++i) values[i] = static_cast<T>(random.Uniform(i) * limit);
  return blob;
}

// The shape of what `reader` compares with labels, found by planning the layers that make it.
Shape ScoreShape(const NetSpec& net, const LayerSpec& reader, const std::map<int, DataSpec>& specs,
                 PlanOptions options) {
  NetSpec part = Ancestry(net, reader.sources[0].layer);
  std::vector<DataSpec> inputs;
  for (const LayerSpec* input : part.Inputs()) inputs.push_back(specs.at(input->index));
  options.result = {static_cast<int>(part.layers.size()) - 1, reader.sources[0].output};
  ParamStore params(options.setting.dtype, 0);
  const NeuralNet planned(std::move(part), std::move(inputs), options, params);
  return planned.plan().tensors[planned.plan().result].spec.shape;
}

bool ReadsLabelsOf(const NetSpec& net, const LayerSpec& reader, const LayerSpec& input) {
  if (reader.sources.size() < 2 || &net.layers[reader.sources[1].layer] != &input) return false;
  return reader.sources[1].output != 0;
}

bool WantsClasses(const LayerSpec& reader) {
  const auto layer = Registry::Global().Create<Layer>(reader.type);
  const auto* loss = dynamic_cast<const LossLayer*>(layer.get());
  return loss == nullptr || loss->scores() != LossLayer::Scores::kValues;
}

}  // namespace

std::vector<Dataset> SyntheticData(const Job& unchecked) {
  Job job = Validated(unchecked);
  job.proto().clear_precision();  // Only shapes are wanted of the planning here.
  const PlanOptions options = OptionsFor(job, Cpu());
  const NetSpec net = *SelectNet(job, Phase::kTrain);
  const std::vector<const LayerSpec*> inputs = net.Inputs();
  std::vector<BlobSpec> rows;
  rows.reserve(inputs.size());
  for (const LayerSpec* input : inputs) rows.push_back(RowSpec(*input, options.setting.dtype));
  const int64_t count = RowCount(net, rows);
  std::map<int, DataSpec> specs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    specs[inputs[i]->index] = {{rows[i].shape.Batched(count), rows[i].dtype}};
  }

  std::vector<Dataset> data;
  for (const LayerSpec* input : inputs) {
    const Random random = Random(options.setting.seed).Fork(data.size());
    const BlobSpec& features = specs[input->index].features;
    Dataset& made = data.emplace_back(Dataset{features.dtype == DType::kUInt8
                                                  ? RandomBlob<uint8_t>(features.shape, 256, random)
                                                  : RandomBlob<float>(features.shape, 1, random)});
    const auto reader =
        std::find_if(net.layers.begin(), net.layers.end(),
                     [&](const LayerSpec& layer) { return ReadsLabelsOf(net, layer, *input); });
    if (reader == net.layers.end()) continue;
    const Shape scores = ScoreShape(net, *reader, specs, options);
    made.labels =
        WantsClasses(*reader)
            ? RandomBlob<int32_t>({count}, static_cast<double>(scores.row_size()), random.Fork(0))
            : RandomBlob<float>(scores.Row().Batched(count), 1, random.Fork(0));
  }
  return data;
}

}  // namespace lamina
