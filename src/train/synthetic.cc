#include "train/synthetic.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "data/feed.h"
#include "job/text_inputs.h"
#include "job/validate.h"
#include "net/neural_net.h"

namespace lamina {
namespace {

// One row of a layer's data: from its file if that is there, else from its settings.
DataSpec RowSpec(const LayerSpec& layer, const Setting& setting) {
  const StoreProto& store = layer.conf.store_conf();
  try {
    return WithRows(Feed(layer, setting).spec(), 1);
  } catch (const Error& error) {
    if (layer.conf.type() == kTextInput) {
      const Shape row{1, LengthOf(layer.conf)};
      return {{row, DType::kUInt8},
              BlobSpec{layer.conf.text_conf().has_label_column() ? Shape{1} : row, DType::kInt32}};
    }
    if (store.shape_size() == 0)
      Fail("{}. With no file, store_conf must give the shape", error.what());
  }
  return {{Shape(std::vector<int64_t>(store.shape().begin(), store.shape().end())).Batched(1),
           DType::kUInt8}};
}

int64_t RowCount(const NetSpec& net, const std::vector<DataSpec>& rows, int64_t wanted) {
  constexpr int64_t kMostBytes = 256 << 20;
  const StoreProto& store = net.Inputs().front()->conf.store_conf();
  const int64_t batch = store.batchsize_size() > 0 ? store.batchsize(0) : 1;
  int64_t count = std::max(wanted, batch);
  for (const DataSpec& row : rows) count = std::min(count, kMostBytes / row.features.bytes());
  return count < batch ? std::max<int64_t>(count, 1) : count / batch * batch;
}

template <class T>
Blob RandomBlob(const Shape& shape, double limit, Random random) {
  Blob blob(shape, DTypeOf<T>());
  T* values = blob.data<T>();
  for (int64_t i = 0; i < shape.size(); ++i) values[i] = static_cast<T>(random.Uniform(i) * limit);
  return blob;
}

// What synthetic data must suit. Planning finds it, with the layers that read labels left out.
struct NetNeeds {
  std::map<int, Shape> scores;    // By the index of a layer that compares them with labels.
  std::map<int, int64_t> limits;  // Of ids, by the index of an input layer.
};

NetNeeds FindNeeds(const NetSpec& net, const std::map<int, DataSpec>& specs, PlanOptions options) {
  std::vector<int> readers;
  for (const LayerSpec& layer : net.layers) {
    const bool reads_labels = layer.sources.size() > 1 && layer.sources[1].output != 0 &&
                              net.layers[layer.sources[1].layer].role == Role::kInput;
    if (!reads_labels && layer.role != Role::kLoss) continue;
    readers.push_back(layer.index);
    options.results.push_back(layer.sources[0]);
  }
  if (readers.empty()) return {};
  NetSpec part = Ancestry(net, options.results);
  std::vector<DataSpec> inputs;
  for (const LayerSpec* input : part.Inputs()) inputs.push_back(specs.at(input->index));
  ParamStore params(options.setting.dtype, 0);
  const NeuralNet planned(std::move(part), std::move(inputs), options, params);
  const Plan& plan = planned.plan();
  NetNeeds needs;
  for (size_t i = 0; i < readers.size(); ++i)
    needs.scores[readers[i]] = plan.tensors[plan.results[i]].spec.shape;
  for (const Node& node : plan.nodes) {
    for (const auto& [source, limit] : node.declared.integer_limits) {
      const int input = plan.tensors[node.sources[source]].input;
      if (input < 0) continue;
      int64_t& least = needs.limits.emplace(plan.spec.Inputs()[input]->index, limit).first->second;
      least = std::min(least, limit);
    }
  }
  return needs;
}

bool ReadsLabelsOf(const NetSpec& net, const LayerSpec& reader, const LayerSpec& input) {
  if (reader.sources.size() < 2 || &net.layers[reader.sources[1].layer] != &input) return false;
  return reader.sources[1].output != 0;
}

// `known` is a row of the real labels, if there is a file.
Blob RandomLabels(const LayerSpec& reader, const Shape& scores,
                  const std::optional<BlobSpec>& known, int64_t count, Random random) {
  using Scores = LossLayer::Scores;
  const auto layer = Registry::Global().Create<Layer>(reader.type);
  const auto* loss = dynamic_cast<const LossLayer*>(layer.get());
  if (loss != nullptr &&
      (loss->scores() == Scores::kValues || loss->scores() == Scores::kSigmoidLogits)) {
    return RandomBlob<float>(scores.Row().Batched(count), 1, random);
  }
  const SoftmaxLossProto& conf = reader.conf.softmaxloss_conf();
  // An image of scores has a label for each pixel, unless the job or its file says otherwise.
  if (!known && scores.rank() == 4 && (!conf.has_axis() || conf.axis() == 1))
    return RandomBlob<int32_t>({count, scores[2], scores[3]}, static_cast<double>(scores[1]),
                               random);
  int64_t each = known ? known->shape.size() : 1;
  if (conf.has_axis() && std::abs(conf.axis()) < scores.rank())
    each = scores.row_size() / scores[conf.axis()];
  const int64_t classes = scores.row_size() / each;
  return RandomBlob<int32_t>({count, each}, static_cast<double>(classes), random);
}

}  // namespace

std::vector<Dataset> SyntheticData(const Job& unchecked, int64_t wanted_rows) {
  Job job = Validated(unchecked);
  job.proto().clear_precision();  // Only shapes are wanted of the planning here.
  PlanOptions options = OptionsFor(job, Cpu());
  options.setting.libraries = false;
  const NetSpec net = *SelectNet(job, Phase::kTrain);
  const std::vector<const LayerSpec*> inputs = net.Inputs();
  std::vector<DataSpec> rows;
  rows.reserve(inputs.size());
  for (const LayerSpec* input : inputs) rows.push_back(RowSpec(*input, options.setting));
  const int64_t count = RowCount(net, rows, wanted_rows);
  std::map<int, DataSpec> specs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    specs[inputs[i]->index] = {WithRows(rows[i], count).features};
  }

  const NetNeeds needs = FindNeeds(net, specs, options);
  std::vector<Dataset> data;
  for (const LayerSpec* input : inputs) {
    const Random random = Random(options.setting.seed).Fork(data.size());
    const BlobSpec& features = specs[input->index].features;
    const std::optional<BlobSpec>& labels = rows[data.size()].labels;
    Dataset& made = data.emplace_back();
    const auto limit = needs.limits.find(input->index);
    if (limit != needs.limits.end() || input->conf.store_conf().integers()) {
      const bool bounded = limit != needs.limits.end() && limit->second < INT32_MAX;
      const auto ids = static_cast<double>(bounded ? limit->second : 2);
      made.features = ids <= 256 ? RandomBlob<uint8_t>(features.shape, ids, random)
                                 : RandomBlob<int32_t>(features.shape, ids, random);
    } else {
      made.features = features.dtype == DType::kUInt8
                          ? RandomBlob<uint8_t>(features.shape, 256, random)
                          : RandomBlob<float>(features.shape, 1, random);
    }
    const auto reader =
        std::find_if(net.layers.begin(), net.layers.end(),
                     [&](const LayerSpec& layer) { return ReadsLabelsOf(net, layer, *input); });
    if (reader == net.layers.end()) continue;
    made.labels =
        RandomLabels(*reader, needs.scores.at(reader->index), labels, count, random.Fork(0));
  }
  return data;
}

}  // namespace lamina
