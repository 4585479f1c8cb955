#pragma once

namespace lamina {

class LayerProto;

// A layer that may turn scores into probabilities. Its loss is checked against what it gives, and
// if it ends a classifier that has no loss, `predict` names the classes.
class MayGiveProbabilities {
 public:
  enum class Gives { kScores, kSoftmax, kLogSoftmax, kSigmoid };

  // What its output is, with these settings.
  virtual Gives OutputWith(const LayerProto& conf) const = 0;

 protected:
  ~MayGiveProbabilities() = default;
};

}  // namespace lamina
