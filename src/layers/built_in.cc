#include "layers/built_in.h"

#include "base/fail.h"

namespace lamina {

const Shape& FeatureShape(const SetupContext& net, int source) {
  const BlobSpec& spec = net.source(source);
  if (spec.dtype != net.dtype()) {
    Fail("source {} holds {}, and {} features are needed", source + 1, NameOf(spec.dtype),
         NameOf(net.dtype()));
  }
  return spec.shape;
}

GemmMath GemmMathFor(SetupContext& net, const GemmShape& main) {
  const GemmMath math{net.allows_tf32(), net.allows_microkernel(), net.allows_bf16()};
  net.AddNote(fmt::format("GEMM: {}", GemmKernelName(main, math, net.dtype(), net.device())));
  return math;
}

int AddFullPrecisionParam(SetupContext& net, const std::string& name, const Shape& shape,
                          DefaultInit init) {
  const int index = net.AddParam(name, shape, init);
  net.Declare(index, ParamTrait::kFullPrecision);
  return index;
}

GraphBuilder::Value ExportCrop(GraphBuilder& graph, GraphBuilder::Value images, const Shape& from,
                               const Shape& to) {
  for (int axis = -2; axis < 0 && from.row_size() != to.row_size(); ++axis) {
    const int64_t begin = (from[axis] - to[axis]) / 2;
    images = graph.Slice(images, axis, begin, begin + to[axis]);
  }
  return images;
}

}  // namespace lamina
