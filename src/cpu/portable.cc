#include "cpu/loop.h"
#include "portable/elements.h"
#include "portable/inputs.h"
#include "portable/sampling.h"
#include "portable/shares.h"

namespace lamina::cpu {

LAMINA_REGISTER(registry) {
  registry.Add<portable::Elements<Loop>>(kBuiltIn);
  registry.Add<portable::Inputs<Loop>>(kBuiltIn);
  registry.Add<portable::Sampling<Loop>>(kBuiltIn);
  registry.Add<portable::Shares<Loop>>(kBuiltIn);
}

}  // namespace lamina::cpu
