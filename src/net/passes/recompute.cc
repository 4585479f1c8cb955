// Activation recomputation, also called gradient checkpointing. Where the backward pass reads what
// a layer with `recompute` made, it reads a copy that is made again just before. The first copy
// then has no late reader, so PlaceTensors reuses its memory.
#include <map>
#include <utility>

#include "net/plan.h"

namespace lamina {
namespace {

// Running such a layer twice must change nothing.
bool IsRecomputed(const Call& call) {
  const Node& node = *call.node;
  return call.kind == Call::Kind::kFeature && node.spec->conf.recompute() &&
         node.spec->role == Role::kOther && node.declared.metrics.empty() &&
         !node.declared.Has(Trait::kKeepsRowState) &&
         std::ranges::none_of(node.declared.params, &Declaration::Param::state);
}

class Recomputer {
 public:
  explicit Recomputer(Plan& plan) : plan_(plan) {}

  void Run() {
    for (Call& call : std::exchange(plan_.calls, {})) {
      if (call.kind == Call::Kind::kGradient) {
        for (auto* read : {&call.operands.sources, &call.operands.outputs, &call.operands.buffers})
          UseCopies(*read);
      } else if (IsRecomputed(call)) {
        ForResults(call, [&](int tensor) { makers_[tensor] = plan_.calls.size(); });
      }
      plan_.calls.push_back(std::move(call));
    }
  }

 private:
  template <class Visit>
  void ForResults(Call& call, const Visit& visit) {
    for (auto* made : {&call.operands.outputs, &call.operands.buffers}) {
      for (int& tensor : *made) {
        if (plan_.Root(tensor) == tensor) visit(tensor);
      }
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
