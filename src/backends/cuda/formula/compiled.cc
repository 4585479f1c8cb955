// The formula kernel that NVRTC compiles. That happens at a program's first run, which comes before
// any graph capture.
#include <bit>
#include <map>
#include <mutex>

#include "backends/cuda/driver_api.h"
#include "backends/cuda/formula/nvrtc.h"
#include "backends/cuda/formula/source.h"
#include "backends/cuda/kernels/kernels.h"
#include "backends/cuda/launch.h"
#include "base/fail.h"
#include "base/log.h"
#include "ops/formula.h"

namespace lamina::cuda {
namespace {

void CheckDriver(CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  const char* message = "unknown error";
  LAMINA_DRIVER_FUNCTION(cuGetErrorString)(result, &message);
  FailRun("CUDA failed in {}: {}", doing, message);
}

// An emulated card, and one that is newer than NVRTC, get PTX.
CompileTarget TargetFor(Device& device, const formula::Program& program) {
  int index = 0;
  int major = 0;
  int minor = 0;
  Check(cudaGetDevice(&index), "cudaGetDevice");
  Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index),
        "cudaDeviceGetAttribute");
  Check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index),
        "cudaDeviceGetAttribute");
  const int real = 10 * major + minor;
  const int capability = NewestCompilable(std::min(SpecOf(device).capability, real));
  const bool has_16_bits = std::ranges::any_of(
      program.operands, [](const formula::Operand& operand) { return SizeOf(operand.dtype) == 2; });
  return {capability, capability != real, has_16_bits};
}

// Layers with the same formula and shapes share a kernel, which stays loaded.
CUfunction LoadKernel(Device& device, const formula::Program& program, const LineMapping& mapping) {
  static std::mutex mutex;
  static std::map<std::pair<const Device*, std::string>, CUfunction> loaded;
  const std::lock_guard lock(mutex);
  const std::string source = FormulaSource(program, mapping);
  CUfunction& kernel = loaded[{&device, source}];
  if (kernel != nullptr) return kernel;
  const std::string code = CompileKernel(source, TargetFor(device, program));
  CUmodule module = nullptr;
  CheckDriver(LAMINA_DRIVER_FUNCTION(cuModuleLoadData)(&module, code.c_str()), "cuModuleLoadData");
  CheckDriver(LAMINA_DRIVER_FUNCTION(cuModuleGetFunction)(&kernel, module, kFormulaKernelName),
              "cuModuleGetFunction");
  return kernel;
}

template <bool kAligned>
struct CompiledKernel {
  LineMapping mapping;
  CUfunction function;
};

template <bool kAligned>
void LaunchFormula(const FormulaOp& op, FormulaArguments arguments) {
  static const auto kLaunch = LAMINA_DRIVER_FUNCTION(cuLaunchKernelEx);
  Device& device = op.key().device();
  cudaStream_t stream = StreamOf(device);
  const auto& [mapping, function] = op.program.Cached<CompiledKernel<kAligned>>([&] {
    const LineMapping chosen(op.program, kAligned);
    return CompiledKernel<kAligned>{chosen, LoadKernel(device, op.program, chosen)};
  });
  const formula::LoopNest& nest = op.program.nest;
  const int64_t blocks = CeilDiv(nest.splits() * nest.lines_in_row() * nest.segments(),
                                 mapping.threads() / mapping.lanes);
  CheckLimits(SpecOf(device), {blocks, static_cast<unsigned>(mapping.threads())},
              GpuSpec::kStaticSharedBytes);
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const bool overlaps = CudaDevice::Of(device).capturing() && SpecOf(device).has_dependent_launch();
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(blocks),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(mapping.threads()),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = 0,
                              .hStream = stream,
                              .attrs = &overlap,
                              .numAttrs = overlaps ? 1U : 0U};
  void* address = &arguments;
  CheckDriver(kLaunch(&config, function, &address, nullptr), "a formula's launch");
}

void RunCompiled(const FormulaOp& op) {
  const formula::Program& program = op.program;
  FormulaArguments arguments{program.nest.rows(), program.nest.split_rows, op.step, {}};
  bool aligned = true;
  for (size_t i = 0; i < program.operands.size(); ++i) {
    const formula::Operand& operand = program.operands[i];
    const auto address = reinterpret_cast<uintptr_t>(op.slots[operand.slot].raw());
    aligned = aligned && address % 16 == 0;
    arguments.operands[i] = address != 0 ? address : std::bit_cast<uint64_t>(operand.random);
  }
  aligned ? LaunchFormula<true>(op, arguments) : LaunchFormula<false>(op, arguments);
}

bool CanCompile(const FormulaOp&) {
  static const bool kCan = [] {
    if (!WhyNoNvrtc().empty())
      Warn("formulas run slowly, in an interpreter, without NVRTC: {}", WhyNoNvrtc());
    return WhyNoNvrtc().empty();
  }();
  return kCan;
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel({"nvrtc", DeviceKind::kGpu, 1}, RunCompiled, CanCompile); }

}  // namespace lamina::cuda
