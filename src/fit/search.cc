#include "fit/search.h"

#include <algorithm>
#include <deque>
#include <functional>

#include "base/fail.h"
#include "base/log.h"
#include "fit/budget.h"
#include "fit/search_space.h"

namespace lamina::fit {
namespace {

// The mean of the `count` answers that `mean` is of, and one more.
Answers WithOneMore(Answers mean, size_t count, const Answers& more) {
  const float share = 1 / static_cast<float>(count + 1);
  const auto mix = [&](std::vector<float>& values, const std::vector<float>& others) {
    for (size_t i = 0; i < values.size(); ++i) values[i] += share * (others[i] - values[i]);
  };
  for (size_t t = 0; t < mean.targets.size(); ++t) {
    mix(mean.targets[t].values, more.targets[t].values);
    mix(mean.targets[t].quantiles, more.targets[t].quantiles);
  }
  return mean;
}

class LocalSearch {
 public:
  LocalSearch(const Problem& problem, const TableData& data, const TableFindingsProto& found,
              Stopwatch since_start)
      : problem_(problem),
        found_(found),
        validator_(problem, data),
        budget_(problem, since_start) {}

  SearchResult Run() {
    Start();
    for (const EncodingChange& change : EncodingChanges(problem_, found_)) TryEncoding(change);
    while (TryNeighbours()) {
    }
    return {PickEnsemble(), std::move(lines_)};
  }

 private:
  double Work(const Candidate& candidate, int64_t rows) const {
    return WorkOf(problem_, candidate.network, FeaturesOf(found_, candidate.encoding), rows);
  }
  double WorkToTry(const Candidate& candidate) const {
    return validator_.folds() * Work(candidate, validator_.training_rows());
  }
  double WorkAsMember(const Candidate& candidate) const {
    return Work(candidate, problem_.RowsAfterSearch());
  }
  double Params(const Candidate& candidate) const {
    return ParamsOf(problem_, candidate.network, FeaturesOf(found_, candidate.encoding));
  }

  // Those of the chosen encoding, the best first.
  std::vector<const Trial*> Ranked() const {
    std::vector<const Trial*> ranked;
    for (const Trial& trial : trials_) {
      if (trial.encoding == encoding_ && std::isfinite(trial.error)) ranked.push_back(&trial);
    }
    if (ranked.empty())
      FailRun("every net that fit tried has diverged; look for extreme targets or weights");
    std::ranges::stable_sort(ranked, {}, &Trial::error);
    return ranked;
  }

  bool IsNew(const Candidate& candidate) const {
    return std::ranges::none_of(trials_,
                                [&](const Candidate& tried) { return tried == candidate; });
  }

  // Whether a net that differs from the centre only in its length is likely to lose: the same
  // change has lost clearly before, or at all for this very net.
  bool IsAgainstTrend(const Network& centre, const Network& network) const {
    constexpr double kClearly = 0.02;
    const auto same_but_length = [](Network a, const Network& b) {
      return (a.epochs = b.epochs, a) == b;
    };
    if (network.epochs == centre.epochs) return false;
    const double direction = network.epochs - centre.epochs;
    const std::vector<const Trial*> ranked = Ranked();
    for (const Trial* from : ranked) {
      for (const Trial* to : ranked) {
        const double margin = same_but_length(to->network, centre) ? 0 : kClearly;
        if (same_but_length(from->network, to->network) && to->error > from->error + margin &&
            (to->network.epochs - from->network.epochs) * direction > 0 &&
            (network.epochs - to->network.epochs) * direction >= 0)
          return true;
      }
    }
    return false;
  }

  // Enough must stay for an ensemble, whether of the candidate or of the best so far.
  bool CanAfford(const Candidate& candidate, double promised, double members) const {
    return WorkToTry(candidate) + promised +
               members * std::max(WorkAsMember(candidate), WorkAsMember(*Ranked()[0])) <=
           budget_.left();
  }

  void Try(const std::vector<Candidate>& candidates) {
    const Stopwatch watch;
    std::vector<Trial> trials;
    double work = 0;
    for (const Candidate& candidate : candidates) {
      trials.push_back({candidate, FeaturesOf(found_, candidate.encoding)});
      work += WorkToTry(candidate);
    }
    validator_.Run(trials);
    budget_.Spend(work, watch.seconds());
    for (Trial& trial : trials) {
      const std::string score =
          std::isfinite(trial.error) ? fmt::format("{:.5g}", trial.score) : "diverged";
      if (lines_.size() == 1 || lines_.back()[1] != Describe(trial.encoding))
        Note("  with {}:", Describe(trial.encoding));
      Note("    {}: {}", Describe(trial.network), score);
      lines_.push_back({Describe(trial.network), Describe(trial.encoding), score});
      trials_.push_back(std::move(trial));
    }
  }

  // Under a time limit, a short trial first shows the speed, and the next is cut to fit.
  void Start() {
    constexpr double kShortest = 1.0 / 32;
    Candidate first{encoding_, FirstNetwork(problem_, validator_.training_rows(),
                                            FeaturesOf(found_, encoding_))};
    budget_.AllowFor(WorkToTry(first));
    if (!problem_.request.time_limit) return Try({first});
    const double epochs = first.network.epochs;
    for (const double share : {kShortest, 4 * kShortest, 0.5, 1.0}) {
      first.network.epochs = share * epochs;
      if (trials_.empty() || CanAfford(first, 0, 1)) Try({first});
    }
  }

  // Text may hold all that there is to learn, so only the clock can rule it out.
  void TryEncoding(const EncodingChange& change) {
    constexpr double kLeastGain = 0.003;
    const Trial& best = *Ranked()[0];
    Candidate other = best;
    change(other.encoding);
    if (other.encoding.text_features > encoding_.text_features) {
      other.network =
          FirstNetwork(problem_, validator_.training_rows(), FeaturesOf(found_, other.encoding));
      budget_.AllowFor(WorkToTry(other));
    }
    if (!IsNew(other) || !CanAfford(other, 0, 1)) return;
    Try({other});
    const Trial& trial = trials_.back();
    if (std::isfinite(trial.error) &&
        best.error - trial.error > std::max(kLeastGain, StandardErrorOfDifference(best, trial)))
      encoding_ = other.encoding;
  }

  // A few at a time, which train side by side. Returns false if there was none to try.
  bool TryNeighbours() {
    constexpr double kShareOfSearch = 0.55;
    constexpr double kFewestMembers = 2;
    const size_t most = problem_.request.effort == Effort::kBest ? 4 : 2;
    const double fewest_members = problem_.request.effort == Effort::kQuick ? 1 : kFewestMembers;
    if (budget_.spent() > kShareOfSearch * (budget_.spent() + budget_.left())) return false;
    for (const Trial* centre : Ranked()) {
      std::vector<Candidate> next;
      double promised = 0;
      for (const Network& network :
           Neighbours(problem_, centre->network, validator_.training_rows(), centre->features)) {
        const Candidate candidate{encoding_, network};
        if (next.size() == most || !IsNew(candidate) || IsAgainstTrend(centre->network, network) ||
            !CanAfford(candidate, promised, fewest_members) ||
            kFewestMembers * Params(candidate) >
                std::max(budget_.most_params(), kFewestMembers * Params(*centre)))
          continue;
        next.push_back(candidate);
        promised += WorkToTry(candidate);
      }
      if (next.empty()) continue;
      Try(next);
      return true;
    }
    return false;
  }

  // Greedy forward selection (Caruana et al., 2004). A net that is picked again gets another seed.
  Hyperparameters PickEnsemble() const {
    constexpr size_t kMostConsidered = 12;
    std::vector<const Trial*> ranked = Ranked();
    ranked.resize(std::min(ranked.size(), kMostConsidered));
    Hyperparameters chosen{encoding_, ranked[0]->features, {ranked[0]->AsMember()}};
    Answers mean = ranked[0]->answers;
    double error = ranked[0]->error;
    double work = budget_.left() - WorkAsMember(*ranked[0]);
    double params = budget_.most_params() - Params(*ranked[0]);
    while (std::ssize(chosen.members) < budget_.most_members()) {
      const Trial* best = nullptr;
      // Another seed lowers the error a little, which one trial's answers cannot show.
      constexpr double kTolerance = 0.002;
      error += kTolerance;
      for (const Trial* trial : ranked) {
        if (WorkAsMember(*trial) > work || Params(*trial) > params) continue;
        const double own =
            Judge(problem_, WithOneMore(mean, chosen.members.size(), trial->answers)).error;
        if (own < error) std::tie(best, error) = std::tie(trial, own);
      }
      if (best == nullptr) break;
      mean = WithOneMore(std::move(mean), chosen.members.size(), best->answers);
      chosen.members.push_back(best->AsMember());
      work -= WorkAsMember(*best);
      params -= Params(*best);
    }
    chosen.calibrations = Judge(problem_, std::move(mean)).calibrations;
    return chosen;
  }

  const Problem& problem_;
  const TableFindingsProto& found_;
  Validator validator_;
  Budget budget_;
  Encoding encoding_ = FirstEncoding(problem_, found_);
  std::deque<Trial> trials_;
  std::vector<std::vector<std::string>> lines_{
      {"net", "encoding", fmt::format("validation {}", TitleOf(problem_.targets[0].metric))}};
};

}  // namespace

SearchResult Search(const Problem& problem, const TableData& data, const TableFindingsProto& found,
                    Stopwatch since_start) {
  Note("choosing the nets, by their validation {}:", TitleOf(problem.targets[0].metric));
  return LocalSearch(problem, data, found, since_start).Run();
}

}  // namespace lamina::fit
