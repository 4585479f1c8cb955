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
  UseChannelsLast(net);
  if (x.rank() == 3) DeclarationOf(net).source_layout = Layout::kPlanar;
  return {x[0], x.rank() == 4 ? x[1] : 1, {x[-2]}, {x[-1]}};
}

void FitWindow(Window& window, bool ceil_mode) {
  for (Slide* slide : {&window.y, &window.x}) {
    const int64_t room =
        slide->in + 2 * slide->pad - slide->span() + (ceil_mode ? slide->stride - 1 : 0);
    if (room < 0) {
      Fail("its kernel spans {}x{}, and the image is only {}x{}, or {}x{} with its padding",
           window.y.span(), window.x.span(), window.y.in, window.x.in,
           window.y.in + 2 * window.y.pad, window.x.in + 2 * window.x.pad);
    }
    slide->out = room / slide->stride + 1;
    // As in PyTorch, rounding up adds no window that starts past the image.
    if (ceil_mode && slide->Pixel(slide->out - 1, 0) >= slide->in) --slide->out;
  }
}

}  // namespace lamina
