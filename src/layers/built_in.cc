#include "layers/built_in.h"

#include "backends/cpu/gemm.h"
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

void UseChannelsLast(SetupContext& net) {
  Declaration& declared = DeclarationOf(net);
  declared.source_layout = declared.output_layout = Layout::kChannelsLast;
}

Layout KeepLayout(SetupContext& net) {
  Declaration& declared = DeclarationOf(net);
  return declared.source_layout = declared.output_layout = declared.offered_layout;
}

GemmOptions GemmOptionsFor(SetupContext& net, const GemmShape& main) {
  Declaration& declared = DeclarationOf(net);
  const bool microkernel = declared.setting.microkernel && net.device().kind() == DeviceKind::kCpu;
  if (microkernel && cpu::SuitsMicrokernel(main, net.dtype())) declared.note = "in tiles";
  return {.tf32 = net.allows_tf32(), .microkernel = microkernel};
}

int AddFullPrecisionParam(SetupContext& net, const std::string& name, const Shape& shape,
                          DefaultInit init) {
  const int index = net.AddParam(name, shape, init);
  DeclarationOf(net).params[index].full_precision = true;
  return index;
}

}  // namespace lamina
