#include "backends/cuda/kernels/loop.cuh"
#include "ops/plain/add_kernels.h"

namespace lamina::cuda {

LAMINA_REGISTER_KERNELS() { plain::AddKernelsOfEveryDevice<Loop>(); }

}  // namespace lamina::cuda
