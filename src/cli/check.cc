#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/text.h"
#include "cli/rank_flags.h"
#include "dist/gradient_all_reduce.h"
#include "model/input_statistics.h"
#include "model/load_weights.h"
#include "report/net_graph.h"
#include "train/ensemble.h"
#include "train/workspace.h"

namespace lamina::cli {
namespace {

struct LayerRow {
  std::string name, type, variant;
  std::vector<Shape> shapes;
  int64_t params;
};

std::vector<LayerRow> RowsOf(const Plan& plan) {
  std::vector<LayerRow> rows;
  for (const LayerSummary& summary : plan.summaries) {
    const Node& node = plan.nodes[summary.node];
    std::string variant = node.variant;
    if (node.on_host) variant += ", on the host";
    if (!node.declared.note.empty()) variant += ", " + node.declared.note;
    const DType own = node.declared.setting.dtype;
    if (own != plan.options.setting.dtype) variant += fmt::format(", in {}", NameOf(own));
    if (node.name != summary.spec->name()) variant += ", as " + node.name;
    if (plan.persistent) variant = "in the persistent kernel";
    if (!node.computes()) variant = "a view";
    if (node.state == Node::State::kUnused) variant = "not run: no score depends on it";
    rows.push_back(
        {summary.spec->name(), summary.spec->type, variant, summary.shapes, summary.params});
  }
  return rows;
}

// What each rule made, by the name that disable_pass takes.
std::map<std::string, std::vector<std::string>> FusionsOf(const Plan& plan) {
  std::map<std::string, std::vector<std::string>> fusions;
  if (plan.persistent) return {{kPersistentPass, {"the whole net"}}};
  for (const Node& node : plan.nodes) {
    if (!node.live()) continue;
    if (!node.fusion.empty()) fusions[node.fusion].push_back(node.name);
    for (const Param* param : node.params) {
      if (plan.options.learns &&
          (param->update == Param::Update::kInGemm || param->update == Param::Update::kByLayer)) {
        fusions[kFuseUpdatePass].push_back(param->name);
      }
    }
  }
  for (const Call& call : plan.calls) {
    if (call.adds) fusions[kFuseSumPass].push_back(call.node->name);
    if (call.on_side_stream) fusions[kBranchPass].push_back(call.node->name);
  }
  return fusions;
}

std::string ToText(const NeuralNet& net) {
  std::vector<std::vector<std::string>> table{{"  layer", "type", "output", "params", "variant"}};
  for (const LayerRow& row : RowsOf(net.plan())) {
    std::string shapes;
    for (const Shape& shape : row.shapes) shapes += (shapes.empty() ? "" : " ") + shape.ToString();
    table.push_back({"  " + row.name, row.type, shapes,
                     row.params > 0 ? FormatCount(row.params) : "", row.variant});
  }
  std::string text = fmt::format("{} net: {} in batches of {}\n{}", NameOf(net.plan().spec.phase),
                                 Plural(net.batches().rows, "row"),
                                 FormatCount(net.batches().batch_size), FormatTable(table));
  if (!net.batches().split.whole()) text += fmt::format("  {}\n", DescribeShards(net.batches()));
  if (const std::vector<int64_t>& buckets = net.plan().options.buckets; !buckets.empty())
    text += fmt::format("  length buckets: {} steps\n", fmt::join(buckets, ", "));
  if (const auto& persistent = net.plan().persistent) {
    const persistent::Team& team = persistent->program.team;
    return text + fmt::format("  {}: the whole step in one kernel, on {}{}\n\n", kPersistentPass,
                              Plural(team.blocks, "multiprocessor"),
                              team.in_shared_memory ? ", in its shared memory" : "");
  }
  for (const auto& [rule, made] : FusionsOf(net.plan())) {
    text += fmt::format("  {}: {}\n", rule, fmt::join(made, ", "));
  }
  return text + '\n';
}

std::string ToText(const PlannedJob& planned) {
  std::string text;
  for (const Phase phase : kPhases) {
    if (const NeuralNet* net = planned.net(phase)) text += ToText(*net);
  }
  const MemoryNeeds& memory = planned.memory();
  return text +
         FormatTable(
             {{"device", planned.Hardware()},
              {"steps", FormatCount(planned.total_steps())},
              {"params", FormatCount(planned.params().count())},
              {"memory",
               fmt::format("{}: params {}, gradients and updater {}, activations {}, data {}{}",
                           FormatBytes(memory.total()), FormatBytes(memory.params),
                           FormatBytes(memory.training),
                           FormatBytes(memory.activations + memory.staging + memory.workspace),
                           FormatBytes(memory.data),
                           planned.streams()            ? " (streamed)"
                           : planned.data_is_resident() ? ""
                                                        : " (on the host)")}});
}

Json ToJson(const PlannedJob& planned) {
  Json json{{"device", planned.device().name()},
            {"params", planned.params().count()},
            {"bytes", planned.memory().total()},
            {"steps", planned.total_steps()},
            {"rows", planned.train_net().batches().rows}};
  if (planned.ranks().several())
    json.update({{"ranks", planned.ranks().size()},
                 {"buckets", BucketBytes(planned.train_net().plan(), planned.params())}});
  for (const Phase phase : kPhases) {
    const NeuralNet* net = planned.net(phase);
    if (net == nullptr) continue;
    Json& entry = json["nets"][std::string(NameOf(phase))];
    entry = {{"rows", net->batches().rows}, {"fusions", FusionsOf(net->plan())}};
    if (!net->plan().options.buckets.empty()) entry["length_buckets"] = net->plan().options.buckets;
    for (const LayerRow& row : RowsOf(net->plan())) {
      Json outputs = Json::array();
      for (const Shape& shape : row.shapes) outputs.push_back(shape.dims());
      entry["layers"].push_back({{"name", row.name},
                                 {"type", row.type},
                                 {"outputs", outputs},
                                 {"params", row.params},
                                 {"variant", row.variant}});
    }
  }
  return json;
}

void CheckFiles(PlannedJob& planned) {
  CheckWeights(planned.job(), planned.params());
  for (const Phase phase : kPhases) {
    if (const NeuralNet* net = planned.net(phase)) LoadInputStatistics(*net, planned.params());
  }
  planned.ReadData();
}

class CheckCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina check conf/mlp.conf\n"
           "  lamina check conf/mlp.conf --set layer.data.store_conf.batchsize=4096 --json";
  }

  void Declare(Arguments& arguments) override {
    flags_.Declare(arguments);
    arguments.Optional("--svg", "FILE", svg_, "Also draw the train net");
  }

  int Run() override {
    std::error_code missing;
    if (std::filesystem::equivalent(flags_.path, svg_, missing))
      Fail("--svg would overwrite {}", svg_);
    const Job job = flags_.Load();
    Ranks imagined(flags_.Wanted(job));
    ShareCores(imagined.size());
    DataCache cache;
    MemberGroup group(WithMembersOf(job, {.device = flags_.device,
                                          .ranks = &imagined,
                                          .cache = job.proto().has_ensemble() ? &cache : nullptr}));
    const std::vector<std::unique_ptr<Member>> members = PlanMembers(job, group);
    Workspace::Locate(job);
    for (const auto& member : members) CheckFiles(member->planned());
    const PlannedJob& first = members[0]->planned();
    if (!svg_.empty()) WriteFile(svg_, NetGraphSvg(first.train_net().plan(), false));
    Json json = ToJson(first);
    std::string text = ToText(first);
    if (job.proto().has_ensemble()) {
      json["members"] = members.size();
      int64_t params = 0;
      int64_t bytes = first.memory().data;
      for (const auto& member : members) {
        params += member->planned().params().count();
        bytes += member->planned().memory().total() - member->planned().memory().data;
      }
      text += fmt::format("That is the first of {}, which together have {} and take {}.\n",
                          Plural(std::ssize(members), "member"), Plural(params, "param"),
                          FormatBytes(bytes));
    }
    flags_.json ? PrintJson(json) : Print(text);
    return 0;
  }

 private:
  RankFlags flags_;
  std::string svg_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CheckCommand>(
      "check", {.summary = "Check a job and its data, and show its shapes, fusions and memory"});
}

}  // namespace lamina::cli
