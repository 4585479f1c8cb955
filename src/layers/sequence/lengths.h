// What the layers that take each row's length share.
#pragma once

#include "layers/built_in.h"

namespace lamina {

// The optional last source of a layer of sequences: one whole number for each row.
class LengthsSource {
 public:
  // `steps` is the most that a length may be.
  void Setup(SetupContext& net, int64_t steps);
  // Whether the layer's last source has the shape of lengths.
  static bool IsGiven(const SetupContext& net);

  bool given() const { return source_ > 0; }
  // Empty if they are not given. A layer's gradient must read its sources for this.
  const Blob& Of(const Pass& pass) const { return given() ? pass.source(source_) : NoBlob(); }
  // For export: [batch, steps] of booleans, true at the real steps.
  GraphBuilder::Value ExportRealSteps(GraphBuilder& graph, const Exportable::Context& layer) const;
  // [batch, 1]
  GraphBuilder::Value Export(GraphBuilder& graph, const Exportable::Context& layer) const {
    return graph.Reshape(layer.sources[source_], {1});
  }

 private:
  int source_ = 0;
  int64_t steps_ = 0;
};

// The shape of a source. Throws Error unless it is [batch, steps, features].
const Shape& SequenceShape(const SetupContext& net, int source);

}  // namespace lamina
