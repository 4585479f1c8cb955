#pragma once

#include <optional>

#include "lamina/layer.h"
#include "ops/augment.h"

namespace lamina {

class AugmentProto;

// Mixup and cutmix, as the last step of an input layer.
class Mixer {
 public:
  static bool IsWanted(const AugmentProto& conf);

  Mixer(const AugmentProto& conf, const ImageGatherTask& images, int64_t batch, SetupContext& net);

  // Returns what a batch's labels become when they are mixed.
  BlobSpec SetUpLabels(const AugmentProto& conf, const BlobSpec& gathered, bool are_planes,
                       SetupContext& net);
  // Where the layer is to gather its labels, if it has any.
  const Blob& GatheredLabels(const Pass& pass) const;
  void Run(const Pass& pass) const;

 private:
  MixRule rule_;
  int mixes_;
  std::optional<int> integers_;
};

}  // namespace lamina
