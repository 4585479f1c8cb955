#pragma once

#include "lamina/job.h"

namespace lamina {

// A kTableInput with a split becomes one for each net that gets some of its rows. The job's
// validation_split becomes such a split, so that nothing is learned from the validation rows.
void SplitTableInputs(Job& job);

// The settings of the first table that a model's job has findings of. Null if there is none.
const TableProto* TableOf(const JobProto& job);

// A net learns a table's target as (value - offset) / scale.
inline double OffsetOf(const FoundColumnProto& target) {
  return target.uncentered() ? 0 : target.mean();
}
inline double ScaleOf(const FoundColumnProto& target) {
  return target.uncentered() ? target.mean() : target.std();
}

}  // namespace lamina
