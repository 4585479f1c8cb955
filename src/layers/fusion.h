// How layers offer the planner faster forms of themselves.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "lamina/layer.h"
#include "ops/update.h"

namespace lamina {

// Layers, already set up, of which each is the only reader of the one before, as its first source.
// An explicit kCudnn* type is never in one.
struct Chain {
  static constexpr int kLongest = 32;

  struct Entry {
    const Layer* layer;
    const LayerProto* conf;
    bool output_is_read;
    Shape output;  // Of its first output, if it has one.
    bool learns;   // This is a train net, and none of its params is frozen.
  };
  std::vector<Entry> entries{};
  Device* device = nullptr;
  DType dtype = DType::kFloat32;  // That they all compute in.
  bool allows_tf32 = false;
  bool whole_batch = true;  // It is not split among ranks or micro-batches.
  // This is a train net, and the first layer's first source depends on a param that may change.
  bool source_is_trainable = false;

  // Null unless the chain has an L at that position.
  template <class L>
  const L* At(size_t position) const {
    return position < entries.size() ? dynamic_cast<const L*>(entries[position].layer) : nullptr;
  }
};

// A rule that swaps the head of a chain for one ordinary layer. That layer is set up with the first
// one's settings. It has the sources that the chain does not make itself, all its params in order,
// and the outputs and metrics of the last layer that it replaces.
class Fusion : public Component {
 public:
  static constexpr std::string_view kFamily = "fusion";

  struct Replacement {
    int count = 0;  // Of the layers that it replaces; 0 if the rule does not apply.
    std::unique_ptr<Layer> layer{};
    bool preferred = false;  // To another that replaces as many.
  };
  virtual Replacement Match(const Chain& chain) const = 0;
};

// A rule for a net that only predicts. It gives a layer new tensors, with which it also does the
// work of its one reader. It goes by the name of the fusion that switches it off.
class Folding : public Component {
 public:
  static constexpr std::string_view kFamily = "folding";

  // Returns whether the rule applied, and so `reader` has nothing left to do.
  virtual bool Fold(const LayerProto& reader, LayerProto& layer,
                    std::map<std::string, Blob>& tensors) const = 0;
};

// The rules that only a GPU has.
inline constexpr const char* kMlpFusion = "fuse_mlp";
inline constexpr const char* kRecurrenceFusion = "fuse_recurrence";

// A layer that can take a step of plain SGD inside the product that makes a param's gradient.
class FusedSgdLayer {
 public:
  // If it agrees, param_grad(param) is the param itself from then on, and the layer adds
  // StepRecord::minus_rate times the gradient to it, after its last read of the param.
  virtual bool FuseSgd(int param) = 0;

 protected:
  ~FusedSgdLayer() = default;
};

// A layer that can apply any built-in updater's rule in the kernel that makes its params'
// gradients.
class FusedUpdateLayer {
 public:
  // From then on, it updates that param, and its histories in `task`, in place of writing a
  // gradient. It also does the update's watch over the metrics. The chunk lacks its offset.
  virtual void FuseUpdate(int param, const UpdateTask& task, const UpdateChunk& chunk) = 0;

 protected:
  ~FusedUpdateLayer() = default;
};

// A layer of one source that can add that one's gradient to another.
class AccumulatingLayer {
 public:
  // If it agrees, source_grad(0) holds a gradient already, and the layer adds its own to it.
  virtual bool AddSourceGradient() = 0;

 protected:
  ~AccumulatingLayer() = default;
};

}  // namespace lamina
