#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "cli/flags.h"
#include "job/validate.h"
#include "lamina/gradient_check.h"
#include "train/planned_job.h"

namespace lamina::cli {
namespace {

struct GradientResult {
  const LayerSpec* layer;
  std::string status;  // "ok", "skipped" or "WRONG"
  std::string message;
};

// The layers as they are written, on a few rows, since each probe runs a layer again.
Job ForChecking(Job job) {
  constexpr int kRows = 4;
  job = Validated(job);
  job.proto().clear_ensemble();
  job.proto().add_disable_pass(kFusePass);
  job.proto().clear_accumulation();
  job.proto().clear_precision();  // The checker picks its own.
  Job whole = job;                // For a net that cuts its batch into parts.
  for (LayerProto& layer : *job.proto().mutable_neuralnet()->mutable_layer()) {
    const bool cut = layer.type() == kSlice && layer.slice_conf().slice_dim() == 0;
    if (cut) return whole;
    if (layer.store_conf().batchsize_size() == 1)
      layer.mutable_store_conf()->set_batchsize(0, kRows);
  }
  return job;
}

GradientResult Check(const Node& node, const PlannedJob& planned) {
  const LayerSpec& layer = *node.spec;
  if (layer.conf.softrelu_conf().gradient_from_output()) {
    return {&layer, "skipped", "gradient_from_output is not the true derivative, by design"};
  }
  if (layer.conf.type() == kRBM)
    return {&layer, "skipped", "contrastive divergence is no loss's gradient"};
  if (layer.role == Role::kOutput && node.declared.outputs.empty() &&
      node.declared.metrics.empty()) {
    return {&layer, "skipped", "it only writes its source out"};
  }
  const GradientReport report = At(layer.place, [&] {
    return CheckGradients(layer.conf, node.declared.sources, planned.device(),
                          planned.job().proto().seed());
  });
  return {&layer, report ? "ok" : "WRONG", report.message};
}

class GradcheckCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina gradcheck conf/mlp.conf\n"
           "  lamina gradcheck job.conf --device gpu   (also compares GPU variants with CPU ones)";
  }

  void Declare(Arguments& arguments) override { flags_.Declare(arguments); }

  int Run() override {
    const PlannedJob planned(ForChecking(flags_.Load()), {flags_.device});
    std::vector<std::vector<std::string>> table;
    std::vector<std::string> wrong;
    Json layers = Json::array();
    std::set<int> seen;
    for (const Phase phase : kPhases) {
      if (planned.net(phase) == nullptr) continue;
      for (const Node& node : planned.net(phase)->plan().nodes) {
        const bool written = node.spec->role != Role::kInput && !node.spec->type.starts_with('(');
        if (!written || !seen.insert(node.spec->index).second) continue;
        const auto [layer, status, message] = Check(node, planned);
        table.push_back({layer->name(), layer->type, status, message});
        layers.push_back({{"name", layer->name()},
                          {"type", layer->type},
                          {"status", status},
                          {"message", message}});
        if (status == "WRONG") wrong.push_back(layer->place);
      }
    }
    flags_.json
        ? PrintJson(
              {{"passed", wrong.empty()}, {"device", planned.device().name()}, {"layers", layers}})
        : Print(FormatTable(table));
    if (!wrong.empty()) FailRun("the check failed for {}", fmt::join(wrong, ", and for "));
    return 0;
  }

 private:
  JobFlags flags_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<GradcheckCommand>(
      "gradcheck", {.summary = "Check each layer's gradients against finite differences"});
}

}  // namespace lamina::cli
