#include "cuda/kernels/loop.cuh"
#include "portable/cells.h"
#include "portable/elements.h"
#include "portable/images.h"
#include "portable/inputs.h"
#include "portable/sampling.h"
#include "portable/shares.h"

namespace lamina::cuda {

LAMINA_REGISTER(registry) {
  const About gpu{.device = DeviceKind::kGpu};
  registry.Add<portable::Cells<Loop>>(kBuiltIn, gpu);
  registry.Add<portable::Elements<Loop>>(kBuiltIn, gpu);
  registry.Add<portable::Images<Loop>>(kBuiltIn, gpu);
  registry.Add<portable::Inputs<Loop>>(kBuiltIn, gpu);
  registry.Add<portable::Sampling<Loop>>(kBuiltIn, gpu);
  registry.Add<portable::Shares<Loop>>(kBuiltIn, gpu);
}

}  // namespace lamina::cuda
