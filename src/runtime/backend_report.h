#pragma once

#include <string>
#include <string_view>

#include "lamina/registry.h"

namespace lamina {

// A back end's account of itself, for `lamina --version`. It is registered by the back end's name.
class BackendReport : public Component {
 public:
  static constexpr std::string_view kFamily = "back end report";

  // The libraries that it found, with their versions.
  virtual std::string Describe() const = 0;
};

}  // namespace lamina
