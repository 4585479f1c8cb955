#include "train/ensemble.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/log_redirect.h"
#include "base/text.h"
#include "job/ensemble.h"
#include "job/parse.h"
#include "job/validate.h"
#include "model/ensemble_model.h"
#include "report/progress.h"
#include "train/choose_device.h"
#include "train/ensemble_checkpoint.h"
#include "train/ensemble_scores.h"
#include "train/run_log.h"

namespace lamina {
namespace {

class EnsembleRun {
 public:
  EnsembleRun(const Job& job, const TrainOptions& options, Ranks& ranks)
      : job_(job), options_(options), request_(RequestFor(options, ranks)), group_(request_) {}

  TrainResult Run(const std::string& job_text) {
    Start(job_text);
    since_shown_ = {};
    group_.Train({.after_steps = [this] { return AfterSteps(); }});
    ShowStatus("");
    RequireSurvivor();
    WriteCheckpoint();
    const bool finished = std::ranges::all_of(members_, [](const auto& each) {
      return each.second->divergence() || each.second->loop().finished();
    });
    if (finished) return Finish();
    log_->WritePage({result(), "Stopped"});
    return result();
  }

 private:
  class Listener : public TrainingListener {
   public:
    Listener(EnsembleRun& run, int number) : run_(run), number_(number) {}

    std::optional<Checkpoint> Resume(const PlannedJob& planned, Worker& worker) override {
      auto own = run_.resumed_.members.extract(number_);
      if (!own) return std::nullopt;
      LogSink collect{[&](bool is_warning, const std::string& line) {
        if (is_warning) run_.resume_warnings_[line].push_back(number_);
      }};
      const LogRedirect redirect(&collect);
      return ResumeFrom(own.mapped(), planned, worker);
    }
    void OnScores(Phase phase, int64_t step, const Scores& scores) override {
      run_.reports_[{step, phase}].push_back(scores);
    }
    void OnCheckpointDue(const Checkpoint&) override { run_.checkpoint_is_due_ = true; }
    void OnModel(const ModelFile& model) override { run_.models_.emplace(number_, model); }

   private:
    EnsembleRun& run_;
    int number_;
  };

  PlanRequest RequestFor(const TrainOptions& options, Ranks& ranks) {
    PlanRequest request{.device = options.device, .ranks = &ranks, .cache = &cache_};
    for (const auto& [phase, data] : options.data) request.data[phase] = {data};
    return WithMembersOf(job_, std::move(request));
  }

  const PlannedJob& first() const { return members_.begin()->second->planned(); }

  // An earlier run's files stay as they are until all that can be refused has been read.
  void Start(const std::string& job_text) {
    std::vector<std::unique_ptr<Member>> planned = PlanMembers(job_, group_);
    const Workspace& workspace = workspace_.emplace(Workspace::Locate(job_));
    const std::optional<FoundCheckpoint> found =
        options_.resume ? NewestCheckpoint(workspace) : std::nullopt;
    const auto add_all = [&] {
      if (found) TakeResumed(found->file, std::ssize(planned));
      for (int number = 0; number < std::ssize(planned); ++number) {
        if (divergences_.contains(number)) continue;
        const auto quiet = number > 0 ? std::make_unique<WarningsOnly>() : nullptr;
        TrainingListeners listeners;
        listeners.push_back(std::make_unique<Listener>(*this, number));
        members_[number] = &group_.Add(std::move(planned[number]), std::move(listeners));
      }
    };
    found ? At("cannot resume from " + found->path.string(), add_all) : add_all();
    for (const auto& [line, numbers] : resume_warnings_) {
      if (numbers.size() == members_.size()) {
        Warn("{}", line);
      } else {
        Warn("{} {}: {}", numbers.size() > 1 ? "members" : "member", fmt::join(numbers, ", "),
             line);
      }
    }
    for (const auto& [number, why] : divergences_) Warn("member {} stays out: {}", number, why);

    JobProto as_run = Validated(job_).proto();
    if (!found) workspace.ArchiveEarlierRun(as_run);
    const std::string text = job_text.empty() ? workspace.TextOf(as_run) : job_text;
    workspace.WriteJob(text);
    log_.emplace(first(), workspace, resumed_.metric_lines, text);
    const PlannedJob* longest = &first();
    for (const auto& [number, member] : members_) {
      if (member->planned().total_steps() > longest->total_steps()) longest = &member->planned();
    }
    const int64_t total_steps = longest->total_steps();
    progress_.emplace(longest->train_net().batches(), total_steps);
    shown_step_ = result().step;
    Note("training {} on {}: {}, {}, {}", job_.proto().has_name() ? job_.proto().name() : "the job",
         first().Hardware(), Plural(std::ssize(members_), "member"),
         Plural(result().params, "param"), Plural(total_steps, "step"));
    if (!options_.report) Note("until the end, each score is the mean of the members' own");
  }

  void TakeResumed(const ModelFile& file, int64_t size) {
    resumed_ = SplitCheckpoint(file);
    divergences_ = resumed_.divergences;
    const int64_t held = std::ssize(resumed_.members) + std::ssize(divergences_);
    if (held != size) Fail("it has {}, and the job has {}", Plural(held, "member"), size);
  }

  bool AfterSteps() {
    workspace_->RequireOwned();
    const int64_t step = result().step;
    progress_->Advance(shown_step_, step, std::exchange(since_shown_, {}).seconds());
    shown_step_ = step;
    Report();
    RequireSurvivor();
    if (progress_->WantsBar()) progress_->DrawBar(step, scores_[Phase::kTrain]);
    if (log_->PageIsDue()) log_->WritePage({result(), RunLog::kTraining});
    const JobProto& conf = job_.proto();
    if (std::exchange(checkpoint_is_due_, false) ||
        (conf.has_checkpoint_seconds() && since_checkpoint_.seconds() > conf.checkpoint_seconds()))
      WriteCheckpoint();
    return options_.stop == nullptr || !*options_.stop;
  }

  // The curves are the means of the members' own scores.
  void Report() {
    for (const auto& [when, all] : std::exchange(reports_, {})) {
      const auto [step, phase] = when;
      const Scores& mean = scores_[phase] = MeanOf(all);
      log_->Add(phase, step, mean, std::nullopt);
      options_.report ? options_.report(phase, step, mean) : progress_->Report(phase, step, mean);
    }
  }

  void RequireSurvivor() {
    for (const auto& [number, member] : members_) {
      if (member->divergence() && divergences_.emplace(number, *member->divergence()).second)
        Warn("member {} is left out: {}", number, *member->divergence());
    }
    if (std::ssize(divergences_) < request_.members) return;
    log_->WritePage({result(), "Failed"});
    FailRun(
        "every member diverged. Try a lower base_lr, warmup_steps or clip_norm, or scale the data");
  }

  void WriteCheckpoint() {
    EnsembleState state{{}, {}, log_->reports()};
    for (const auto& [number, member] : members_) {
      group_.With(*member, [&, number = number](TrainingLoop& loop) {
        state.members.emplace(number, AsFile(loop.model_job(), loop.TakeCheckpoint()));
      });
    }
    RequireSurvivor();
    state.divergences = divergences_;
    const ModelFile file = JoinCheckpoints(state, job_.proto().ensemble().average());
    log_->Sync();
    WriteModel(workspace_->checkpoint(file.step), file);
    if (job_.proto().has_keep_checkpoints())
      workspace_->KeepCheckpoints(file.step, job_.proto().keep_checkpoints());
    since_checkpoint_ = {};
  }

  TrainResult Finish() {
    std::map<int, TrainResult> outcomes;
    for (const auto& [number, member] : members_) {
      group_.With(*member, [&, number = number](TrainingLoop& loop) {
        loop.Run();
        outcomes[number] = loop.result();
      });
    }
    Report();
    RequireSurvivor();
    const ModelFile model = JoinModels(models_, job_.proto().ensemble().average());
    WriteModel(workspace_->model(), model);
    WriteFile(workspace_->members_table(), MembersAsCsv(MemberJobs(job_), outcomes));

    // The members that stopped early count too.
    for (auto& [phase, mean] : scores_) mean = MeanOf(outcomes, phase);
    const EnsembleScores together = ScoreEnsemble(model, request_, HoldOutTheSameRows());
    for (const auto& [phase, scores] : together.scores)
      log_->Add(phase, model.step, scores_[phase] = scores, std::nullopt);
    TrainResult last = result();
    last.model = workspace_->model();
    log_->Sync();
    log_->WritePage({last, "Finished", together.analysis});
    return last;
  }

  bool HoldOutTheSameRows() const {
    std::set<std::tuple<uint64_t, double, int, int>> splits;
    for (const auto& [number, member] : members_) {
      const JobProto& conf = member->planned().job().proto();
      splits.emplace(SplitSeed(conf), conf.validation_split(), conf.validation_folds(),
                     conf.validation_fold());
    }
    return splits.size() == 1;
  }

  TrainResult result() const {
    TrainResult result{workspace_->path(), {}, first().device().name(), 0, 0, {}, 0, scores_};
    for (const auto& [number, member] : members_) {
      if (member->divergence()) continue;
      result.params += member->planned().params().count();
      if (member->loop().step() <= result.step) continue;
      result.step = member->loop().step();
      result.step_us = member->loop().result().step_us;
    }
    std::erase_if(result.scores, [](const auto& each) { return each.second.values.empty(); });
    return result;
  }

  const Job& job_;
  const TrainOptions& options_;
  DataCache cache_;
  PlanRequest request_;
  MemberGroup group_;
  std::map<int, Member*> members_;  // By number, without those that diverged before it resumed.
  std::map<int, std::string> divergences_;
  EnsembleState resumed_;
  std::map<std::string, std::vector<int>> resume_warnings_;  // With the members that gave each.
  std::map<int, ModelFile> models_;

  std::optional<Workspace> workspace_;
  std::optional<RunLog> log_;
  std::optional<Progress> progress_;
  std::map<std::pair<int64_t, Phase>, std::vector<Scores>> reports_;  // Not yet logged.
  std::map<Phase, Scores> scores_;
  bool checkpoint_is_due_ = false;
  int64_t shown_step_ = 0;
  Stopwatch since_shown_, since_checkpoint_;
};

void RequireRoomForAll(const Job& job, const std::vector<std::unique_ptr<Member>>& members) {
  const PlannedJob& first = members[0]->planned();
  const bool on_gpu = first.device().kind() == DeviceKind::kGpu;
  int64_t bytes =
      (first.data_is_resident() ? first.memory().data : 0) + (on_gpu ? kForLibraries : 0);
  for (const auto& member : members) {
    const MemoryNeeds& own = member->planned().memory();
    bytes += own.total() - own.data + (on_gpu ? 0 : own.host_copies);
  }
  if (bytes <= first.device().AvailableBytes()) return;
  Fail("{}: its {} need {} of memory on {}, where {} are available", job.Where("ensemble"),
       Plural(std::ssize(members), "member"), FormatBytes(bytes), first.device().name(),
       FormatBytes(first.device().AvailableBytes()));
}

// "kSoftmaxLoss of [10]"
std::string LossesOf(const PlannedJob& planned) {
  std::vector<std::string> losses;
  const Plan& plan = planned.train_net().plan();
  for (const LayerSpec& layer : plan.spec.layers) {
    if (layer.role != Role::kLoss) continue;
    const Link& scores = layer.sources[0];
    const auto source =
        std::ranges::find(plan.summaries, &plan.spec.layers[scores.layer], &LayerSummary::spec);
    const std::string& formula = layer.conf.formula_conf().expression();
    losses.push_back(fmt::format("{}{} of {}", layer.type, formula.empty() ? "" : " " + formula,
                                 source->shapes.at(std::max(scores.output, 0)).Row().ToString()));
  }
  return fmt::to_string(fmt::join(losses, " and "));
}

}  // namespace

PlanRequest WithMembersOf(const Job& job, PlanRequest request) {
  if (!job.proto().has_ensemble()) return request;
  if (request.ranks->several())
    Fail("{}: an ensemble trains in one process, on one device; give it one rank",
         job.Where("ensemble"));
  Job with_gpus = job;
  request.device = ChooseDevice(with_gpus, request.device, *request.ranks).name();
  request.members = static_cast<int>(MemberJobs(job).size());
  return request;
}

std::vector<std::unique_ptr<Member>> PlanMembers(const Job& job, MemberGroup& group) {
  std::vector<std::unique_ptr<Member>> members;
  if (!job.proto().has_ensemble()) {
    members.push_back(group.Plan(job));
    return members;
  }
  std::map<int, Job> model_jobs;
  std::map<std::string, int> by_settings;
  for (const Job& own : MemberJobs(job)) {
    const auto number = static_cast<int>(members.size());
    const auto quiet = number > 0 ? std::make_unique<WarningsOnly>() : nullptr;
    const int blocks = job.proto().ensemble().member_size();
    const std::string place = fmt::format(
        "{}: member {}",
        job.Where(fmt::format("ensemble.member[{}]", blocks > 0 ? number % blocks : 0)), number);
    members.push_back(blocks > 0 ? At(place, [&] { return group.Plan(own); }) : group.Plan(own));
    const std::string losses = LossesOf(members.back()->planned());
    if (const std::string usual = LossesOf(members[0]->planned()); losses != usual) {
      Fail("{} has a {}, and member 0 a {}, so their predictions have no mean", place, losses,
           usual);
    }
    JobProto settings = own.proto();
    settings.clear_checkpoint_prefix();
    if (const auto [same, fresh] = by_settings.emplace(PrintText(settings), number);
        !fresh && settings.checkpoint_path().empty())
      Warn("{} has the settings and the seed of member {}, and so adds nothing", place,
           same->second);
    model_jobs.emplace(number, members.back()->planned().ModelJob());
  }
  At(job.Where("ensemble"), [&] {
    CheckEnsembleModel(EnsembleModelJob(model_jobs, job.proto().ensemble().average()),
                       group.request());
  });
  RequireRoomForAll(job, members);
  return members;
}

TrainResult TrainEnsemble(const Job& job, const std::string& job_text, const TrainOptions& options,
                          Ranks& ranks) {
  return EnsembleRun(job, options, ranks).Run(job_text);
}

}  // namespace lamina
