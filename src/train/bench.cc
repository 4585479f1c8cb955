#include "train/bench.h"

#include <algorithm>
#include <deque>

#include "base/fail.h"
#include "base/log.h"
#include "model/load_weights.h"
#include "runtime/timing.h"
#include "train/worker.h"

namespace lamina {

StepTimes TimeSteps(const std::vector<const PlannedJob*>& members, bool each_op) {
  const PlannedJob& planned = *members[0];
  if (each_op && planned.ranks().several())
    Fail("--layers times one rank; leave it out, or give --ranks 1");
  std::deque<Worker> workers;
  for (const PlannedJob* member : members) {
    LoadWeights(member->job(), member->params());
    workers.emplace_back(*member);
  }
  int64_t step = 0;
  const std::vector<double> times = TimeRounds(
      planned.device(), 0.2,
      [&](int64_t count) {
        std::vector<Steps> steps;
        for (Worker& worker : workers) steps.push_back(worker.StepsOf(step, step + count));
        RunSteps(steps);
        step += count;
      },
      planned.ranks());
  StepTimes result{times[times.size() / 2], times.front(), times.back(), {}};
  if (std::ranges::any_of(members, [](const PlannedJob* member) {
        return member->updater().FirstBadStep().has_value();
      })) {
    Warn("the net diverged while it was timed, and arithmetic on NaN can run at another speed");
  }
  if (!each_op) return result;
  const Worker& worker = workers[0];
  const StepRecord* record = worker.replayer().Upload(worker.Describe(0));
  for (const Op& op : worker.replayer().ops()) {
    result.ops_us.emplace_back(op.name,
                               TimeAlone(
                                   planned.device(), [&] { op.run(record); }, !op.on_host));
  }
  return result;
}

}  // namespace lamina
