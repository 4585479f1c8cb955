#pragma once

namespace lamina {

class LayerProto;

// A layer that may end a classifier which has no loss. `predict` then names the classes.
class MayGiveProbabilities {
 public:
  // Whether, with these settings, each row of its output is one distribution over classes.
  virtual bool GivesProbabilities(const LayerProto& conf) const = 0;

 protected:
  ~MayGiveProbabilities() = default;
};

}  // namespace lamina
