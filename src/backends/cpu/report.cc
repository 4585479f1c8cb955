#include <cblas.h>
#include <fmt/format.h>
#include <hwy/highway.h>

#include "runtime/backend_report.h"

namespace lamina {
namespace {

class CpuReport : public BackendReport {
 public:
  std::string Describe() const override {
    const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
    return fmt::format("{}; Highway {}.{}.{}, using {}; {}", openblas_get_config(), HWY_MAJOR,
                       HWY_MINOR, HWY_PATCH, hwy::TargetName(usable & -usable),
                       Cpu().description());
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<CpuReport>("cpu"); }

}  // namespace lamina
