// The two ways in which Lamina fails.
#pragma once

#include <stdexcept>

namespace lamina {

// The job, the data, a model file or an argument is wrong. The message names the place, what was
// found and what was expected.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The request was sound and the run failed: it diverged, the disk filled, the device broke.
class RunError : public Error {
 public:
  using Error::Error;
};

}  // namespace lamina
