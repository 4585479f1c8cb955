#include "backends/cuda/kernels/loop.cuh"
#include "ops/plain/formula.h"

namespace lamina::cuda {

LAMINA_REGISTER_KERNELS() { plain::AddFormulaKernels<Loop>(); }

}  // namespace lamina::cuda
