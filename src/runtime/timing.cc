#include "runtime/timing.h"

#include <algorithm>

#include "base/stopwatch.h"

namespace lamina {

std::vector<double> TimeRounds(Device& device, double seconds_each,
                               const std::function<void(int64_t)>& enqueue, Ranks& ranks) {
  constexpr int kRounds = 7;
  const auto seconds = [&](int64_t count) {
    const Stopwatch watch;
    enqueue(count);
    device.Synchronize();
    return ranks.Max(watch.seconds(), Ranks::Timeout::kUsual);
  };
  seconds(2);  // Libraries set themselves up, and graphs are captured.
  int64_t count = 1;
  while (seconds(count) < seconds_each / 2) count *= 2;
  std::vector<double> times(kRounds);
  for (double& time : times) time = 1e6 * seconds(count) / static_cast<double>(count);
  std::sort(times.begin(), times.end());
  return times;
}

double TimeAlone(Device& device, const std::function<void()>& enqueue, bool capture) {
  enqueue();  // Libraries set themselves up outside the capture.
  const int repeats = capture && device.kind() != DeviceKind::kCpu ? 16 : 1;
  const auto run = [&] {
    for (int i = 0; i < repeats; ++i) enqueue();
  };
  const std::function<void()> launch = capture ? device.Record(run) : run;
  const std::vector<double> times = TimeRounds(device, 0.01, [&](int64_t count) {
    while (count-- > 0) launch();
  });
  return times[times.size() / 2] / repeats;
}

double TimeBriefly(Device& device, const std::function<void()>& enqueue) {
  constexpr double kWorthOfRepeats = 400, kMostRepeats = 16;
  const auto microseconds = [&](const std::function<void()>& run) {
    const Stopwatch watch;
    run();
    device.Synchronize();
    return 1e6 * watch.seconds();
  };
  microseconds(enqueue);
  const double once = microseconds(enqueue);
  if (once > kWorthOfRepeats) return once;
  const int repeats = static_cast<int>(std::clamp(2 * kWorthOfRepeats / once, 1.0, kMostRepeats));
  const std::function<void()> launch = device.Record([&] {
    for (int i = 0; i < repeats; ++i) enqueue();
  });
  return std::min({microseconds(launch), microseconds(launch), microseconds(launch)}) / repeats;
}

}  // namespace lamina
