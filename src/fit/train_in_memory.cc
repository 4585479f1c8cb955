#include "fit/train_in_memory.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/log_redirect.h"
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

}  // namespace

std::vector<std::optional<ModelFile>> TrainInMemory(const std::vector<Job>& jobs,
                                                    const std::string& device, DataCache& cache) {
  const WarningsOnly quiet;
  std::vector<std::optional<ModelFile>> models(jobs.size());
  const auto most = static_cast<size_t>(MemberGroup::Capacity(OpenDevice(device)));
  for (size_t next = 0; next < jobs.size();) {
    const size_t end = std::min(next + most, jobs.size());
    MemberGroup group({.device = device, .cache = &cache, .members = static_cast<int>(end - next)});
    for (; next < end; ++next) {
      std::unique_ptr<Member> member = group.Plan(jobs[next]);
      if (!group.HasRoomFor(*member)) break;
      TrainingListeners listeners;
      listeners.push_back(std::make_unique<ModelKeeper>(models[next]));
      group.Add(std::move(member), std::move(listeners));
    }
    group.Train(
        {[] { return true; }, [&](Member& member) { group.With(member, &TrainingLoop::Run); }});
  }
  return models;
}

}  // namespace lamina::fit
