// The formula kernel that NVRTC compiles. That happens at a program's first run, which comes before
// any graph capture.
#include <bit>

#include "backends/cuda/formula/load_kernel.h"
#include "backends/cuda/formula/nvrtc.h"
#include "backends/cuda/formula/source.h"
#include "backends/cuda/kernels/kernels.h"
#include "backends/cuda/launch.h"
#include "base/log.h"
#include "ops/formula.h"

namespace lamina::cuda {
namespace {

// An emulated card, and one that is newer than NVRTC, get PTX.
CompileTarget TargetFor(Device& device, const formula::Program& program) {
  const int real = RealCapability(device);
  const int capability = NewestCompilable(std::min(SpecOf(device).capability, real));
  return {.capability = capability, .ptx = capability != real, .approximates = Has16Bits(program)};
}

template <bool kAligned>
struct CompiledKernel {
  LineMapping mapping;
  CUfunction function;
};

template <bool kAligned>
void LaunchFormula(const FormulaOp& op, FormulaArguments arguments) {
  Device& device = op.key().device();
  const auto& [mapping, function] = op.program.Cached<CompiledKernel<kAligned>>([&] {
    const LineMapping chosen(op.program, kAligned);
    const std::string source = FormulaSource(op.program, chosen);
    const auto compile = [&] { return CompileKernel(source, TargetFor(device, op.program)); };
    return CompiledKernel<kAligned>{chosen,
                                    LoadKernel(device, source, kFormulaKernelName, compile)};
  });
  const formula::LoopNest& nest = op.program.nest;
  const int64_t blocks = CeilDiv(nest.splits() * nest.lines_in_row() * nest.segments(),
                                 mapping.threads() / mapping.lanes);
  void* address = &arguments;
  LaunchLoaded(function, device, {blocks, static_cast<unsigned>(mapping.threads())}, &address);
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
