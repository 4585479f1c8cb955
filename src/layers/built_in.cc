#include "layers/built_in.h"

#include "core/fail.h"

namespace lamina {

const Shape& FeatureShape(const SetupContext& net, int source) {
  const BlobSpec& spec = net.source(source);
  if (spec.dtype != net.dtype()) {
    Fail("source {} holds {}, and {} features are needed", source + 1, NameOf(spec.dtype),
         NameOf(net.dtype()));
  }
  return spec.shape;
}

}  // namespace lamina
