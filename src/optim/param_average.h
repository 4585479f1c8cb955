#pragma once

#include "net/params.h"
#include "runtime/step_record.h"

namespace lamina {

// An exponential moving average of the params that are learned. A batch norm's running statistics
// are averages already, and are left as they are.
class ParamAverage {
 public:
  explicit ParamAverage(const EMAProto& conf) : decay_(conf.decay()), warmup_(conf.warmup()) {}

  // Returns the average, which is laid out as the gradients are.
  Blob Allocate(const ParamStore& params);
  void Update(const StepRecord* step) const;

  // Gives the params the average's values, until Restore gives them back their own.
  void PutInPlace() const;
  void Restore() const;

 private:
  double decay_;
  bool warmup_;
  const ParamStore* params_ = nullptr;
  Blob values_, average_, backup_;
};

}  // namespace lamina
