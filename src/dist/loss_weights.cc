#include "dist/loss_weights.h"

#include <algorithm>
#include <set>

#include "ops/elementwise.h"

namespace lamina {
namespace {

bool StartsGradient(const Call& call) {
  return call.kind == Call::Kind::kGradient && call.node->starts_gradient();
}

bool DependsOnLabels(const Node& node) {
  const auto& labels = node.declared.class_labels;
  return !labels.empty() && (labels[0].ignored || !labels[0].weights.empty());
}

// The forward ops that are needed to compute these tensors, which are identified by their roots.
std::vector<Op> OpsFor(const NeuralNet& net, std::set<int> tensors) {
  const Plan& plan = net.plan();
  std::vector<Op> ops;
  for (size_t i = plan.calls.size(); i-- > 0;) {
    const Call& call = plan.calls[i];
    const auto wanted = [&](int output) { return tensors.contains(output); };
    if (call.kind != Call::Kind::kFeature || std::ranges::none_of(call.operands.outputs, wanted))
      continue;
    for (const int source : call.operands.sources) tensors.insert(plan.Root(source));
    ops.insert(ops.begin(), net.ops()[i]);
  }
  return ops;
}

void Weigh(const std::vector<std::optional<Blob>>& blobs, const std::vector<bool>& wanted,
           const double* fraction, bool divides) {
  for (size_t i = 0; i < blobs.size(); ++i) {
    if (blobs[i] && (wanted.empty() || wanted[i]))
      RunOp(WeighOp{fraction, divides, blobs[i]->Reshaped({1, blobs[i]->size()})});
  }
}

}  // namespace

LossWeights::LossWeights(const NeuralNet& net, Ranks& ranks) : net_(&net), ranks_(&ranks) {
  const Plan& plan = net.plan();
  std::set<int> labels;
  for (size_t i = 0; i < plan.calls.size(); ++i) {
    const Node& node = *plan.calls[i].node;
    if (!StartsGradient(plan.calls[i]) || !DependsOnLabels(node)) continue;
    by_labels_.push_back(i);
    labels.insert(plan.Root(node.sources[node.declared.class_labels[0].source]));
  }
  if (!needs_counting()) return;
  labels_.emplace(OpsFor(net, labels), net.device(), false);
  fractions_ = Blob({net.batches().split.micro_batches, std::ssize(by_labels_)}, DType::kFloat64);
  selected_ = Blob({std::ssize(by_labels_)}, DType::kFloat64, net.device());
}

std::vector<Op> LossWeights::Ops() const {
  std::vector<Op> ops = net_->ops();
  for (size_t i = 0; i < ops.size(); ++i) {
    if (!StartsGradient(net_->plan().calls[i])) continue;
    const auto found = std::ranges::find(by_labels_, i);
    const double* counted = found == by_labels_.end()
                                ? nullptr
                                : selected_.data<double>() + (found - by_labels_.begin());
    ops[i].run = [run = ops[i].run, &blobs = net_->bindings()[i], counted](const StepRecord* step) {
      const double* fraction = counted != nullptr ? counted : &step->fraction_of_step;
      // The gradient that it passes through is weighted already.
      Weigh(blobs.output_grads, {}, fraction, true);
      run(step);
      Weigh(blobs.source_grads, blobs.wants_source_grads, fraction, false);
      Weigh(blobs.param_grads, blobs.wants_param_grads, fraction, false);
    };
  }
  return ops;
}

void LossWeights::Count(int64_t step) {
  if (!needs_counting()) return;
  const size_t losses = by_labels_.size();
  const std::span<double> fractions = fractions_.span<double>();
  const Blob totals(selected_.spec());
  fractions_.Zero();
  for (int64_t micro_batch = 0; micro_batch < net_->batches().MicroBatchesIn(step); ++micro_batch) {
    const StepRecord record = net_->batches().ShardAt(step, micro_batch);
    labels_->Run(0, 1, [&](int64_t) { return record; });
    for (size_t i = 0; i < losses && record.fraction_of_step > 0; ++i)
      totals.data<double>()[i] += fractions[micro_batch * losses + i] =
          WeightOfLabels(by_labels_[i], record.rows);
  }
  ranks_->AllReduce(totals);
  for (size_t i = 0; i < fractions.size(); ++i) {
    if (fractions[i] > 0) fractions[i] /= totals.data<double>()[i % losses];
  }
}

void LossWeights::Select(int64_t micro_batch) const {
  if (needs_counting()) selected_.CopyFrom(fractions_.Rows(micro_batch, 1));
}

double LossWeights::WeightOfLabels(size_t call, int64_t rows) const {
  const Declaration::ClassLabels& rule = net_->plan().calls[call].node->declared.class_labels[0];
  double total = 0;
  for (const int32_t label :
       net_->bindings()[call].sources[rule.source]->Rows(0, rows).ToVector<int32_t>()) {
    if (label != rule.ignored) total += rule.weights.empty() ? 1 : rule.weights[label];
  }
  return total;
}

}  // namespace lamina
