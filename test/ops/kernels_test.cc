// Every kernel of every op, against the op's plain kernel on the CPU in fp64.
#include "backends/cpu/gemm.h"
#include "ops/kernel_trial.h"
#include "runtime/gpu_device.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

// As a fraction of a blob's largest value: a few roundings of the tested type, and of sums in fp32.
double KernelTolerance(DType dtype) {
  if (dtype == DType::kFloat64) return 1e-12;
  if (dtype == DType::kFloat32) return 2e-5;
  return dtype == DType::kFloat16 ? 0x1p-8 : 0x1p-5;
}

testing::AssertionResult SameResults(const KernelTrial& actual, const KernelTrial& expected) {
  const std::vector<Blob> got = actual.Results();
  const std::vector<Blob> wanted = expected.Results();
  for (size_t i = 0; i < wanted.size(); ++i) {
    double largest = 1;
    for (const double value : wanted[i].ToVector<double>())
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    const double tolerance =
        IsFloating(wanted[i].dtype()) ? KernelTolerance(actual.tested()) * largest : 0;
    if (auto result = Near(got[i], wanted[i], tolerance); !result)
      return result << ", in the case's blob " << i;
  }
  return testing::AssertionSuccess();
}

class Kernels : public DeviceTest {
 protected:
  // Returns how many of the random cases the kernel supports.
  int CompareWithPlain(const Kernel& kernel, const Kernel& plain, const KernelCase& each,
                       DType dtype) const {
    int supported = 0;
    for (uint64_t seed = 0; seed < each.trials; ++seed) {
      KernelTrial actual(kernel, device(), dtype, dtype, seed);
      each.run(actual);
      if (!actual.ran()) continue;
      KernelTrial expected(plain, Cpu(), dtype, DType::kFloat64, seed);
      each.run(expected);
      EXPECT_TRUE(SameResults(actual, expected)) << NameOf(dtype) << ", seed " << seed;
      ++supported;
    }
    return supported;
  }
};
LAMINA_ON_EACH_DEVICE(Kernels);

TEST_P(Kernels, EachAgreesWithItsOpsPlainKernel) {
  const std::map<std::string, KernelCase> cases = KernelCases();
  EXPECT_EQ(cases.size(), OpNames().size());
  for (const std::string& op : OpNames()) {
    SCOPED_TRACE(op);
    ASSERT_TRUE(cases.contains(op)) << "add a case for it to kernel_cases.cc";
    const std::vector<Kernel>& on_cpu = KernelsOf(op, DeviceKind::kCpu);
    ASSERT_TRUE(!on_cpu.empty() && on_cpu.back().source.priority == 0) << "it has no plain kernel";
    const std::vector<Kernel>& kernels = KernelsOf(op, device().kind());
    ASSERT_TRUE(!kernels.empty() && kernels.back().supports == nullptr)
        << "some cases have no kernel";
    for (const Kernel& kernel : kernels) {
      SCOPED_TRACE(kernel.source.name);
      // It rounds its operands, so Bf16Gemms compares it with the plain kernel on rounded ones.
      if (kernel.source.name == std::string("bf16")) continue;
      int supported = 0;
      for (const DType dtype : kFloating) {
        if (IsFullPrecision(dtype) || (cases.at(op).takes_16_bits && device().Computes(dtype)))
          supported += CompareWithPlain(kernel, on_cpu.back(), cases.at(op), dtype);
      }
      const std::string name = kernel.source.name;
      EXPECT_TRUE(supported > 0 || (name == "microkernel" && !cpu::HasMicrokernel()) ||
                  (name == "wgmma" && !GpuDevice::Of(device()).spec().has_wgmma()));
    }
  }
}

}  // namespace
}  // namespace lamina::test
