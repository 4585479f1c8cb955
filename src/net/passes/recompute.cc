// Activation recomputation, also called gradient checkpointing. Where the backward pass reads what
// a layer with `recompute` made, it reads a copy that is made again just before. The first copy
// then has no late reader, so PlaceTensors reuses its memory.
#include <map>
#include <set>
#include <utility>

#include "layers/formula/definition.h"
#include "layers/fusion.h"
#include "net/plan.h"

namespace lamina {
namespace {

bool RecomputesOutput(const Node& node) {
  return dynamic_cast<const OutputRecomputer*>(node.layer.get()) != nullptr;
}

// Running such a layer twice must change nothing.
bool AsksToBeRecomputed(const Node& node) {
  return node.spec->conf.recompute() && node.spec->role == Role::kOther &&
         node.declared.metrics.empty() && !node.declared.Has(Trait::kKeepsRowState) &&
         (RecomputesOutput(node) ||
          std::ranges::none_of(node.declared.params, &Declaration::Param::state));
}

// A batch norm keeps its source anyway. If only formulas keep its output, as in squeeze and
// excitation, a third of a net's memory may go to that, and it takes little time to make again.
bool IsWorthRecomputing(const Plan& plan, const Node& node) {
  if (!RecomputesOutput(node) || node.sources.size() > 1 ||
      !plan.options.Enabled(kReuseMemoryPass) ||
      plan.options.setting.device->kind() != DeviceKind::kGpu)
    return false;
  return std::ranges::all_of(plan.calls, [&](const Call& call) {
    const auto* reader = dynamic_cast<const HasFormula*>(call.node->layer.get());
    return call.kind != Call::Kind::kGradient || call.node->fusion == kFuseFormulaPass ||
           (reader != nullptr && reader->runs_formula()) ||
           std::ranges::none_of(call.operands.sources, [&](int source) {
             return source != kNoTensor && plan.Root(source) == node.outputs[0];
           });
  });
}

class Recomputer {
 public:
  explicit Recomputer(Plan& plan) : plan_(plan) {}

  void Run() {
    std::set<const Node*> chosen;
    for (const Node& node : plan_.nodes) {
      if (node.live() && (AsksToBeRecomputed(node) || IsWorthRecomputing(plan_, node)))
        chosen.insert(&node);
    }
    for (Call& call : std::exchange(plan_.calls, {})) {
      if (call.kind == Call::Kind::kGradient) {
        for (auto* read : {&call.operands.sources, &call.operands.outputs, &call.operands.buffers})
          UseCopies(*read);
      } else if (call.kind == Call::Kind::kFeature && chosen.contains(call.node)) {
        ForResults(call, [&](int tensor) { makers_[tensor] = plan_.calls.size(); });
      }
      plan_.calls.push_back(std::move(call));
    }
  }

 private:
  template <class Visit>
  void ForResults(Call& call, const Visit& visit) {
    for (int& tensor : call.operands.outputs) {
      if (plan_.Root(tensor) == tensor) visit(tensor);
    }
    for (size_t i = 0; i < call.operands.buffers.size(); ++i) {
      if (!RecomputesOutput(*call.node) || !call.node->declared.buffers[i].saved)
        visit(call.operands.buffers[i]);
    }
  }

  void UseCopies(std::vector<int>& tensors) {
    for (int& tensor : tensors) {
      if (tensor == kNoTensor || !makers_.contains(plan_.Root(tensor))) continue;
      const int root = plan_.Root(tensor);
      if (!copies_.contains(root)) Repeat(plan_.calls[makers_.at(root)]);
      tensor = plan_.AddView(copies_.at(root), Shape(plan_.tensors[tensor].spec.shape));
    }
  }

  void Repeat(Call call) {
    if (RecomputesOutput(*call.node)) call.part = Call::Part::kRecomputeOutput;
    UseCopies(call.operands.sources);
    ForResults(call, [&](int& tensor) {
      const int first = tensor;
      Tensor copy = plan_.tensors[first];
      copy.root = kNoTensor;
      tensor = copies_[first] = plan_.Add(std::move(copy));
    });
    plan_.calls.push_back(std::move(call));
  }

  Plan& plan_;
  std::map<int, size_t> makers_;  // The forward call of each tensor that is made again.
  std::map<int, int> copies_;
};

}  // namespace

void Recompute(Plan& plan) { Recomputer(plan).Run(); }

}  // namespace lamina
