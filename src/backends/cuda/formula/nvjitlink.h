// NVIDIA's run-time linker. Its library is loaded when it is first needed.
#pragma once

#include <string>
#include <string_view>
#include "backends/cuda/formula/nvrtc.h"

namespace lamina::cuda {

// Whether NVRTC and nvJitLink are there, and know that architecture.
bool CanLinkFor(int capability);

// The machine code of an object file that nvcc made with -rdc, and of the functions in `source`,
// which it calls. It comes from the cache on disk if it is there. Throws RunError if a tool fails.
std::string CompileAndLink(const std::string& source, std::string_view object,
                           CompileTarget target);

}  // namespace lamina::cuda
