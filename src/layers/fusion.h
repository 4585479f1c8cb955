// The interfaces through which layers offer the planner fused forms of themselves, beside the
// public Fusion and Chain.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "lamina/fusion.h"
#include "ops/update.h"

namespace lamina {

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
inline constexpr const char* kNormAndPoolFusion = "fuse_norm_and_pool";
inline constexpr const char* kRecurrenceFusion = "fuse_recurrence";
inline constexpr const char* kResidualFusion = "fuse_residual";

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

// A layer of one output, which can add its first source's gradient to an earlier one as it writes
// it.
class AccumulatingLayer {
 public:
  // If it returns true, source_grad(0) must become the sum of the layer's own gradient and
  // EarlierGradient. With `in_place`, those two blobs are the same memory.
  virtual bool AddSourceGradient(bool in_place) = 0;

 protected:
  ~AccumulatingLayer() = default;
  static const Blob& EarlierGradient(const Pass& pass) { return pass.output_grad(1); }
};

// A layer that copies its params into saved buffers, in another order, before it computes.
class ParamPacker {
 public:
  // If it returns true, PackParams has run before each ComputeFeature.
  virtual bool PackAhead() = 0;
  virtual void PackParams(const Pass& pass) const = 0;

 protected:
  ~ParamPacker() = default;
};

// A layer with state, which can write its output again from its sources and saved buffers, in one
// pass over them and with no other effect.
class OutputRecomputer {
 public:
  virtual void RecomputeOutput(const Pass& pass) const = 0;

 protected:
  ~OutputRecomputer() = default;
};

// A layer of one source and one output, which can add a residual connection as it writes its
// output.
class ResidualLayer {
 public:
  // A new layer like this one, but with a second source that it adds.
  virtual std::unique_ptr<Layer> WithResidual() const = 0;

 protected:
  ~ResidualLayer() = default;
};

}  // namespace lamina
