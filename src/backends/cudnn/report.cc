#include <cudnn.h>
#include <fmt/format.h>

#include "runtime/backend_report.h"

namespace lamina::cuda {
namespace {

class CudnnReport : public BackendReport {
 public:
  std::string Describe() const override {
    const size_t version = cudnnGetVersion();
    return fmt::format("cuDNN {}.{}.{}", version / 10000, version % 10000 / 100, version % 100);
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<CudnnReport>("cudnn"); }

}  // namespace lamina::cuda
