#include "train/early_stopping.h"

namespace lamina {

void BestSoFar::Consider(const EarlyStoppingProto& conf, int64_t at_step, const Scores& scores,
                         const ParamStore& current) {
  const double value = scores.values.at(conf.metric());
  const double gain = HigherIsBetter(conf.metric()) ? value - score : score - value;
  if (step && gain <= conf.min_delta()) {
    ++validations_since;
    return;
  }
  *this = {at_step, value, 0, current.Named(current.values().To(Cpu()))};
}

}  // namespace lamina
