#include <cublasLt.h>
#include <fmt/format.h>

#include "backends/cuda/status.h"
#include "runtime/backend_report.h"

namespace lamina::cuda {
namespace {

class CudaReport : public BackendReport {
 public:
  std::string Describe() const override {
    const size_t blas = cublasLtGetVersion();
    std::string text =
        fmt::format("CUDA {}.{}; cuBLASLt {}.{}.{}", CUDART_VERSION / 1000,
                    CUDART_VERSION % 1000 / 10, blas / 10000, blas % 10000 / 100, blas % 100);
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
      return fmt::format("{}; no usable GPU ({})", text, cudaGetErrorString(status));
    }
    for (int index = 0; index < count; ++index) {
      cudaDeviceProp card{};
      Check(cudaGetDeviceProperties(&card, index), "cudaGetDeviceProperties");
      text += fmt::format("; gpu:{} is {}", index, card.name);
    }
    return text;
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<CudaReport>("cuda"); }

}  // namespace lamina::cuda
