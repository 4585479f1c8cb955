#include "dist/data_parallel_step.h"

namespace lamina {

DividedStep::DividedStep(const NeuralNet& net, const ParamStore& params, Ranks& ranks)
    : net_(&net),
      shares_(net, ranks),
      sum_(net, params, ranks),
      early_(sum_.EarlyPass(shares_.Ops()), net.device(),
             net.plan().options.Enabled(kCapturePass)) {}

void DividedStep::Run(int64_t begin, int64_t end, Replayer& last, const Describe& describe) {
  while (begin < end) {
    int64_t step = begin;
    while (step < end && IsSimple(step)) ++step;
    last.Run(begin, step, [&](int64_t simple) { return describe(simple, 0); });
    if (step == end) return;
    shares_.Count(step);
    const int64_t passes = net_->batches().PassesIn(step);
    for (int64_t pass = 0; pass < passes; ++pass)
      RunPass(pass + 1 < passes ? early_ : last, describe(step, pass));
    begin = step + 1;
  }
}

bool DividedStep::IsSimple(int64_t step) const {
  const Batches& batches = net_->batches();
  return !shares_.needs_counting() && batches.PassesIn(step) == 1 &&
         batches.At(step).rows >= batches.division.ranks;
}

void DividedStep::RunPass(Replayer& replayer, const StepRecord& record) const {
  shares_.Select(record.pass);
  // A row that only stands in must count in no score.
  const Blob kept = record.share_of_pass > 0 ? Blob() : net_->metrics().To(Cpu());
  replayer.Run(0, 1, [&](int64_t) { return record; });
  if (!kept.empty()) net_->metrics().CopyFrom(kept);
}

}  // namespace lamina
