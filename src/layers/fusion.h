// The interfaces through which layers offer the planner fused forms of themselves.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "lamina/layer.h"
#include "ops/update.h"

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

  // Null unless the chain has an L at that position.
  template <class L>
  const L* At(size_t position) const {
    return position < entries.size() ? dynamic_cast<const L*>(entries[position].layer) : nullptr;
  }
};

// A rule that replaces the first layers of a chain with one ordinary layer. That layer is set up
// with the first one's settings. It has the sources that the chain does not make itself, all the
// replaced layers' params in order, and the outputs and metrics of the last layer that it replaces.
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

// A rule for a net that only predicts. It gives a layer new tensors, with which the layer also does
// the work of its one reader. It is registered under the name of the fusion that switches it off.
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

// A layer that can take a step of plain SGD inside the GEMM that computes a param's gradient.
class FusedSgdLayer {
 public:
  // If it returns true, param_grad(param) is the param itself from then on, and the layer adds
  // StepRecord::minus_rate times the gradient to it, after its last read of the param.
  virtual bool FuseSgd(int param) = 0;

 protected:
  ~FusedSgdLayer() = default;
};

// A layer with a fused weight gradient and update: it can apply any built-in updater's rule in the
// kernel that computes its params' gradients.
class FusedUpdateLayer {
 public:
  // After this call, the layer updates that param and its optimizer state in `task`, in place of
  // writing a gradient. It also takes over the update's check that the metrics are finite. The
  // chunk's offset is not set yet.
  virtual void FuseUpdate(int param, const UpdateTask& task, const UpdateChunk& chunk) = 0;

 protected:
  ~FusedUpdateLayer() = default;
};

// A layer with one source, which can add that source's gradient to an existing one.
class AccumulatingLayer {
 public:
  // If it returns true, source_grad(0) holds a gradient already, and the layer adds its own to it.
  virtual bool AddSourceGradient() = 0;

 protected:
  ~AccumulatingLayer() = default;
};

}  // namespace lamina
