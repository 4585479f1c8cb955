#include "dist/data_parallel_step.h"

namespace lamina {

DataParallelStep::DataParallelStep(const NeuralNet& net, const ParamStore& params, Ranks& ranks,
                                   Blob accumulated)
    : net_(&net),
      loss_weights_(net, ranks),
      all_reduce_(net, params, ranks, std::move(accumulated)),
      early_(all_reduce_.EarlyMicroBatch(loss_weights_.Ops()), net.device(),
             net.plan().options.Enabled(kCapturePass)) {}

void DataParallelStep::Run(int64_t begin, int64_t end, Replayer& last, const Describe& describe) {
  while (begin < end) {
    int64_t step = begin;
    while (step < end && IsSimple(step)) ++step;
    last.Run(begin, step, [&](int64_t simple) { return describe(simple, 0); });
    if (step == end) return;
    loss_weights_.Count(step);
    const int64_t micro_batches = net_->batches().MicroBatchesIn(step);
    for (int64_t micro_batch = 0; micro_batch < micro_batches; ++micro_batch)
      RunMicroBatch(micro_batch + 1 < micro_batches ? early_ : last, describe(step, micro_batch));
    begin = step + 1;
  }
}

bool DataParallelStep::IsSimple(int64_t step) const {
  const Batches& batches = net_->batches();
  return !loss_weights_.needs_counting() && batches.MicroBatchesIn(step) == 1 &&
         batches.At(step).rows >= batches.split.ranks;
}

void DataParallelStep::RunMicroBatch(Replayer& replayer, const StepRecord& record) const {
  loss_weights_.Select(record.micro_batch);
  // A rank with an empty shard runs on a placeholder row, which must not count in any metric.
  const Blob kept = record.fraction_of_micro_batch > 0 ? Blob() : net_->metrics().To(Cpu());
  replayer.Run(0, 1, [&](int64_t) { return record; });
  if (!kept.empty()) net_->metrics().CopyFrom(kept);
}

}  // namespace lamina
