#include "cpu/loop.h"
#include "portable/elements.h"
#include "portable/inputs.h"
#include "portable/sampling.h"

namespace lamina::cpu {

LAMINA_REGISTER(registry) {
  registry.Add<portable::Elements<Loop>>(kBuiltIn);
  registry.Add<portable::Inputs<Loop>>(kBuiltIn);
  registry.Add<portable::Sampling<Loop>>(kBuiltIn);
}

}  // namespace lamina::cpu
