// The work that something takes. Unlike the time on a clock, it leaves out the waits for a core, so
// it does not grow with the machine's load.
#pragma once

#include <sys/resource.h>

#include <functional>

namespace lamina::test {

// In user and kernel mode, of the calling thread and of the commands that `work` runs to their end.
inline double ProcessorSecondsOf(const std::function<void()>& work) {
  const auto so_far = [] {
    double seconds = 0;
    for (const auto who : {RUSAGE_THREAD, RUSAGE_CHILDREN}) {
      rusage usage{};
      getrusage(who, &usage);
      for (const timeval& time : {usage.ru_utime, usage.ru_stime})
        seconds += static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
    }
    return seconds;
  };
  const double before = so_far();
  work();
  return so_far() - before;
}

}  // namespace lamina::test
