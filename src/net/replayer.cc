#include "net/replayer.h"

#include <algorithm>
#include <utility>

namespace lamina {

Replayer::Replayer(std::vector<Op> ops, Device& device, bool capture)
    : ops_(std::move(ops)),
      device_(&device),
      capture_(capture && device.kind() != DeviceKind::kCpu) {
  // Enough steps to hide the gap between launches, and not so many that capturing takes long.
  constexpr int64_t kOpsPerGraph = 192;
  constexpr int64_t kMostSteps = 16;
  if (capture_ &&
      std::none_of(ops_.begin(), ops_.end(), [](const Op& op) { return op.on_host || op.stage; })) {
    steps_per_graph_ = std::clamp<int64_t>(kOpsPerGraph / (std::ssize(ops_) + 1), 1, kMostSteps);
  }
  records_.resize(steps_per_graph_);
  slots_ = Blob({steps_per_graph_, sizeof(StepRecord)}, DType::kUInt8, device);
}

void Replayer::Stage(const StepRecord& record) const {
  for (const Op& op : ops_) {
    if (op.stage) op.stage(record.step);
  }
}

const StepRecord* Replayer::Upload(const StepRecord& record) const {
  Stage(record);
  device_->Copy(slots(), &record, sizeof record);
  return slots();
}

void Replayer::Run(int64_t begin, int64_t end, const std::function<StepRecord(int64_t)>& describe) {
  // The first step runs as it is, so that libraries do their set-up outside any capture.
  for (; begin < end && !(capture_ && warm_); ++begin) {
    const StepRecord* record = Upload(describe(begin));
    for (const Op& op : ops_) op.run(record);
    warm_ = true;
  }
  while (begin < end) {
    const int64_t steps = end - begin >= steps_per_graph_ ? steps_per_graph_ : 1;
    for (int64_t i = 0; i < steps; ++i) records_[i] = describe(begin++);
    Stage(records_[0]);
    device_->Copy(slots(), records_.data(), steps * static_cast<int64_t>(sizeof(StepRecord)));
    if (!graphs_.contains(steps)) graphs_[steps] = Capture(steps);
    for (const auto& launch : graphs_[steps]) launch();
  }
}

// Ops on the host split the step into several graphs.
Replayer::Launches Replayer::Capture(int64_t steps) const {
  Launches launches;
  for (auto first = ops_.begin(); first != ops_.end();) {
    const bool on_host = first->on_host;
    const auto last =
        std::find_if(first, ops_.end(), [&](const Op& op) { return op.on_host != on_host; });
    const auto run = [first, last, steps, records = slots()] {
      for (int64_t i = 0; i < steps; ++i) {
        std::for_each(first, last, [&](const Op& op) { op.run(records + i); });
      }
    };
    launches.push_back(on_host ? run : device_->Record(run));
    first = last;
  }
  return launches;
}

}  // namespace lamina
