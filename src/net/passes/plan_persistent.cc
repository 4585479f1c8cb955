#include <algorithm>
#include <map>
#include <utility>

#include "base/align.h"
#include "layers/lowerable.h"
#include "net/plan.h"
#include "net/variant.h"
#include "persistent/launcher.h"
#include "runtime/module.h"

namespace lamina {
namespace {

using persistent::kMostWarps;
using persistent::Launcher;
using persistent::Program;
using persistent::Team;

// Ids and labels travel as fp32, and offsets in the workspace as int32.
constexpr int64_t kMostId = 1 << 24;
constexpr int64_t kMostWorkspaceFloats = 1 << 26;
constexpr int64_t kLongestAxis = 1 << 19;  // A task counts its tiles in 16 bits.
// For a step on one multiprocessor. It keeps a launch short, and leaves an embedding of very many
// ids to its own kernel.
constexpr double kMostCycles = 1e8;

const Lowerable* AsLowerable(const Node& node) {
  return NamesALibrary(node.spec->type) ? nullptr
                                        : dynamic_cast<const Lowerable*>(node.layer.get());
}

class NetLowering {
 public:
  NetLowering(const Plan& plan, int64_t batch, Team team)
      : plan_(plan),
        builder_(team, static_cast<int>(batch),
                 plan.options.learns ? std::optional(plan.options.update.value().task->rule)
                                     : std::nullopt) {
    for (const Node& node : plan.nodes) {
      if (!node.live() || !node.computes()) continue;
      for (const int source : node.sources) ++readers_[plan.Root(source)];
    }
  }

  std::optional<PersistentPlan> Run() && {
    for (const Node& node : plan_.nodes) {
      if (node.live() && node.computes() && !Add(node)) return std::nullopt;
    }
    return PersistentPlan{std::move(builder_).Finish(), std::move(params_)};
  }

 private:
  bool IsFlat(int id) const {
    const Tensor& tensor = plan_.tensors[id];
    const Shape& shape = tensor.spec.shape;
    return shape.rank() > 0 && shape[0] == builder_.batch() &&
           shape.size() <= kMostWorkspaceFloats &&
           std::max(shape[0], shape.row_size()) <= kLongestAxis &&
           (tensor.layout == Layout::kPlanar || !LayoutMatters(shape));
  }

  bool Add(const Node& node) {
    const auto is_small = [](const auto& each) { return each.second <= kMostId; };
    if (!std::ranges::all_of(node.outputs, [&](int id) { return IsFlat(id); }) ||
        !std::ranges::all_of(node.declared.integer_limits, is_small))
      return false;
    Lowerable::Operands layer{.source_specs = node.declared.sources, .first_metric = metrics_};
    if (node.spec->role == Role::kInput) {
      layer.first_array = 2 * plan_.tensors[node.sources[0]].input;
    } else {
      for (const int source : node.sources) {
        if (!IsFlat(source) || !values_.contains(plan_.Root(source))) return false;
        layer.sources.push_back(values_.at(plan_.Root(source)));
      }
    }
    for (size_t i = 0; i < node.params.size(); ++i) {
      const Param* param = node.params[i];
      if (param->users > 1 || param->shape.size() > kMostWorkspaceFloats ||
          !IsFullPrecision(param->dtype))
        return false;
      layer.params.push_back(builder_.AddParam(node.declared.params[i].shape, param->may_change()));
      params_[layer.params.back().index] = param;
    }
    const Lowerable::Lowered outputs = AsLowerable(node)->Lower(builder_, layer);
    if (!outputs) return false;
    for (size_t i = 0; i < outputs->size(); ++i) {
      builder_.SetReaders((*outputs)[i], readers_[node.outputs[i]]);
      values_[node.outputs[i]] = (*outputs)[i];
    }
    metrics_ += static_cast<int>(node.declared.metrics.size());
    return true;
  }

  const Plan& plan_;
  persistent::Builder builder_;
  std::map<int, int> readers_;  // These two are by tensor.
  std::map<int, persistent::Value> values_;
  std::map<int, const Param*> params_;
  int metrics_ = 0;
};

// The kernel also updates the padding, whose gradient is 0.
bool KeepsZeros(const UpdateRule& rule) {
  constexpr double kLeastEpsilon = 1e-30;
  const bool divides = rule.kind != UpdateRule::kSgd && rule.kind != UpdateRule::kMomentum &&
                       rule.kind != UpdateRule::kNesterov;
  return (!divides || rule.epsilon >= kLeastEpsilon) && rule.clip_low <= 0 && rule.clip_high >= 0;
}

bool SuitsKernel(const Plan& plan, const Batches& batches) {
  const PlanOptions& options = plan.options;
  const bool trains = plan.spec.phase == Phase::kTrain;
  // A lone net's validation is quick anyway, and so gives the scores that `lamina test` does.
  const bool wanted =
      trains ? options.learns && options.update && KeepsZeros(options.update->task->rule)
             : options.members > 1;
  return wanted && plan.is_mlp && options.Enabled(kFusePass) && options.Enabled(kPersistentPass) &&
         options.setting.dtype == DType::kFloat32 && options.results.empty() &&
         batches.rows + batches.batch_size < INT32_MAX;
}

// The lowering, of those that fit the card, with which all members should take the least time.
std::optional<PersistentPlan> LowerForFastestTeam(const Plan& plan, int64_t batch,
                                                  const Launcher::Limits& limits) {
  const int members = plan.options.members;
  const bool tf32x3 = !plan.options.setting.allows_tf32;
  const int share = std::clamp(limits.multiprocessors / members, 1, limits.largest_team);
  std::vector<Team> teams{{share, kMostWarps, false, tf32x3}, {1, kMostWarps, true, tf32x3}};
  if (members > limits.multiprocessors) teams.push_back({1, kMostWarps / 2, true, tf32x3});
  std::optional<PersistentPlan> best;
  const auto cycles = [&](const Program& program) {
    return program.cycles * static_cast<double>(CeilDiv(members, limits.TeamsAtOnce(program.team)));
  };
  for (size_t i = 0; i < teams.size(); ++i) {
    const Team team = teams[i];
    std::optional<PersistentPlan> lowered = NetLowering(plan, batch, team).Run();
    if (!lowered) break;
    const Program& program = lowered->program;
    if (program.global_floats > kMostWorkspaceFloats || program.cycles * team.blocks > kMostCycles)
      continue;
    if (program.shared_bytes() <= limits.SharedBytes(team)) {
      if (!best || cycles(program) < cycles(best->program)) best = std::move(lowered);
    } else if (!team.in_shared_memory && 2 * team.blocks <= limits.largest_team) {
      teams.push_back(
          {2 * team.blocks, kMostWarps, false, tf32x3});  // Each block gets fewer tasks.
    }
  }
  return best;
}

int64_t WeightsOf(const Plan& plan) {
  int64_t weights = 0;
  for (const Node& node : plan.nodes) {
    for (const Param* param : node.params) weights += node.live() ? param->shape.size() : 0;
  }
  return weights;
}

// The kernel's GEMMs have no pipeline in shared memory, so separate kernels are faster for a large
// net. These limits, and those of ChooseExecutor, come from timing 100 nets both ways on an H200.
bool IsLarge(int64_t weights, int64_t batch) {
  return weights > 1 << 23 || weights * batch > int64_t{1} << 31;
}

}  // namespace

void PlanPersistent(Plan& plan, const Batches& batches) {
  const auto is_lowerable = [](const Node& node) {
    return !node.live() || !node.computes() || (AsLowerable(node) != nullptr && !node.on_host);
  };
  plan.is_mlp = plan.options.setting.split.whole() && std::ranges::all_of(plan.nodes, is_lowerable);
  Device& device = *plan.options.setting.device;
  const Registry& registry = Registry::Global();
  if (!SuitsKernel(plan, batches) || registry.Find<Launcher>(kBuiltIn, device.kind()) == nullptr)
    return;
  const Launcher::Limits limits =
      registry.Create<Launcher>(kBuiltIn, device.kind())->LimitsOf(device);
  if (limits.multiprocessors > 0 && !IsLarge(WeightsOf(plan), batches.batch_size))
    plan.persistent = LowerForFastestTeam(plan, batches.batch_size, limits);
}

// If the fusions have left a lone net only a few calls, its graph has fewer kernels than its
// program has phases. That decides as long as the batch is small.
void ChooseExecutor(Plan& plan, const Batches& batches) {
  constexpr size_t kFewCalls = 5;
  constexpr double kCyclesOfShortestGraph = 22000;
  const bool is_small = batches.batch_size <= (WeightsOf(plan) < 1 << 18 ? 256 : 128);
  if (plan.persistent && plan.options.members == 1 && plan.calls.size() <= kFewCalls && is_small &&
      plan.persistent->program.cycles > kCyclesOfShortestGraph)
    plan.persistent.reset();
}

}  // namespace lamina
