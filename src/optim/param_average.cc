#include "optim/param_average.h"

#include "ops/average.h"

namespace lamina {

Blob ParamAverage::Allocate(const ParamStore& params) {
  params_ = &params;
  values_ = params.values().Rows(0, params.grads().size());
  backup_ = Blob(params.grads_spec(), params.values().device());
  return average_ = Blob(params.grads_spec(), params.values().device());
}

void ParamAverage::Update(const StepRecord* step) const {
  if (!average_.empty()) RunOp(AverageOp{decay_, warmup_, step, values_, average_});
}

void ParamAverage::PutInPlace() const {
  backup_.CopyFrom(values_);
  values_.CopyFrom(average_);
  params_->RefreshHalfCopy();
}

void ParamAverage::Restore() const {
  values_.CopyFrom(backup_);
  params_->RefreshHalfCopy();
}

}  // namespace lamina
