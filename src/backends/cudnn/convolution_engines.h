// The three operations of one convolution from x to y, by cuDNN.
#pragma once

#include <optional>

#include "backends/cudnn/graph.h"
#include "lamina/job.pb.h"
#include "ops/convolution.h"

namespace lamina::cuda {

// The weight is the layer's first param, and the engines use its first three buffers.
class ConvolutionEngines {
 public:
  // Returns nothing, and declares nothing, if cuDNN lacks an engine that the layer needs. Outside
  // training, a `transposed` layer needs only ToSource, and any other only Forward.
  static std::optional<ConvolutionEngines> Setup(const ConvolutionGeometry& geometry,
                                                 const ConvolutionProto& conf, bool transposed,
                                                 SetupContext& net);

  // Whether the engines need the weight in another form than its own.
  bool packs() const { return merged_ > 1 || !geometry_.IsPacked(); }
  // Call it in each forward pass, before the others.
  void PackWeight(const Pass& pass) const;
  void Forward(const Pass& pass, const Blob& x, const Blob& y) const;
  void ToSource(const Pass& pass, const Blob& dy, const Blob& dx) const;
  void ToWeight(const Pass& pass, const Blob& x, const Blob& dy) const;
  // Makes ToSource add to dx, if that can be done.
  bool Accumulate();

 private:
  enum class Role { kForward, kToSource, kToWeight };

  ConvolutionEngines(const ConvolutionGeometry& geometry, const ConvolutionProto& conf,
                     const SetupContext& net);
  std::optional<Engine> Find(Role role, bool adds = false) const;
  Descriptor Describe(Role role, bool adds) const;
  std::optional<Engine> Fastest(Role role, bool adds) const;
  const Blob& Weight(const Pass& pass) const;

  ConvolutionGeometry Merged() const {
    return {geometry_.window, geometry_.filters, geometry_.groups / merged_};
  }

  ConvolutionGeometry geometry_;
  int64_t merged_ = 1;  // As in PaddedFiltersOp.
  Device* device_;
  DType dtype_;
  bool autotunes_;
  Engine::Options options_;
  int64_t workspace_bytes_ = 0;
  std::optional<Engine> forward_, to_source_, to_weight_;
};

}  // namespace lamina::cuda
