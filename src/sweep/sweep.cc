#include "sweep/sweep.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "base/align.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "job/parse.h"
#include "job/validate.h"
#include "model/model_file.h"
#include "report/progress.h"
#include "sweep/results_html.h"
#include "sweep/results_text.h"
#include "sweep/trial_runner.h"
#include "train/choose_device.h"
#include "train/member_group.h"
#include "train/workspace.h"

namespace lamina::sweep {
namespace {

namespace fs = std::filesystem;

// The sweep would move or replace such a file, and its trials would start from different weights.
void RefuseWeightsIn(const fs::path& workspace, const Job& job) {
  for (const std::string& path : job.proto().checkpoint_path()) {
    const fs::path own = fs::weakly_canonical(job.Locate(path));
    const fs::path folder = fs::weakly_canonical(fs::absolute(workspace) / "checkpoint");
    if (own.parent_path() == folder || own.parent_path() == folder.parent_path())
      Fail("the job starts from {}, so give the sweep another --workspace", path);
  }
}

class Sweeper {
 public:
  Sweeper(Request request, const Options& options) : options_(options), ranks_(*options.ranks) {
    Job job = request.load({});
    result_.workspace = Workspace::Locate(job);
    RefuseWeightsIn(result_.workspace, job);
    Device& device = ChooseDevice(job, options.device, ranks_);
    hardware_ = fmt::format("{} ({})", device.name(), device.description());
    capacity_ = MemberGroup::Capacity(device);
    ranks_.set_timeout(1e9);  // A rank's share of the trials may take far longer than another's.
    result_.plan = std::make_unique<TrialPlan>(std::move(request), device.name(), data_);
    ranks_.WaitForAll();
    if (ranks_.leads()) TakeWorkspace(job.proto());
    ranks_.WaitForAll();
  }

  Result Run() && {
    for (const Trial& trial : plan().trials()) LoadRecord(trial);
    Announce();
    RunRounds();
    if (ranks_.leads()) WriteResults();
    ranks_.WaitForAll();
    return std::move(result_);
  }

 private:
  const TrialPlan& plan() const { return *result_.plan; }
  fs::path journal_folder() const { return result_.workspace / "sweep-trials"; }
  Journal journal() const { return Journal(journal_folder()); }

  void TakeWorkspace(JobProto& job) {
    const Workspace& workspace = workspace_.emplace(result_.workspace);
    std::vector<fs::path> earlier{workspace.sweep_table()};
    if (!options_.resume) earlier.push_back(journal_folder());
    workspace.ArchiveEarlierRun(job, earlier);
    fs::create_directories(journal_folder());
    journal().set_stopping(false);
  }

  const TrialRecord& LoadRecord(const Trial& trial) {
    TrialRecord& record = result_.records[trial.key] = journal().Read(trial);
    record.curve = std::vector<MetricsLine>();
    return record;
  }

  void Announce() const {
    const Request& request = plan().request();
    Note("sweeping {}{}{} on {}{}", Plural(std::ssize(plan().settings()), "setting"),
         request.seeds > 1 ? fmt::format(" x {} seeds", request.seeds) : "",
         request.folds > 1 ? fmt::format(" x {} folds", request.folds) : "",
         ranks_.several() ? fmt::format("{} ranks, the first on ", ranks_.size()) : "", hardware_);
    if (!options_.resume) return;
    const auto is_over = [](const auto& each) { return each.second.Completes(1); };
    const auto is_scored = [](const auto& each) { return each.second.Completes(INT64_MAX); };
    const int64_t over = std::ranges::count_if(result_.records, is_over);
    const int64_t begun = std::ranges::count_if(result_.records, is_scored) - over;
    if (over + begun == 0)
      return Note("no earlier trial has the same job and data, so all are trained");
    Note("resuming with {} of {} finished{}", over, Plural(std::ssize(plan().trials()), "trial"),
         begun > 0 ? fmt::format(", and {} trained in part", begun) : "");
  }

  bool ShouldStop() const {
    const bool signalled = options_.stop != nullptr && *options_.stop;
    if (signalled && ranks_.several()) journal().set_stopping(true);
    return signalled || (ranks_.several() && journal().stopping());
  }

  TrialRunner Runner(int wave_size, std::function<void()> on_record) {
    const auto show = [this, before = done_](size_t trials, double share) {
      if (workspace_) workspace_->RequireOwned();
      if (TerminalWidth() == 0) return;
      const double done = std::max(
          static_cast<double>(before) + share * static_cast<double>(trials * ranks_.size()),
          static_cast<double>(done_));
      const double part = std::min(done / static_cast<double>(std::max<int64_t>(due_, 1)), 1.0);
      ShowStatus(fmt::format("{} of {} done, {} under way  {:.0f}%  {} left", done_,
                             Plural(due_, "trial"), trials, 100 * part,
                             FormatSeconds(round_time_.seconds() * (1 - part) / part)));
    };
    return {&plan(), journal(),           &data_, wave_size, [this] { return ShouldStop(); },
            show,    std::move(on_record)};
  }

  // The waves of a round are of one size. It does not depend on how many trials are left, so a
  // resumed sweep gives the same bits.
  int WaveSize(size_t settings) const {
    const auto trials = static_cast<int64_t>(settings * plan().TrialsOf(0).size());
    const int64_t own = CeilDiv(trials, ranks_.size());
    return static_cast<int>(CeilDiv(own, CeilDiv(own, capacity_)));
  }

  void RunRounds() {
    const int halving = plan().request().halving;
    std::vector<size_t> remaining(plan().settings().size());
    std::iota(remaining.begin(), remaining.end(), 0);
    std::vector<int64_t> divisors = RoundsFor(std::ssize(remaining), halving);
    if (halving > 1 && divisors.size() == 1)
      Warn("--halving {} has no effect with fewer settings than that", halving);
    divisors.pop_back();
    for (const int64_t divisor : divisors) {
      RunRound(remaining, divisor);
      if (result_.stopped) return;
      remaining.resize((remaining.size() + halving - 1) / halving);
      std::ranges::transform(std::span(result_.ranking).first(remaining.size()), remaining.begin(),
                             &RoundSummary::settings);
    }
    // Settings that were dropped may have ended all the same, by stopping early or in an earlier
    // sweep.
    for (size_t i = remaining.size(); i < result_.ranking.size(); ++i) {
      const size_t each = result_.ranking[i].settings;
      if (SummarizeRound(plan(), result_.records, each, 1).succeeded()) remaining.push_back(each);
    }
    RunRound(remaining, 1);
    // If all of those diverged, the best of the others go on.
    while (!result_.stopped && result_.ranking[0].diverged == 0 && result_.ranking[0].divisor > 1)
      RunRound({result_.ranking[0].settings}, 1);
  }

  // The ranks take the trials in turn, and learn each other's results from the journal.
  void RunRound(const std::vector<size_t>& settings, int64_t divisor) {
    queues_.assign(ranks_.size(), {});
    due_ = done_ = 0;
    round_time_ = {};
    for (const size_t each : settings) {
      for (const Trial& trial : plan().TrialsOf(each)) {
        if (!result_.records[trial.key].Completes(divisor))
          queues_[due_++ % ranks_.size()].push_back(&trial);
      }
    }
    if (due_ > 0 && (divisor > 1 || !result_.ranking.empty())) {
      Note("training {} to {}", Plural(std::ssize(settings), "setting"),
           divisor > 1 ? fmt::format("1/{} of their steps", divisor) : "the end");
    }
    ranks_.WaitForAll();  // No record may change before every rank has made the same queues.
    const std::vector own(queues_[ranks_.rank()].begin(), queues_[ranks_.rank()].end());
    for (size_t taken = 0; taken < own.size() && !ShouldStop();) {
      taken += Runner(WaveSize(settings.size()), [&] {
                 Collect(divisor);
               }).RunWave(std::span(own).subspan(taken), divisor);
    }
    ranks_.WaitForAll();
    Collect(divisor);
    ShowStatus("");
    result_.stopped = ranks_.Any(done_ < due_);
    Rank(settings, divisor);
  }

  void Collect(int64_t divisor) {
    for (std::deque<const Trial*>& queue : queues_) {
      for (; !queue.empty() && LoadRecord(*queue[0]).Completes(divisor); queue.pop_front()) {
        Report(*queue[0], divisor);
        if (divisor == 1 && ranks_.leads()) KeepBestModel(queue[0]->settings);
      }
    }
  }

  void Report(const Trial& trial, int64_t divisor) {
    const TrialRecord& record = result_.records[trial.key];
    const Request& request = plan().request();
    const ScoreValues* scores = record.ScoresAt(divisor);
    Note("trial {:{}}/{}  {}{}{}  {}", ++done_, fmt::to_string(due_).size(), due_,
         plan().Describe(trial.settings),
         request.seeds > 1 ? fmt::format(" seed={}", trial.seed) : "",
         request.folds > 1 ? fmt::format(" fold={}", trial.fold) : "",
         scores != nullptr ? FormatScores({0, *scores}) : record.divergence);
  }

  // So that a large sweep does not fill the disk.
  void KeepBestModel(size_t settings) {
    RoundSummary summary = SummarizeRound(plan(), result_.records, settings, 1);
    if (summary.unfinished > 0) return;
    if (!best_) {
      best_ = summary;
      return;
    }
    if (RanksAbove(summary, *best_, plan().request().metric)) std::swap(summary, *best_);
    journal().Discard(plan().FirstTrialOf(summary.settings));
  }

  // These settings go ahead of those that were dropped before, unless they have diverged.
  void Rank(const std::vector<size_t>& settings, int64_t divisor) {
    std::vector<RoundSummary> summaries;
    for (const size_t each : settings)
      summaries.push_back(SummarizeRound(plan(), result_.records, each, divisor));
    std::ranges::sort(summaries, [&](const RoundSummary& a, const RoundSummary& b) {
      return RanksAbove(a, b, plan().request().metric);
    });
    if (result_.ranking.empty()) result_.first_round = summaries;
    const std::set<size_t> ranked(settings.begin(), settings.end());
    std::ranges::copy_if(result_.ranking, std::back_inserter(summaries),
                         [&](const RoundSummary& each) { return !ranked.contains(each.settings); });
    std::ranges::stable_partition(summaries,
                                  [](const RoundSummary& each) { return each.diverged == 0; });
    result_.ranking = std::move(summaries);
  }

  void WriteBest(const Workspace& workspace) {
    const Trial& trial = plan().FirstTrialOf(result_.ranking[0].settings);
    if (!fs::exists(journal().model(trial))) {
      Note("training the best settings again, since an earlier sweep did not keep their model");
      Runner(WaveSize(plan().settings().size()), [] {}).RunWave(std::array{&trial}, 1);
    }
    result_.stopped = !fs::exists(journal().model(trial));
    if (result_.stopped) return;
    WriteModel(workspace.model(), ReadModel(journal().model(trial)));
    workspace.WriteJob(workspace.TextOf(Validated(plan().JobOf(trial)).proto()));
    result_.model = workspace.model();
    for (const Trial& other : plan().trials()) {
      if (&other != &trial) journal().Discard(other);
    }
  }

  void WriteResults() {
    const Workspace& workspace = workspace_.value();
    if (!result_.stopped && result_.ranking[0].succeeded()) WriteBest(workspace);
    WriteFile(workspace.sweep_table(), TrialsAsCsv(result_));
    WriteFile(workspace.report(), ReportPage(result_, journal()));
  }

  const Options& options_;
  Ranks& ranks_;
  std::string hardware_;
  int capacity_ = 1;
  DataCache data_;
  Result result_;
  std::optional<Workspace> workspace_;  // The first rank holds its lock.
  std::optional<RoundSummary> best_;    // Of those that this process has seen finish.

  // The round that is under way.
  std::vector<std::deque<const Trial*>>
      queues_;  // For each rank, those not yet seen to complete it.
  int64_t due_ = 0;
  int64_t done_ = 0;
  Stopwatch round_time_;
};

}  // namespace

Result Sweep(Request request, const Options& options) {
  return Sweeper(std::move(request), options).Run();
}

}  // namespace lamina::sweep
