#include "fit/search.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "lamina/error.h"
#include "lamina/trainer.h"

namespace lamina {
namespace {

class Search {
 public:
  Search(const Problem& problem, const std::function<int64_t(int)>& features, std::string device)
      : problem_(problem), features_(features), device_(std::move(device)) {}

  Hyperparameters Run() {
    const int64_t batch = std::clamp<int64_t>(std::bit_floor<uint64_t>(problem_.rows / 20), 32,
                                              problem_.rows > 200'000 ? 1024 : 256);
    const int64_t epoch = (problem_.rows + batch - 1) / batch;
    const Hyperparameters plain{
        0, {256, 128}, 0.1, 0.004, 0.05, batch, std::clamp<int64_t>(4 * epoch, 200, 2000)};
    Hyperparameters binned = plain;
    binned.bins = 32;
    Lengthen(plain);
    if (features_(binned.bins) > features_(0)) Lengthen(binned);
    for (Hyperparameters other = best_; const double dropout : {0.0, 0.35}) {
      other.dropout = dropout;
      Try(other);
    }
    Hyperparameters chosen = best_;
    chosen.ensemble_size = static_cast<int>(std::clamp(budget() / Work(chosen), 3.0, 8.0));
    return chosen;
  }

 private:
  // The multiplications in the forward passes of one net of the ensemble. An update is counted as
  // some more rows.
  double Work(const Hyperparameters& settings) const {
    constexpr int64_t kUpdateRows = 32;
    double weights = 0;
    int64_t in = features_(settings.bins);
    for (const int width : settings.widths)
      weights += static_cast<double>(std::exchange(in, width) * width);
    return weights * static_cast<double>((settings.batch + kUpdateRows) * settings.steps);
  }
  double budget() const {
    return 8e10 * std::max(1.0, static_cast<double>(problem_.rows) / 50'000);
  }
  int folds() const {
    return problem_.table.split().has_by_time() ? 1
           : problem_.rows < 2000               ? 4
           : problem_.rows < 5000               ? 2
                                                : 1;
  }
  bool Affordable(const Hyperparameters& settings) const {
    constexpr int64_t kMostEpochs = 200;
    return Work(settings) < 0.6 * budget() &&
           settings.steps <= std::max<int64_t>(600, kMostEpochs * problem_.rows / settings.batch);
  }
  // A later trial costs more, so it must be better by a margin.
  bool IsClearlyLess(double error, double other) const {
    return problem_.classes > 0 ? error < other - 0.001 : error < 0.998 * other;
  }

  // Trains for longer and longer, while that helps.
  void Lengthen(Hyperparameters settings) {
    for (double before = Try(settings);;) {
      settings.steps *= 3;
      if (!Affordable(settings)) return;
      const double error = Try(settings);
      if (!IsClearlyLess(error, before)) return;
      before = error;
    }
  }

  // Returns the error, as a mean of the folds.
  double Try(const Hyperparameters& settings) {
    double error = 0;
    double shown = 0;

    for (int fold = 0; fold < folds(); ++fold) {
      const std::map<std::string, double> scores = Validate(settings, fold).values;
      const double score = scores.at(problem_.classes > 0 ? "accuracy" : "rmse");
      shown += score / folds();

      // The loss steadies accuracy, which is coarse on few rows.
      error += (problem_.classes > 0 ? 1 - score + 0.01 * scores.at("loss") : score) / folds();
    }
    Note("  {}: validation {} {:.4g}", Describe(settings),
         problem_.classes > 0 ? "accuracy" : "RMSE", shown);
    if (best_.steps == 0 || IsClearlyLess(error, least_error_))
      std::tie(best_, least_error_) = std::tie(settings, error);
    return error;
  }

  Scores Validate(const Hyperparameters& settings, int fold) const {
    Problem trial = problem_;
    trial.test_path.clear();
    trial.table.mutable_split()->set_validation(
        std::min(0.2, 20'000 / static_cast<double>(problem_.rows)));
    trial.table.mutable_split()->set_fold(fold);
    Job job = Job::FromText(JobText(trial, settings), "fit");
    job.proto().set_test_steps(0);
    job.proto().set_disp_freq(0);
    job.proto().set_validate_freq(0);
    // What there is to say of the table is said once, of the job that is trained in the end.
    Trainer trainer(job,
                    {.device = device_, .log = [](LogLevel, const std::string&) {}, .quiet = true});
    try {
      trainer.Step(settings.steps);
    } catch (const RunError& error) {  // A trial that diverges loses, and the search goes on.
      Warn("a trial failed: {}", error.what());
      return {0, {{"loss", HUGE_VAL}, {"accuracy", 0}, {"rmse", HUGE_VAL}}};
    }
    return trainer.Evaluate(Phase::kVal);
  }

  const Problem& problem_;
  const std::function<int64_t(int)>& features_;
  std::string device_;
  Hyperparameters best_;
  double least_error_ = 0;
};

}  // namespace

Hyperparameters ChooseHyperparameters(const Problem& problem,
                                      const std::function<int64_t(int)>& features,
                                      const std::string& device) {
  return Search(problem, features, device).Run();
}

}  // namespace lamina
