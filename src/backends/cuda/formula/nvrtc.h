// NVIDIA's run-time compiler. Its library is loaded when it is first needed.
#pragma once

#include <string>

namespace lamina::cuda {

struct CompileTarget {
  int capability;      // As in GpuSpec.
  bool ptx;            // Gives PTX, which the driver compiles, in place of machine code.
  bool fast_division;  // Division and square roots may be wrong by two units in the last place.
};

// Why NVRTC cannot be used, or an empty text if it can. LAMINA_NVRTC=0 switches it off.
const std::string& WhyNoNvrtc();

// The newest architecture up to that one for which NVRTC can compile.
int NewestCompilable(int capability);

// The code of a kernel, from the cache on disk if it is there. Throws RunError if NVRTC fails.
std::string CompileKernel(const std::string& source, const CompileTarget& target);

}  // namespace lamina::cuda
