#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/fail.h"
#include "net/plan.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

class Lister {
 public:
  explicit Lister(Plan& plan)
      : plan_(plan), trainable_(FindTrainable(plan)), grad_of_(plan.tensors.size(), kNoTensor) {}

  void Run() {
    for (Node& node : plan_.nodes) {
      if (node.live() && node.computes()) Forward(node);
    }
    if (plan_.spec.phase != Phase::kTrain) return;
    for (size_t i = plan_.calls.size(); i-- > 0;) Backward(Call(plan_.calls[i]));
  }

 private:
  void Forward(Node& node) {
    node.first_metric = plan_.num_metrics;
    plan_.num_metrics += static_cast<int>(node.declared.metrics.size());
    Call call{Call::Kind::kFeature, &node};
    call.operands.sources = node.sources;
    call.operands.outputs = node.outputs;
    for (size_t i = 0; i < node.params.size(); ++i) {
      call.operands.params.push_back(
          plan_.Add({.spec = {node.declared.params[i].shape, node.declared.ParamType(i)},
                     .home = Tensor::Home::kParam,
                     .param = node.params[i]}));
    }
    for (const auto& buffer : node.declared.buffers) {
      call.operands.buffers.push_back(plan_.Add({buffer.spec}));
    }
    plan_.calls.push_back(std::move(call));
  }

  // Lists the gradient call that answers a forward one, if a loss and a param both need it.
  void Backward(const Call& forward) {
    const Node& node = *forward.node;
    const bool reached = std::any_of(node.outputs.begin(), node.outputs.end(), [&](int output) {
      return plan_.Root(output) == output && grad_of_[output] != kNoTensor;
    });
    if (reached && node.spec->role == Role::kLoss) {
      Fail(
          "{}: another loss depends on its output, and no gradient passes back through a loss; "
          "let that one read the layer before it",
          node.spec->place);
    }
    Call call{Call::Kind::kGradient, &node};
    for (size_t i = 0; i < node.sources.size(); ++i) {
      call.wants_source_grads.push_back(trainable_[plan_.Root(node.sources[i])] &&
                                        IsFloating(node.declared.sources[i].dtype));
    }
    for (const Param* param : node.params) call.wants_param_grads.push_back(param->may_change());
    if (!(reached || node.starts_gradient())) return;
    if (!call.wants_a_source() && !call.wants_a_param()) return;

    KeepWhatIsRead(forward.operands, call);
    for (const int output : node.outputs)
      call.operands.output_grads.push_back(OutputGrad(node, output));
    std::vector<Call> sums;
    for (size_t i = 0; i < node.sources.size(); ++i) {
      // A layer may write the gradient of any source that it sees as floating point.
      const BlobSpec& seen = node.declared.sources[i];
      const BlobSpec made = plan_.tensors[node.sources[i]].spec;
      if (call.wants_source_grads[i] && MayPassOn(node, static_cast<int>(i))) {
        const int passed = plan_.AddView(call.operands.output_grads[0], made.shape);
        shared_.insert(plan_.Root(passed));
        Collect(node, passed, grad_of_[plan_.Root(node.sources[i])], sums);
        call.wants_source_grads[i] = false;
        call.operands.source_grads.push_back(kNoTensor);
        continue;
      }
      const int grad =
          IsFloating(seen.dtype) ? plan_.Add({IsFloating(made.dtype) ? made : seen}) : kNoTensor;
      call.operands.source_grads.push_back(grad);
      if (call.wants_source_grads[i])
        Collect(node, grad, grad_of_[plan_.Root(node.sources[i])], sums);
    }
    for (size_t i = 0; i < node.params.size(); ++i) {
      const int grad =
          plan_.Add({{node.declared.params[i].shape, MasterType(plan_.options.setting.dtype)}});
      call.operands.param_grads.push_back(grad);
      if (call.wants_param_grads[i]) CollectForParam(node, grad, *node.params[i], sums);
    }
    if (call.wants_a_source() || call.wants_a_param()) plan_.calls.push_back(std::move(call));
    plan_.calls.insert(plan_.calls.end(), sums.begin(), sums.end());
  }

  // Whether the gradient of the node's output can serve as that of its source, with no copy. The
  // layer that then reads it must leave it as it is, which a plugin's layer never had to promise,
  // and which is not so where a loss's gradient is weighted.
  bool MayPassOn(const Node& node, int source) const {
    if (!node.declared.passed_gradients.contains(source) || !plan_.options.Enabled(kFusePass) ||
        !plan_.options.Enabled(kFuseSumPass))
      return false;
    const int root = plan_.Root(node.sources[source]);
    const auto may_write_it = [&](const Node& maker) {
      return maker.live() && std::ranges::count(maker.outputs, root) > 0 &&
             (maker.spec->conf.has_user_type() || maker.starts_gradient());
    };
    return plan_.tensors[root].spec.dtype == plan_.tensors[node.outputs[0]].spec.dtype &&
           !IsShared(grad_of_[root]) && std::ranges::none_of(plan_.nodes, may_write_it);
  }
  bool IsShared(int grad) const { return grad != kNoTensor && shared_.contains(plan_.Root(grad)); }

  void KeepWhatIsRead(const Operands<int>& forward, Call& call) {
    const Declaration& declared = call.node->declared;
    Operands<int>& kept = call.operands = forward;
    for (size_t i = 0; i < kept.sources.size(); ++i) {
      if (!declared.reads_source(i)) kept.sources[i] = kNoTensor;
    }
    if (!declared.reads_outputs()) kept.outputs.assign(kept.outputs.size(), kNoTensor);
    for (size_t i = 0; i < kept.buffers.size(); ++i) {
      if (!declared.buffers[i].saved) kept.buffers[i] = plan_.Add({declared.buffers[i].spec});
    }
  }

  int OutputGrad(const Node& node, int output) {
    const BlobSpec spec = plan_.tensors[output].spec;
    // A view's readers give their gradients straight to what it views.
    if (node.spec->role == Role::kLoss || plan_.Root(output) != output || !IsFloating(spec.dtype)) {
      return kNoTensor;
    }
    if (grad_of_[output] != kNoTensor) return plan_.AddView(grad_of_[output], spec.shape);
    const int zeros = plan_.Add({spec});
    plan_.calls.push_back({Call::Kind::kZero, &node, {.outputs = {zeros}}});
    return zeros;
  }

  // The first part of a gradient becomes the total, and later ones are added to it. If others read
  // the total, it is added to the new part instead.
  void Collect(const Node& node, int part, int& total, std::vector<Call>& sums) const {
    if (total == kNoTensor) {
      total = part;
    } else {
      if (IsShared(total)) std::swap(part, total);
      sums.push_back({Call::Kind::kAccumulate, &node, {.sources = {part}, .outputs = {total}}});
    }
  }

  void CollectForParam(const Node& node, int part, Param& param, std::vector<Call>& sums) {
    int& total = param_grads_.emplace(&param, kNoTensor).first->second;
    if (total == kNoTensor && plan_.options.learns) {
      plan_.tensors[part].home = Tensor::Home::kParamGrad;
      plan_.tensors[part].param = &param;
      param.update = Param::Update::kByUpdater;
    }
    Collect(node, part, total, sums);
  }

  Plan& plan_;
  std::vector<bool> trainable_;
  std::vector<int> grad_of_;
  std::set<int> shared_;  // The roots of gradients that have been passed on.
  std::map<const Param*, int> param_grads_;
};

}  // namespace

std::vector<bool> FindTrainable(const Plan& plan) {
  std::vector<bool> trainable(plan.tensors.size());
  if (plan.spec.phase != Phase::kTrain) return trainable;
  for (const Node& node : plan.nodes) {
    if (!node.live() || node.spec->role == Role::kOutput) continue;
    const bool depends = std::ranges::any_of(node.params, &Param::may_change) ||
                         std::any_of(node.sources.begin(), node.sources.end(),
                                     [&](int source) { return trainable[plan.Root(source)]; });
    for (const int output : node.outputs) {
      trainable[output] = depends && IsFloating(plan.tensors[output].spec.dtype);
    }
  }
  return trainable;
}

void ListCalls(Plan& plan) { Lister(plan).Run(); }

}  // namespace lamina
