#include "optim/learning_rate.h"

#include "base/fail.h"
#include "job/schema.h"
#include "job/settings.h"

namespace lamina {

LearningRate::LearningRate(const Job& job, int64_t total_steps) {
  const LearningRateProto& conf = job.proto().updater().learning_rate();
  const std::string type = TypeOf(conf);
  place_ = fmt::format("{}: learning_rate ({})", job.Where("updater.learning_rate"), type);
  warmup_steps_ = conf.warmup_steps();
  lamina::At(place_, [&] {
    schedule_ = Registry::Global().Create<Schedule>(type);
    const About& about = Registry::Global().Find<Schedule>(type)->about;
    for (const std::string& block : about.settings) {
      const pb::FieldDescriptor* field = LearningRateProto::descriptor()->FindFieldByName(block);
      if (field != nullptr && !LearningRateProto::GetReflection()->HasField(conf, field)) {
        Fail("it needs {} {{ ... }}", block);
      }
    }
    WarnOfUnreadBlocks(conf, about, place_);
    schedule_->Setup(conf, total_steps);
    const bool has_base = conf.type() != kFixedStep || conf.has_base_lr();
    warmup_target_ = has_base ? conf.base_lr() : schedule_->Rate(0);
  });
}

double LearningRate::At(int64_t step) const {
  if (step >= warmup_steps_) return lamina::At(place_, [&] { return schedule_->Rate(step); });
  return warmup_target_ * static_cast<double>(step + 1) / static_cast<double>(warmup_steps_);
}

}  // namespace lamina
