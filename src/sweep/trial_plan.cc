#include "sweep/trial_plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "base/digest.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "job/net_spec.h"
#include "job/parse.h"
#include "job/validate.h"
#include "model/inheritance.h"
#include "model/load_weights.h"
#include "train/planned_job.h"

namespace lamina::sweep {
namespace {

void CheckPaths(const std::vector<Variable>& variables) {
  std::set<std::string> seen;
  for (const Variable& variable : variables) {
    const std::string& path = variable.path;
    if (!seen.insert(path).second) Fail("--vary {} is given twice; list all its values once", path);
    if (path == "seed") Fail("--vary seed: use --seeds N, which averages over the seeds");
    if (path == "gpu" || path.starts_with("cluster."))
      Fail("--vary {}: all trials have the sweep's devices and workspace", path);
  }
}

void AddValidation(Job& job, int folds) {
  JobProto& conf = job.proto();
  if (folds > 1) {
    for (const LayerProto& layer : conf.neuralnet().layer()) {
      if (layer.has_store_conf() && !InNet(layer, Phase::kTrain) && InNet(layer, Phase::kVal) &&
          !InNet(layer, Phase::kTest))
        Fail(
            "--folds divides the training rows, and layer \"{}\" gives other validation data; keep "
            "one",
            layer.name());
    }
    conf.set_validation_folds(folds);
  } else if (!SelectNet(Validated(job), Phase::kVal)) {
    NoteOnce("the job has no validation set, so a tenth of its training rows are held out");
    conf.set_validation_split(0.1);
  }
}

// The size and the time of each file that the job reads, but for data that has a fingerprint.
std::string StampsOfFiles(const PlannedJob& planned) {
  const JobProto& conf = planned.job().proto();
  std::vector<std::string> paths(conf.checkpoint_path().begin(), conf.checkpoint_path().end());
  paths.insert(paths.end(), conf.plugin().begin(), conf.plugin().end());
  for (const LayerProto& layer : conf.neuralnet().layer()) {
    const StoreProto& store = layer.store_conf();
    paths.insert(paths.end(), {store.mean_file(), store.std_file()});
    if (planned.streams()) paths.insert(paths.end(), {store.path(), store.label_path()});
  }
  std::string stamps;
  for (const std::string& path : paths) {
    std::error_code missing;
    if (std::filesystem::is_regular_file(path, missing)) stamps += SizeAndTime(path) + ";";
  }
  return stamps;
}

std::string LossesOf(const NeuralNet& net) {
  std::string text;
  for (const LayerSpec& layer : net.plan().spec.layers) {
    if (layer.role != Role::kLoss) continue;
    LayerProto own = layer.conf;
    own.clear_srclayers();
    text += own.SerializePartialAsString();
  }
  return text;
}

}  // namespace

TrialPlan::TrialPlan(Request request, std::string device, DataCache& data)
    : request_(std::move(request)), device_(std::move(device)) {
  constexpr int64_t kMostTrials = 100'000;
  CheckPaths(request_.variables);
  FindWholeRanges();
  const Random random = Random(request_.load({}).proto().seed()).Fork(StableHash("sweep"));
  settings_ = request_.draws ? Sample(request_.variables, *request_.draws, random)
                             : Grid(request_.variables);
  if (request_.draws && std::ssize(settings_) < *request_.draws)
    Note("--vary gives only {}, so all are tried", Plural(std::ssize(settings_), "setting"));
  if (const int64_t count = std::ssize(settings_) * request_.seeds * request_.folds;
      count > kMostTrials)
    Fail("the sweep has {}, and may have {}", Plural(count, "trial"), FormatCount(kMostTrials));
  for (size_t i = 0; i < settings_.size(); ++i) {
    request_.variables.empty() ? AddTrials(i, data)
                               : At("with " + Describe(i), [&] { AddTrials(i, data); });
  }
}

// Ends such as 0 and 1 do not show whether the field takes the numbers between them, so it is
// asked.
void TrialPlan::FindWholeRanges() {
  for (auto& [path, values, range] : request_.variables) {
    if (!range || !range->whole) continue;
    try {
      Validated(request_.load({fmt::format("{}={}", path, range->low + 0.5)}));
      range->whole = false;
    } catch (const Error&) {
      continue;  // If the path is wrong, the first trial says so.
    }
  }
}

Job TrialPlan::Load(const Settings& settings) const {
  std::vector<std::string> overrides;
  for (size_t v = 0; v < settings.size(); ++v)
    overrides.push_back(request_.variables[v].path + '=' + settings[v]);
  Job job = request_.load(overrides);
  if (job.proto().has_ensemble())
    Fail("{}: a sweep's trials are single nets; give it --set ensemble=, and --seeds",
         job.Where("ensemble"));
  job.proto().clear_gpu();
  AddValidation(job, request_.folds);
  return job;
}

TrialPlan::Findings TrialPlan::Check(const Trial& trial, DataCache& data) const {
  Job job = JobOf(trial);
  InheritFromWeights(job);
  data.Trim();
  PlannedJob planned(job, {.device = device_, .cache = &data});
  const NeuralNet* validation = planned.net(Phase::kVal);
  if (validation == nullptr)
    Fail("{}: a sweep needs validation, and 0 turns it off", job.Where("validate_steps"));
  const std::vector<std::string> scores = validation->ScoreNames();
  if (std::ranges::count(scores, request_.metric) == 0) {
    Fail("validation has no score \"{}\" for --metric{}", request_.metric,
         Suggest(request_.metric, scores));
  }
  CheckWeights(planned.job(), planned.params());
  if (!planned.streams()) planned.CheckData();  // A stream would take too long.
  return {fmt::to_string(planned.fingerprints()) + StampsOfFiles(planned), LossesOf(*validation),
          StableHash(PrintText(planned.job().proto()))};
}

void TrialPlan::AddTrials(size_t settings, DataCache& data) {
  const uint64_t first_seed = jobs_.emplace_back(Load(settings_[settings])).proto().seed();
  const Findings found = Check({settings, first_seed, 0, ""}, data);
  if (const auto [same, fresh] = by_job_hash_.emplace(found.job_hash, settings); !fresh)
    Warn("{} and {} give the same job", Describe(same->second), Describe(settings));
  if (settings == 0) first_losses_ = found.losses;
  if (found.losses != first_losses_ && request_.metric.ends_with("loss"))
    Warn(
        "the settings change the loss itself, so their losses cannot be compared; rank them by "
        "another score, with --metric");
  for (int fold = 1; settings == 0 && fold < request_.folds; ++fold)
    Check({settings, first_seed, fold, ""}, data);
  for (int seed = 0; seed < request_.seeds; ++seed) {
    for (int fold = 0; fold < request_.folds; ++fold) {
      Trial trial{settings, first_seed + seed, fold, ""};
      Job job = JobOf(trial);
      job.proto().clear_cluster();
      Digest digest;
      digest.Add(fmt::format("{}{}{}", PrintText(job.proto()), found.files, settings_[settings]));
      trial.key = digest.Hex();
      trials_.push_back(std::move(trial));
    }
  }
}

std::span<const Trial> TrialPlan::TrialsOf(size_t settings) const {
  const size_t each = trials_.size() / settings_.size();
  return std::span(trials_).subspan(settings * each, each);
}

Job TrialPlan::JobOf(const Trial& trial) const {
  Job job = jobs_[trial.settings];
  job.proto().set_seed(trial.seed);
  if (request_.folds > 1) job.proto().set_validation_fold(trial.fold);
  return job;
}

// A layer's field is named with its layer, and without its settings block: "fc1.num_output".
std::vector<std::string> TrialPlan::ShortNames() const {
  constexpr std::string_view kLayer = "layer.";
  std::vector<std::string> names;
  for (const Variable& variable : request_.variables) {
    const std::string& path = variable.path;
    const size_t block = path.find("_conf.");
    if (!path.starts_with(kLayer)) {
      names.push_back(path.ends_with(".type") ? path : path.substr(path.rfind('.') + 1));
    } else if (block == std::string::npos) {
      names.push_back(path.substr(kLayer.size()));
    } else {
      const std::string owner = path.substr(0, path.rfind('.', block));
      names.push_back(owner.substr(std::min(kLayer.size(), owner.size())) +
                      path.substr(path.find('.', block)));
    }
  }
  if (std::set(names.begin(), names.end()).size() < names.size())
    std::ranges::transform(request_.variables, names.begin(), &Variable::path);
  return names;
}

std::string TrialPlan::Describe(size_t settings) const {
  std::vector<std::string> words = ShortNames();
  for (size_t v = 0; v < words.size(); ++v) words[v] += '=' + settings_[settings][v];
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace lamina::sweep
