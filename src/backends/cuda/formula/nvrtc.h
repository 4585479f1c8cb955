// NVIDIA's run-time compiler. Its library is loaded when it is first needed.
#pragma once

#include <string>

namespace lamina::cuda {

struct CompileTarget {
  int capability;    // As in GpuSpec.
  bool ptx = false;  // Gives PTX, which the driver compiles, in place of machine code.
  // Division and square roots may be wrong by two units in the last place, and subnormal numbers
  // count as 0.
  bool approximates = false;
  bool to_link = false;  // The source holds functions that other code calls.
};

// Why NVRTC cannot be used, or an empty text if it can. LAMINA_NVRTC=0 switches it off.
const std::string& WhyNoNvrtc();

// The newest architecture up to that one for which NVRTC can compile.
int NewestCompilable(int capability);

// The code of a kernel, from the cache on disk if it is there. Throws RunError if NVRTC fails.
std::string CompileKernel(const std::string& source, const CompileTarget& target);

}  // namespace lamina::cuda
