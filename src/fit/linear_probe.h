#pragma once

#include <optional>
#include <string>

#include "fit/examples.h"
#include "fit/fine_tuning_job.h"
#include "net/params.h"

namespace lamina::fit {

struct ProbeLabels {
  std::vector<double> train, validation;  // A class number for each row.
};

// Computes the features that the job's layer "logits" reads, once, with the pretrained weights, and
// trains that layer alone on them. Returns its params, or nothing if it is no inner product.
// Fine-tuning that starts from such a head distorts the features less (Kumar et al., 2022).
std::optional<NamedBlobs> TrainLinearProbe(const Job& job, const FineTuningData& data,
                                           const ProbeLabels& labels, const std::string& device);

}  // namespace lamina::fit
