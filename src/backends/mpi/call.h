#pragma once

#include <mpi.h>

#include <array>
#include <mutex>

#include "base/fail.h"

namespace lamina::mpi {

inline std::mutex call_mutex;

// Calls an MPI function and checks its status. Two threads share a lock here, so once the watchdog
// runs, the function must not block.
template <class Function, class... Args>
void Call(Function function, Args... args) {
  const std::lock_guard lock(call_mutex);
  const int status = function(args...);
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  FailRun("MPI failed: {}", text.data());
}

inline bool IsDone(MPI_Request& request, MPI_Status* status = MPI_STATUS_IGNORE) {
  int done = 0;
  Call(MPI_Test, &request, &done, status);
  return done != 0;
}

}  // namespace lamina::mpi
