#include "fit/train_in_memory.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/log_redirect.h"
#include "train/ensemble_scores.h"
#include "train/member_group.h"

namespace lamina::fit {
namespace {

class ModelKeeper : public TrainingListener {
 public:
  explicit ModelKeeper(std::optional<ModelFile>& model) : model_(&model) {}
  void OnModel(const ModelFile& model) override { *model_ = model; }

 private:
  std::optional<ModelFile>* model_;
};

using Reports = std::map<std::pair<int64_t, Phase>, Scores>;

class ReportKeeper : public TrainingListener {
 public:
  explicit ReportKeeper(Reports& reports) : reports_(&reports) {}
  void OnScores(Phase phase, int64_t step, const Scores& scores) override {
    (*reports_)[{step, phase}] = scores;
  }

 private:
  Reports* reports_;
};

void AddMeans(const std::vector<Reports>& of_jobs, Curves& curves) {
  std::map<Reports::key_type, std::vector<Scores>> joined;
  for (const Reports& reports : of_jobs) {
    for (const auto& [when, scores] : reports) joined[when].push_back(scores);
  }
  for (const auto& [when, all] : joined)
    curves.Add({std::string(NameOf(when.second)), when.first, MeanOf(all).values});
}

}  // namespace

std::vector<std::optional<ModelFile>> TrainInMemory(const std::vector<Job>& jobs,
                                                    const std::string& device, DataCache& cache,
                                                    Curves* curves) {
  const WarningsOnly quiet;
  std::vector<std::optional<ModelFile>> models(jobs.size());
  std::vector<Reports> reports(jobs.size());
  const auto most = static_cast<size_t>(MemberGroup::Capacity(OpenDevice(device)));
  for (size_t next = 0; next < jobs.size();) {
    const size_t end = std::min(next + most, jobs.size());
    MemberGroup group({.device = device, .cache = &cache, .members = static_cast<int>(end - next)});
    for (; next < end; ++next) {
      std::unique_ptr<Member> member = group.Plan(jobs[next]);
      if (!group.HasRoomFor(*member)) break;
      TrainingListeners listeners;
      listeners.push_back(std::make_unique<ModelKeeper>(models[next]));
      if (curves != nullptr) listeners.push_back(std::make_unique<ReportKeeper>(reports[next]));
      group.Add(std::move(member), std::move(listeners));
    }
    group.Train(
        {[] { return true; }, [&](Member& member) { group.With(member, &TrainingLoop::Run); }});
  }
  if (curves != nullptr) AddMeans(reports, *curves);
  return models;
}

}  // namespace lamina::fit
