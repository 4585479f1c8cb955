#include "backends/cpu/loop.h"
#include "ops/portable/elements.h"
#include "ops/portable/inputs.h"
#include "ops/portable/sampling.h"
#include "ops/portable/shards.h"

namespace lamina::cpu {

LAMINA_REGISTER(registry) {
  registry.Add<portable::Elements<Loop>>(kBuiltIn);
  registry.Add<portable::Inputs<Loop>>(kBuiltIn);
  registry.Add<portable::Sampling<Loop>>(kBuiltIn);
  registry.Add<portable::Shards<Loop>>(kBuiltIn);
}

}  // namespace lamina::cpu
