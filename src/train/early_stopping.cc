#include "train/early_stopping.h"

namespace lamina {

void BestSoFar::Consider(const EarlyStoppingProto& conf, int64_t at_step, const Scores& scores,
                         const ParamStore& current) {
  const double value = scores.values.at(conf.metric());
  const double gain = HigherIsBetter(conf.metric()) ? value - score : score - value;
  // A net may need many epochs before it predicts a rare class at all. Until then, these stand
  // still.
  const bool has_not_begun = (conf.metric() == "f1" || conf.metric() == "balanced_accuracy") &&
                             gain == 0 && scores.values.contains("f1") &&
                             scores.values.at("f1") == 0;
  if (step && gain <= conf.min_delta() && !has_not_begun) {
    ++validations_since;
    return;
  }
  *this = {at_step, value, 0, current.Named(current.values().To(Cpu()))};
}

}  // namespace lamina
