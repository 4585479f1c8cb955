#include <fmt/format.h>
#include <oneapi/dnnl/dnnl.h>

#include "lamina/plugin.h"
#include "runtime/backend_report.h"

namespace lamina::onednn {
namespace {

class OnednnReport : public BackendReport {
 public:
  std::string Describe() const override {
    const dnnl_version_t& version = *dnnl_version();
    return fmt::format("oneDNN {}.{}.{}", version.major, version.minor, version.patch);
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<OnednnReport>("onednn"); }

}  // namespace lamina::onednn
