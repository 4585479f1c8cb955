#include "train/divergence.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/fail.h"
#include "runtime/finite.h"

namespace lamina {
namespace {

constexpr const char* kAdviceAfterUpdates =
    "Try a lower base_lr, warmup_steps or clip_norm, or scale the data";
constexpr const char* kAdviceBeforeUpdates =
    "No weight has changed yet, so look in that layer for a division by 0, or for the root or the "
    "logarithm of a number that is not positive; or scale the data";

[[noreturn]] void Report(int64_t step, const std::optional<std::string>& cause,
                         const char* advice = kAdviceAfterUpdates) {
  throw Diverged(fmt::format("training diverged at step {}: {}", step,
                             cause.value_or("a value is not finite")),
                 advice);
}

bool AnyNonFinite(const std::vector<std::optional<Blob>>& blobs,
                  const std::vector<bool>& wanted = {}) {
  for (size_t i = 0; i < blobs.size(); ++i) {
    if (blobs[i] && (wanted.empty() || wanted[i]) && FirstNonFinite(*blobs[i])) return true;
  }
  return false;
}

// Names what a call has just written that is not finite, if anything is.
std::optional<std::string> Fault(const Call& call, const Bindings& blobs) {
  if (call.kind == Call::Kind::kGradient) {
    if (AnyNonFinite(blobs.source_grads, blobs.wants_source_grads) ||
        AnyNonFinite(blobs.param_grads, blobs.wants_param_grads)) {
      return "gradient";
    }
    return std::nullopt;
  }
  if (call.kind != Call::Kind::kFeature) {
    return AnyNonFinite(blobs.outputs) ? std::optional("gradient") : std::nullopt;
  }
  if (AnyNonFinite(blobs.params)) return "params";
  if (AnyNonFinite(blobs.outputs)) return "output";
  return FirstNonFinite(blobs.metrics) ? std::optional("loss") : std::nullopt;
}

std::optional<std::string> ProbeMicroBatch(const NeuralNet& plain, Ranks& ranks,
                                           const StepRecord* record) {
  for (size_t i = 0; i < plain.ops().size(); ++i) {
    plain.ops()[i].run(record);
    const Call& call = plain.plan().calls[i];
    const std::vector<std::string> faults =
        ranks.Gather(Fault(call, plain.bindings()[i]).value_or(""), Ranks::Timeout::kUsual);
    for (size_t rank = 0; rank < faults.size(); ++rank) {
      if (faults[rank].empty()) continue;
      return fmt::format("the first value that is not finite is in the {} of {}{}", faults[rank],
                         call.node->spec->place,
                         ranks.several() ? fmt::format(", on rank {}", rank) : "");
    }
  }
  return std::nullopt;
}

// Runs the net without fusions on the steps [begin, end), and checks after every call.
std::optional<std::string> Probe(const NeuralNet& net, ParamStore& params, Ranks& ranks,
                                 int64_t begin, int64_t end) {
  PlanOptions options = net.plan().options;
  options.learns = false;
  options.disabled.insert({kFusePass, kBranchPass});
  NeuralNet plain(net.plan().spec, net.plan().inputs, options, params);
  if (ranks.Any(plain.plan().arena_bytes > net.device().AvailableBytes())) return std::nullopt;
  plain.Bind(net.inputs(), Blob({plain.plan().arena_bytes}, DType::kUInt8, net.device()));
  const Replayer replayer(plain.ops(), net.device(), false);
  for (int64_t step = begin; step < end; ++step) {
    for (int64_t micro_batch = 0; micro_batch < net.batches().MicroBatchesIn(step); ++micro_batch) {
      if (auto cause = ProbeMicroBatch(plain.For(step), ranks,
                                       replayer.Upload(net.batches().ShardAt(step, micro_batch))))
        return cause;
    }
  }
  return std::nullopt;
}

std::optional<std::string> BadParam(const PlannedJob& planned, const Snapshot& snapshot) {
  const auto is_bad = [&](const std::string& name) {
    const auto found = snapshot.tensors.find(name);
    return found != snapshot.tensors.end() && FirstNonFinite(found->second);
  };
  for (const Param& param : planned.params().params()) {
    const auto has_bad = [&](const StateBuffer& state) { return is_bad(state.key + param.name); };
    if (!is_bad(param.name) && std::ranges::none_of(planned.updater().states(), has_bad)) continue;
    return fmt::format("the update of param \"{}\" is not finite, in {}", param.name, param.place);
  }
  return std::nullopt;
}

}  // namespace

void ExplainBadStep(PlannedJob& planned, Worker& worker, const Snapshot& last_good,
                    int64_t bad_step) {
  worker.Restore(last_good.tensors);
  worker.Train(last_good.step, bad_step);
  std::optional<std::string> cause =
      Probe(planned.train_net(), planned.params(), planned.ranks(), bad_step, bad_step + 1);
  if (cause && bad_step == 0) Report(1, cause, kAdviceBeforeUpdates);
  if (!cause) {
    worker.Train(bad_step, bad_step + 1);
    cause = BadParam(planned, worker.Save(bad_step + 1));
  }
  Report(bad_step + 1, cause);
}

void ExplainBadScores(PlannedJob& planned, Phase phase, const Evaluator& evaluator, int64_t step) {
  std::optional<std::string> cause;
  if (planned.ranks().leads()) {
    cause = Probe(*planned.net(phase), planned.params(), Ranks::Alone(), evaluator.first_batch(),
                  evaluator.first_batch() + evaluator.batches());
  }
  Report(step,
         fmt::format("on the {} data, {}", NameOf(phase), cause.value_or("a score is not finite")));
}

void RequireFinite(const PlannedJob& planned, const Snapshot& snapshot) {
  if (const auto cause = BadParam(planned, snapshot)) Report(snapshot.step, cause);
}

}  // namespace lamina
