// Writes a formula's program as a CUDA kernel. Only numbers and Lamina's own words go into the
// text, never a name or any other text from the job.
#pragma once

#include <string>

#include "formula/program.h"

namespace lamina::cuda {

// How threads share a line. Each of `lanes` threads holds `chunks` packs at a time, and it takes
// `tiles` such turns to cover the line, or a segment of it.
struct LineMapping {
  // Packs longer than 1 need operands that are `aligned` to 16 bytes.
  LineMapping(const formula::Program& program, bool aligned);

  // Of a block.
  int threads() const { return spacing > 1 ? spacing * lanes : lanes > 32 ? lanes : 128; }

  int pack = 1;
  int lanes = 1;
  int spacing = 1;  // Between a line's threads. Those in between take the neighbouring lines.
  int chunks = 1;
  int64_t tiles = 1;
};

// The kernel's one argument. What depends on the batch size is here, so that one kernel serves all.
struct FormulaArguments {
  int64_t rows, split_rows;
  const StepInfo* step;
  // Each operand's memory, or the key of its random numbers.
  std::array<uint64_t, formula::kMostOperands> operands;
};

inline constexpr const char* kFormulaKernelName = "lamina_formula";

std::string FormulaSource(const formula::Program& program, const LineMapping& mapping);

// Whether an operand has 16 bits. The last bits of the arithmetic then make no difference.
bool Has16Bits(const formula::Program& program);

// A line of source that puts faster functions in the place of exact ones.
inline constexpr const char* kApproximateFunctions = "#define exp __expf\n";

// Statements that set the register r<to>, whose type is R.
std::string NumberStatement(int to, double number);
std::string CallStatement(int to, formula::Function function, const std::array<int, 3>& from);

}  // namespace lamina::cuda
