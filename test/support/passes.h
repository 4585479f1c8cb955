// Which of the planner's optimising passes changed a plan.
#pragma once

#include <map>
#include <set>
#include <string>

#include "train/planned_job.h"

namespace lamina::test {

// Whether two tensors that the calls use start at the same place in the arena.
inline bool ReusesArena(const Plan& plan) {
  std::map<int64_t, int> first_at;
  bool reuses = false;
  const auto visit = [&](const std::vector<int>& tensors) {
    for (const int id : tensors) {
      if (id == kNoTensor) continue;
      const int root = plan.Root(id);
      const Tensor& tensor = plan.tensors[root];
      if (tensor.home != Tensor::Home::kArena || tensor.spec.bytes() == 0) continue;
      if (first_at.try_emplace(tensor.offset, root).first->second != root) reuses = true;
    }
  };
  for (const Call& call : plan.calls) ForEachRole(visit, call.operands);
  return reuses;
}

// Those that acted on the job's train net, by the names that disable_pass takes. Capture is never
// among them, since it leaves the plan as it is.
inline std::set<std::string> PassesThatAct(const Job& job, const std::string& device) {
  const PlannedJob planned(job, {device});
  const Plan& plan = planned.train_net().plan();
  std::set<std::string> passes;
  if (plan.persistent) return {kFusePass, kPersistentPass};
  for (const Call& call : plan.calls) {
    const Node& node = *call.node;
    if (!node.fusion.empty()) passes.insert({kFusePass, node.fusion});
    if (node.variant.starts_with("Cudnn") || node.variant.starts_with("Onednn")) {
      if (!node.spec->type.starts_with("kCudnn")) passes.insert(kLibrariesPass);
    }
    if (node.declared.note == "GEMM: microkernel") passes.insert(kMicrokernelPass);
    if (call.adds) passes.insert({kFusePass, kFuseSumPass});
    if (call.on_side_stream) passes.insert(kBranchPass);
  }
  for (const Param& param : planned.params().params()) {
    if (param.update == Param::Update::kInGemm || param.update == Param::Update::kByLayer)
      passes.insert({kFusePass, kFuseUpdatePass});
  }
  if (ReusesArena(plan)) passes.insert(kReuseMemoryPass);
  return passes;
}

}  // namespace lamina::test
