#include "train/bench.h"

#include <algorithm>
#include <functional>

#include "core/log.h"
#include "core/stopwatch.h"
#include "train/load_weights.h"
#include "train/worker.h"

namespace lamina {
namespace {

// Microseconds for each of the `count` things that `enqueue(count)` does, in sorted rounds.
std::vector<double> Rounds(Device& device, double seconds_each,
                           const std::function<void(int64_t)>& enqueue) {
  constexpr int kRounds = 7;
  const auto seconds = [&](int64_t count) {
    const Stopwatch watch;
    enqueue(count);
    device.Synchronize();
    return watch.seconds();
  };
  seconds(2);  // Libraries set themselves up, and graphs are captured.
  int64_t count = 1;
  while (seconds(count) < seconds_each / 2) count *= 2;
  std::vector<double> times(kRounds);
  for (double& time : times) time = 1e6 * seconds(count) / static_cast<double>(count);
  std::sort(times.begin(), times.end());
  return times;
}

double TimeOp(const Op& op, Device& device, const StepRecord* record) {
  const int repeats = device.kind() == DeviceKind::kCpu || op.on_host ? 1 : 16;
  const auto run = [&] {
    for (int i = 0; i < repeats; ++i) op.run(record);
  };
  const std::function<void()> launch = op.on_host ? run : device.Record(run);
  const std::vector<double> times = Rounds(device, 0.01, [&](int64_t count) {
    while (count-- > 0) launch();
  });
  return times[times.size() / 2] / repeats;
}

}  // namespace

StepTimes TimeSteps(const PlannedJob& planned, bool each_op) {
  planned.params().Initialize();
  LoadWeights(planned.job(), planned.params());
  Worker worker(planned);
  int64_t step = 0;
  const std::vector<double> times = Rounds(planned.device(), 0.2, [&](int64_t count) {
    worker.Train(step, step + count);
    step += count;
  });
  StepTimes result{times[times.size() / 2], times.front(), times.back(), {}};
  if (planned.updater().FirstBadStep()) {
    Warn("the net diverged while it was timed, and arithmetic on NaN can run at another speed");
  }
  if (!each_op) return result;
  const StepRecord* record = worker.replayer().Upload(worker.Describe(0));
  for (const Op& op : worker.replayer().ops()) {
    result.ops_us.emplace_back(op.name, TimeOp(op, planned.device(), record));
  }
  return result;
}

}  // namespace lamina
