#include "net/neural_net.h"

#include <map>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "data/stream.h"
#include "job/table_inputs.h"
#include "layers/fusion.h"
#include "layers/input/store_input.h"
#include "net/adapter.h"
#include "net/net_buckets.h"
#include "ops/elementwise.h"
#include "runtime/gpu_device.h"

namespace lamina {
namespace {

Op MakeOp(const Call& call, const Bindings& blobs, Phase phase, const Blob& loss_scale,
          const Blob& param_staging) {
  const Node& node = *call.node;
  if (call.kind == Call::Kind::kZero) {
    return {node.name + " zero", [&blobs](const StepRecord*) { blobs.outputs[0]->Zero(); }};
  }
  if (call.kind == Call::Kind::kAccumulate) {
    return {node.name + " accumulate", [&blobs](const StepRecord*) {
              RunOp(AddOp{*blobs.outputs[0], *blobs.sources[0], *blobs.outputs[0]});
            }};
  }
  if (call.kind == Call::Kind::kJoin) {
    return {node.name + " join",
            [&blobs](const StepRecord*) { GpuDevice::Of(*blobs.device).Join(); }};
  }
  const bool gradient = call.kind == Call::Kind::kGradient;
  const auto method = [&node, gradient, phase, part = call.part](const Pass& pass) {
    At(node.spec->place, [&] {
      if (part == Call::Part::kPackParams)
        return dynamic_cast<const ParamPacker&>(*node.layer).PackParams(pass);
      if (part == Call::Part::kRecomputeOutput)
        return dynamic_cast<const OutputRecomputer&>(*node.layer).RecomputeOutput(pass);
      gradient ? node.layer->ComputeGradient(pass) : node.layer->ComputeFeature(phase, pass);
    });
  };
  const auto run =
      Adapt(blobs, node.declared, gradient, node.starts_gradient() ? loss_scale : Blob(), method,
            call.on_side_stream ? Blob() : param_staging);
  if (!call.on_side_stream)
    return {node.name + (gradient ? " backward" : " forward"), run, node.on_host};
  return {node.name + (gradient ? " backward" : " packing") + ", on the side stream",
          [&blobs, run](const StepRecord* step) {
            GpuDevice::Of(*blobs.device).OnSideStream([&] { run(step); });
          }};
}

// What the targets that a node reads were divided by.
double TargetScale(const Plan& plan, const Node& node) {
  if (node.sources.size() < 2) return 1;
  const Tensor& targets = plan.tensors[plan.Root(node.sources[1])];
  return targets.labels
             ? ScaleOf(plan.spec.Inputs()[targets.input]->conf.table_conf().found().target())
             : 1;
}

// Where a layer has several metrics of one name, such as one for each class, it reports the mean of
// those that have counted anything. Losses add up instead.
std::map<std::string, double> MeansOfNode(const Node& node, const Blob& sums) {
  std::map<std::string, Metric> by_name;
  for (int i = 0; i < std::ssize(node.declared.metrics); ++i) {
    const std::string& name = node.declared.metrics[i];
    const Blob slots = sums.Rows(node.first_metric + i, 1);
    const bool counted = std::ranges::any_of(slots.span<double>(), [](double x) { return x != 0; });
    by_name[name].Add(MeanOf(name, slots), counted && name != "loss" ? 1 : 0);
  }
  std::map<std::string, double> means;
  for (const auto& [name, all] : by_name) means[name] = all.sum / std::max(all.count, 1.0);
  return means;
}

// Named as the comment on Scores says.
std::map<std::string, double> Means(const Plan& plan, const Blob& sums) {
  std::map<std::string, std::vector<std::pair<std::string, double>>> by_name;
  for (const Node& node : plan.nodes) {
    if (!node.live()) continue;
    for (const auto& [name, mean] : MeansOfNode(node, sums)) {
      by_name[name].emplace_back(node.spec->name(),
                                 mean * (name == "rmse" ? TargetScale(plan, node) : 1));
    }
  }
  std::map<std::string, double> values;
  for (const auto& [name, means] : by_name) {
    for (const auto& [layer, mean] : means) {
      if (name == "loss" || layer == means[0].first) values[name] += mean;
      if (means.size() > 1) values[fmt::format("{}.{}", layer, name)] = mean;
    }
  }
  return values;
}

}  // namespace

NeuralNet::NeuralNet(NetSpec spec, std::vector<DataSpec> inputs, PlanOptions options,
                     ParamStore& params)
    : plan_{std::move(spec), std::move(inputs), std::move(options)}, params_(&params) {
  plan_.options.setting.phase = plan_.spec.phase;
  FindBatches();
  if (!plan_.options.buckets.empty()) CutRowsTo(plan_.options.buckets.back(), plan_.spec);
  SetUpLayers(plan_, params);
  SplitBatch(plan_, batches_);
  CheckBatchAxis();
  DropUnused(plan_);
  PlanPersistent(plan_, batches_);
  Fuse(plan_);
  FuseFormulas(plan_);
  ListCalls(plan_);
  FuseUpdates(plan_);
  FuseSums(plan_);
  Recompute(plan_);
  Branch(plan_);
  PlaceTensors(plan_);
  ChooseExecutor(plan_, batches_);
  plan_.arena_bytes += ParamStagingBytes(plan_);
  PlanBuckets(params);
}

void NeuralNet::FindBatches() {
  const std::vector<const LayerSpec*> layers = plan_.spec.Inputs();
  const BatchSplit& split = plan_.options.setting.split;
  for (size_t i = 0; i < layers.size(); ++i) {
    const StoreProto& store = layers[i]->conf.store_conf();
    if (store.batchsize_size() != 1) {
      Fail("{}: it needs one store_conf {{ batchsize: N }}, and has {}", layers[i]->place,
           store.batchsize_size());
    }
    const Batches own{plan_.inputs[i].features.shape[0], store.batchsize(0),
                      store.wrap() && !plan_.options.once_through, 0, split};
    if (own.batch_size < int64_t{split.ranks} * split.micro_batches) {
      Fail("{}: batchsize is {}, which is the total, and too few rows for {}", layers[i]->place,
           own.batch_size, DescribeParts(split));
    }
    if (store.random_skip() > 0 && !store.wrap())
      Warn("{}: random_skip has no effect without wrap", layers[i]->place);
    if (i == 0) {
      batches_ = own;
      const uint64_t draw = Random(plan_.options.setting.seed).Bits(StableHash("random skip"));
      if (own.wraps)
        batches_.skip = static_cast<int64_t>(
            draw % (static_cast<uint64_t>(store.random_skip()) + 1) % own.rows);
    }
    if (own.wraps != batches_.wraps)
      Fail("{}: it and input layer \"{}\" must both wrap or both not", layers[i]->place,
           layers[0]->name());
    if (own.rows != batches_.rows || own.batch_size != batches_.batch_size) {
      Fail("{}: it has {} in batches of {}, and input layer \"{}\" has {} in batches of {}",
           layers[i]->place, Plural(own.rows, "row"), own.batch_size, layers[0]->name(),
           FormatCount(batches_.rows), batches_.batch_size);
    }
    if (plan_.options.learns && store.shuffle() != layers[0]->conf.store_conf().shuffle()) {
      Fail(
          "{}: it and input layer \"{}\" must both shuffle or both not, to keep their rows "
          "together",
          layers[i]->place, layers[0]->name());
    }
  }
}

// A step knows its real rows only for the whole batch.
void NeuralNet::CheckBatchAxis() const {
  for (const Node& node : plan_.nodes) {
    if (node.declared.Has(Trait::kChangesBatch) &&
        !plan_.spec.Inputs()[0]->conf.store_conf().wrap()) {
      Fail(
          "{}: axis 0 is the batch, which only a net whose input wraps may cut or join; for "
          "features or channels, give the axis as 1",
          node.spec->place);
    }
    const bool counts_rows = !node.declared.metrics.empty() || node.spec->role == Role::kOutput ||
                             std::ranges::any_of(node.declared.params, &Declaration::Param::state);
    const int64_t rows =
        node.declared.sources[0].shape.rank() > 0 ? node.declared.sources[0].shape[0] : 0;
    if (node.spec->role == Role::kInput || !counts_rows || rows == batches_.shard_size()) continue;
    Fail("{}: it gets {}, and needs the whole batch of {}; join the parts first", node.spec->place,
         Plural(rows, "row"), batches_.shard_size());
  }
}

void NeuralNet::Bind(std::vector<BoundInput> inputs, const Blob& arena) {
  inputs_ = std::move(inputs);
  arena_ = arena;
  if (!plan_.options.is_copy) metrics_ = Blob(MetricsSpec(plan_.num_metrics), device());
  for (NeuralNet& copy : shorter_) {
    copy.metrics_ = metrics_;
    copy.Bind(inputs_, arena);
  }
  if (plan_.persistent) persistent_.emplace(plan_, batches_.batch_size, *params_, inputs_);
  for (const Call& call : plan_.calls) bindings_.push_back(BindCall(call));
  const int64_t staged = ParamStagingBytes(plan_);
  const Blob param_staging = arena_.View({{staged}, DType::kUInt8}, plan_.arena_bytes - staged);
  for (size_t i = 0; i < bindings_.size(); ++i) {
    ops_.push_back(MakeOp(plan_.calls[i], bindings_[i], plan_.spec.phase, params_->loss_scale(),
                          param_staging));
    const Node& node = *plan_.calls[i].node;
    if (!node.declared.streamed) continue;
    ops_.back().stage = [stream = inputs_[plan_.tensors[node.sources[0]].input].stream,
                         order = dynamic_cast<const StoreInputLayer&>(*node.layer).order()](
                            int64_t step) { stream->Stage(step, order); };
  }
}

std::optional<Blob> NeuralNet::BlobOf(int id) const {
  if (id == kNoTensor) return std::nullopt;
  const Tensor& tensor = plan_.tensors[id];
  if (tensor.home == Tensor::Home::kArena) {
    return arena_.View(tensor.spec, plan_.tensors[tensor.root].offset);
  }
  if (tensor.home == Tensor::Home::kData) {
    const Dataset& data = inputs_[tensor.input].data;
    return tensor.labels ? data.labels : data.features;
  }
  if (tensor.home == Tensor::Home::kParam && tensor.param->dtype != params_->dtype())
    return params_->Value(*tensor.param).Reshaped(tensor.spec.shape);  // The adapter converts it.
  const Blob& values =
      tensor.spec.dtype == params_->dtype() ? params_->values() : params_->half_copy();
  const Blob& flat = tensor.home == Tensor::Home::kParam ? values : params_->grads();
  return ParamStore::Slice(flat, *tensor.param).Reshaped(tensor.spec.shape);
}

Bindings NeuralNet::BindCall(const Call& call) const {
  Bindings bindings;
  ForEachRole(
      [&](const std::vector<int>& tensors, std::vector<std::optional<Blob>>& blobs) {
        for (const int tensor : tensors) blobs.push_back(BlobOf(tensor));
      },
      call.operands, bindings);
  bindings.device = &device();
  if (const Setting& setting = plan_.options.setting; setting.split.ranks > 1) {
    bindings.all_reduce = [ranks = setting.ranks, on_host = call.node->on_host](const Blob& blob) {
      on_host ? ranks->AllReduce(blob) : ranks->all_reducer().AllReduce(blob);
    };
  }
  bindings.metrics =
      metrics_.Rows(call.node->first_metric, std::ssize(call.node->declared.metrics));
  bindings.wants_source_grads = call.wants_source_grads;
  bindings.wants_param_grads = call.wants_param_grads;
  return bindings;
}

Scores NeuralNet::ReadScores(int64_t rows, Ranks& ranks) const {
  const Blob sums = metrics_.To(Cpu());
  ranks.AllReduce(sums);
  return {rows, Means(plan_, sums)};
}

std::vector<std::string> NeuralNet::ScoreNames() const {
  std::vector<std::string> names;
  for (const auto& [name, mean] : Means(plan_, Blob(MetricsSpec(plan_.num_metrics)))) {
    names.push_back(name);
  }
  return names;
}

}  // namespace lamina
