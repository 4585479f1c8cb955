#include "backends/cuda/kernels/loop.cuh"
#include "ops/portable/cells.h"
#include "ops/portable/elements.h"
#include "ops/portable/images.h"
#include "ops/portable/inputs.h"
#include "ops/portable/sampling.h"
#include "ops/portable/shards.h"

namespace lamina::cuda {

LAMINA_REGISTER(registry) {
  const About gpu{.device = DeviceKind::kGpu};
  registry.Add<portable::Cells<Loop>>(kBuiltIn, gpu);
  registry.Add<portable::Elements<Loop>>(kBuiltIn, gpu);
  registry.Add<portable::Images<Loop>>(kBuiltIn, gpu);
  registry.Add<portable::Inputs<Loop>>(kBuiltIn, gpu);
  registry.Add<portable::Sampling<Loop>>(kBuiltIn, gpu);
  registry.Add<portable::Shards<Loop>>(kBuiltIn, gpu);
}

}  // namespace lamina::cuda
