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
    ChooseEncoding(FirstCandidate());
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
      a.epochs = b.epochs;
      return a == b;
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
    const double best = trials_.empty() ? 0 : WorkAsMember(*Ranked()[0]);
    return WorkToTry(candidate) + promised + members * std::max(WorkAsMember(candidate), best) <=
           budget_.left();
  }

  const Trial& TrialOf(const Candidate& candidate) const {
    return *std::ranges::find_if(trials_,
                                 [&](const Candidate& tried) { return tried == candidate; });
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

  // A budget always covers it. Text may hold all that there is to learn, so that goes for it too.
  Candidate UsualCandidate(const Encoding& encoding) {
    const Candidate usual{
        encoding, FirstNetwork(problem_, validator_.training_rows(), FeaturesOf(found_, encoding))};
    budget_.AllowFor(WorkToTry(usual));
    return usual;
  }

  // Under a time limit, short trials first show the speed, and how long a net it allows.
  Candidate FirstCandidate() {
    const Candidate usual = UsualCandidate(encoding_);
    if (!problem_.request.time_limit) return usual;
    Candidate shorter = usual;
    shorter.network.epochs /= 32;
    for (double last = 0; shorter.network.epochs > 1.5 * last;) {
      Try({shorter});
      last = shorter.network.epochs;
      const double affordable =
          usual.network.epochs * budget_.left() / (WorkToTry(usual) + WorkAsMember(usual));
      shorter.network.epochs = std::min({usual.network.epochs, 8 * last, affordable});
    }
    if (trials_.back().network.epochs < usual.network.epochs / 2)
      Warn(
          "--time-limit leaves so little time that the nets cannot be trained as long as they "
          "need");
    return trials_.back();
  }

  // Each change is tried on its own, side by side, and then all that gained together.
  void ChooseEncoding(const Candidate& first) {
    constexpr double kLeastGain = 0.003;
    std::vector<Candidate> round;
    if (IsNew(first)) round.push_back(first);
    double promised = round.empty() ? 0 : WorkToTry(first);
    std::vector<std::pair<EncodingChange, Candidate>> changes;
    for (const EncodingChange& change : EncodingChanges(problem_, found_)) {
      Candidate other = first;
      change(other.encoding);
      if (other.encoding.text_features > encoding_.text_features)
        other = UsualCandidate(other.encoding);
      if (other == first || !CanAfford(other, promised, 1)) continue;
      changes.emplace_back(change, round.emplace_back(other));
      promised += WorkToTry(other);
    }
    if (!round.empty()) Try(round);

    const Trial& unchanged = TrialOf(first);
    const Trial* best = &unchanged;
    Candidate together = first;
    for (const auto& [change, candidate] : changes) {
      const Trial& trial = TrialOf(candidate);
      const bool gains = std::isfinite(trial.error) &&
                         (!std::isfinite(unchanged.error) ||
                          unchanged.error - trial.error >
                              std::max(kLeastGain, StandardErrorOfDifference(unchanged, trial)));
      if (!gains) continue;
      change(together.encoding);
      if (trial.error < best->error) best = &trial;
    }
    encoding_ = best->encoding;
    together.network = best->network;
    if (!IsNew(together) || !CanAfford(together, 0, 1)) return;
    Try({together});
    if (trials_.back().error < best->error) encoding_ = together.encoding;
  }

  // A few at a time, which train side by side. Returns false if there was none to try.
  bool TryNeighbours() {
    constexpr double kShareOfSearch = 0.55;
    constexpr double kFewestMembers = 2;
    const size_t most = problem_.request.effort == Effort::kBest ? 4 : 3;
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
