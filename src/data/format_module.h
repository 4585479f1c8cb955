// The decoders of some formats are in modules, so that only a job that needs their libraries waits
// for them to load.
#pragma once

#include <memory>
#include <string>

#include "runtime/module.h"

namespace lamina {

// From any thread.
inline void LoadFormatsModule() {
  [[maybe_unused]] static const bool kLoaded = (LoadOwnModule("formats"), true);
}

// A component of src/formats.
template <class Family>
std::unique_ptr<Family> CreateDecoder(const std::string& format) {
  LoadFormatsModule();
  return Registry::Global().Create<Family>(format);
}

}  // namespace lamina
