#include <algorithm>
#include <utility>

#include "base/text.h"
#include "layers/fusion.h"
#include "net/passes/check_fusion.h"
#include "net/plan.h"
#include "net/variant.h"

namespace lamina {
namespace {

class Fuser {
 public:
  explicit Fuser(Plan& plan)
      : plan_(plan), readers_(plan.tensors.size()), trainable_(FindTrainable(plan)) {
    for (int i = 0; i < std::ssize(plan.nodes); ++i) {
      if (!plan.nodes[i].live()) continue;
      for (const int source : plan.nodes[i].sources) readers_[source].push_back(i);
    }
    for (const int result : plan.results) readers_[result].push_back(kCaller);
  }

  // At each layer, the rule that replaces the most wins.
  void Run() {
    const DeviceKind device = plan_.options.setting.device->kind();
    std::vector<std::pair<std::string, std::unique_ptr<Fusion>>> rules;
    for (const std::string& name : Registry::Global().Names<Fusion>(device)) {
      if (!plan_.options.Enabled(name)) continue;
      rules.emplace_back(name, Registry::Global().Create<Fusion>(name, device));
    }
    for (int head = 0; head < std::ssize(plan_.nodes); ++head) {
      std::vector<int> members = ChainFrom(head);
      if (members.empty()) continue;
      const Chain chain = Describe(members);
      Fusion::Replacement best;
      std::string best_name;
      for (const auto& [name, rule] : rules) {
        if (Fusion::Replacement match = CheckedMatch(*rule, name, chain);
            match.count > best.count || (match.count == best.count && match.preferred)) {
          best = std::move(match);
          best_name = name;
        }
      }
      members.resize(best.count);
      if (!members.empty()) Replace(members, std::move(best.layer), best_name);
    }
  }

 private:
  static constexpr int kCaller = -1;

  bool MayFuse(int i) const {
    if (i == kCaller) return false;
    const Node& node = plan_.nodes[i];
    return node.live() && node.computes() && node.fusion.empty() && !node.on_host &&
           node.declared.setting.dtype == plan_.options.setting.dtype &&
           !NamesALibrary(node.spec->type);
  }

  std::vector<int> ChainFrom(int i) const {
    std::vector<int> members;
    while (MayFuse(i) && std::ssize(members) < Chain::kLongest) {
      members.push_back(i);
      const Node& node = plan_.nodes[i];
      if (node.outputs.size() != 1 || readers_[node.outputs[0]].size() != 1) break;
      i = readers_[node.outputs[0]][0];
      if (i != kCaller && plan_.nodes[i].sources[0] != node.outputs[0]) break;
    }
    return members;
  }

  Chain Describe(const std::vector<int>& members) const {
    const Setting& setting = plan_.options.setting;
    Chain chain{.device = setting.device,
                .dtype = setting.dtype,
                .allows_tf32 = setting.allows_tf32,
                .whole_batch = setting.split.whole()};
    for (const int i : members) {
      const Node& node = plan_.nodes[i];
      const bool read = std::any_of(node.outputs.begin(), node.outputs.end(),
                                    [&](int output) { return !readers_[output].empty(); });
      const bool learns =
          plan_.spec.phase == Phase::kTrain && std::ranges::all_of(node.params, &Param::may_change);
      chain.entries.push_back(
          {node.layer.get(), &node.spec->conf, read,
           node.declared.outputs.empty() ? Shape() : node.declared.outputs[0].spec.shape, learns});
    }
    chain.source_is_trainable = trainable_[plan_.Root(plan_.nodes[members[0]].sources[0])];
    return chain;
  }

  void Replace(const std::vector<int>& members, std::unique_ptr<Layer> layer,
               const std::string& rule) {
    std::vector<int> sources;
    for (const int i : members) {
      const std::vector<int>& own = plan_.nodes[i].sources;
      sources.insert(sources.end(), own.begin() + (i == members.front() ? 0 : 1), own.end());
    }
    ReplaceNodes(plan_, members, std::move(sources), std::move(layer), rule);
  }

  Plan& plan_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> trainable_;
};

bool IsRead(const Plan& plan, const Node& node) {
  const auto has_output = [&](const std::vector<int>& tensors) {
    return std::ranges::find_first_of(tensors, node.outputs) != tensors.end();
  };
  return has_output(plan.results) || std::ranges::any_of(plan.nodes, [&](const Node& other) {
           return other.live() && has_output(other.sources);
         });
}

}  // namespace

void ReplaceNodes(Plan& plan, const std::vector<int>& members, std::vector<int> sources,
                  std::unique_ptr<Layer> layer, const std::string& rule) {
  Node fused;
  fused.sources = std::move(sources);
  for (const int i : members) {
    Node& node = plan.nodes[i];
    fused.name += (i == members.front() ? "" : "+") + node.name;
    fused.params.insert(fused.params.end(), node.params.begin(), node.params.end());
    node.state = Node::State::kAbsorbed;
    plan.summaries[i].node = members.back();
  }
  Node& last = plan.nodes[members.back()];
  fused.spec = last.spec;
  fused.outputs = last.outputs;
  const Layer& made = *layer;
  fused.variant = ClassName(typeid(made));
  fused.fusion = rule;
  fused.declared.setting = last.declared.setting;
  fused.layer = std::move(layer);
  Declare(plan, fused, *plan.nodes[members.front()].spec);
  if (fused.declared.outputs.empty() && last.spec->role == Role::kLoss && !IsRead(plan, last)) {
    fused.outputs.clear();
    last.declared.outputs.clear();
  }
  CheckReplacement(plan, fused, last);
  last = std::move(fused);
}

void Fuse(Plan& plan) {
  if (plan.options.Enabled(kFusePass)) Fuser(plan).Run();
}

}  // namespace lamina
