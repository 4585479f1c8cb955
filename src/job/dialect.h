#pragma once

#include <string_view>

#include "lamina/job.h"
#include "lamina/registry.h"

namespace lamina {

// Another way to write jobs, which is turned into today's form before they are planned.
class Dialect : public Component {
 public:
  static constexpr std::string_view kFamily = "dialect";

  // Before the job's fields are checked and its paths are located.
  virtual void ResolvePaths(Job& job) const = 0;
  // After that. A job in today's form stays as it is.
  virtual void Rewrite(Job& job) const = 0;
};

}  // namespace lamina
