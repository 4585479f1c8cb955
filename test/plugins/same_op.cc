// It offers a sound kernel, and then one for an op that has the name of a built-in one.
#include "lamina/plugin.h"
#include "seven_gemm.h"

namespace {

struct MyAddOp {
  static constexpr const char* kName = "add";
};

}  // namespace

LAMINA_REGISTER_KERNELS() {
  using lamina::ops::GemmDone;
  lamina::ops::AddGemmKernel(
      {"left behind", lamina::DeviceKind::kCpu, 10},
      [](const lamina::ops::GemmCall&) { return GemmDone::kAll; }, HasSeven);
  lamina::AddKernel<MyAddOp>({"mine", lamina::DeviceKind::kCpu, 0}, [](const MyAddOp&) {});
}
