#include "layers/neuron/windows.h"

#include "base/fail.h"
#include "layers/built_in.h"

namespace lamina {

Window ImageSource(SetupContext& net) {
  net.ExpectSources(1);
  const Shape& x = FeatureShape(net, 0);
  if (x.rank() != 3 && x.rank() != 4) {
    Fail(
        "it needs images, as [batch, channels, height, width]; set store_conf's shape, or use "
        "kReshape");
  }
  if (x[-2] * x[-1] > INT32_MAX) Fail("an image may have at most 2^31 - 1 pixels");
  net.UseLayouts(x.rank() == 3 ? Layout::kPlanar : Layout::kChannelsLast, Layout::kChannelsLast);
  return {x[0], x.rank() == 4 ? x[1] : 1, {x[-2]}, {x[-1]}};
}

GraphBuilder::Value ExportWithChannels(GraphBuilder& graph, const Exportable::Context& layer) {
  return layer.in().rank() == 4 ? layer.sources[0]
                                : graph.Reshape(layer.sources[0], layer.in().Row().Batched(1));
}

}  // namespace lamina
