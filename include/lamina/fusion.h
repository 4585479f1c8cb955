// Rules by which the planner replaces several layers with one. A job switches a rule off by giving
// the name under which it is registered in `disable_pass`. docs/plugins.md has an example.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "lamina/layer.h"

namespace lamina {

// A sequence of layers that are already set up. Each is the only reader of the one before, which is
// its first source. An explicit kCudnn* type is never in a chain.
struct Chain {
  static constexpr int kLongest = 32;

  struct Entry {
    const Layer* layer;
    const LayerProto* conf;
    bool output_is_read;
    Shape output;  // The shape of its first output, if it has one.
    bool learns;   // This is a train net, and none of its params is frozen.
  };
  std::vector<Entry> entries{};
  Device* device = nullptr;
  DType dtype = DType::kFloat32;  // The type that they all compute in.
  bool allows_tf32 = false;
  bool whole_batch = true;  // It is not split among ranks or micro-batches.
  // This is a train net, and the first layer's first source depends on a param that may change.
  bool source_is_trainable = false;

  // Whether the chain has a layer of that type there, as a job names it: "kReLU", "swish".
  bool Is(size_t position, std::string_view type) const;
  // Null unless the chain has an L at that position.
  template <class L>
  const L* At(size_t position) const {
    return position < entries.size() ? dynamic_cast<const L*>(entries[position].layer) : nullptr;
  }
};

// A rule that replaces the first layers of a chain with one ordinary layer. That layer is set up
// with the first one's settings. It has the sources that the chain does not make itself, all the
// replaced layers' params in order, and the outputs and metrics of the last layer that it replaces.
// It may leave out a loss's outputs if nothing reads them.
// The rule does not apply where that layer does not support the chain's type.
class Fusion : public Component {
 public:
  static constexpr std::string_view kFamily = "fusion";

  struct Replacement {
    int count = 0;  // Of the layers that it replaces; 0 if the rule does not apply.
    std::unique_ptr<Layer> layer{};
    bool preferred = false;  // It wins a tie with a rule that replaces as many layers.
  };
  virtual Replacement Match(const Chain& chain) const = 0;
};

}  // namespace lamina
