#include "train/bench.h"

#include "base/fail.h"
#include "base/log.h"
#include "model/load_weights.h"
#include "runtime/timing.h"
#include "train/worker.h"

namespace lamina {

StepTimes TimeSteps(const PlannedJob& planned, bool each_op) {
  if (each_op && planned.ranks().several())
    Fail("--layers times one rank; leave it out, or give --ranks 1");
  planned.params().Initialize();
  LoadWeights(planned.job(), planned.params());
  Worker worker(planned);
  int64_t step = 0;
  const std::vector<double> times = TimeRounds(
      planned.device(), 0.2,
      [&](int64_t count) {
        worker.Train(step, step + count);
        step += count;
      },
      planned.ranks());
  StepTimes result{times[times.size() / 2], times.front(), times.back(), {}};
  if (planned.updater().FirstBadStep()) {
    Warn("the net diverged while it was timed, and arithmetic on NaN can run at another speed");
  }
  if (!each_op) return result;
  const StepRecord* record = worker.replayer().Upload(worker.Describe(0));
  for (const Op& op : worker.replayer().ops()) {
    result.ops_us.emplace_back(op.name,
                               TimeAlone(
                                   planned.device(), [&] { op.run(record); }, !op.on_host));
  }
  return result;
}

}  // namespace lamina
