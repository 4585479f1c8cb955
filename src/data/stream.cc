#include "data/stream.h"

namespace lamina {

Stream::Stream(const Feed& feed, std::vector<int64_t> rows, Batches batches, Device& device,
               std::unique_ptr<LengthOrder> by_length)
    : feed_(&feed),
      rows_(std::move(rows)),
      batches_(batches),
      device_(&device),
      by_length_(std::move(by_length)),
      on_host_(AllocateRows(feed.spec(), RowsHeld(batches))),
      on_device_{Mapped(on_host_.features, device), Mapped(on_host_.labels, device)} {
  // A CPU has no cores to spare for reading ahead.
  if (device.kind() != DeviceKind::kCpu)
    thread_ = std::jthread([this](const std::stop_token& stop) { FillAhead(stop); });
}

void Stream::Stage(int64_t step, RowOrder order) {
  if (step == staged_step_) return;  // It was staged for an earlier micro-batch.
  staged_step_ = -1;
  order.streamed_rows = 0;
  if (ahead_.valid() && ahead_step_ == step) {
    ahead_.get();
  } else {
    if (ahead_.valid()) std::exchange(ahead_, {}).wait();
    device_->Synchronize();
    Fill(step, order);
  }
  if (!batches_.split.whole()) staged_step_ = step;
  if (!thread_.joinable()) return;
  const std::lock_guard lock(mutex_);
  request_ =
      std::packaged_task<void()>([this, step, order, wait_for_its_reader = device_->Fence()] {
        wait_for_its_reader();
        Fill(step + 1, order);
      });
  ahead_ = request_.get_future();
  ahead_step_ = step + 1;
  asked_.notify_one();
}

void Stream::Fill(int64_t step, const RowOrder& order) const {
  const int64_t size = batches_.shard_size();
  for (int64_t micro_batch = 0; micro_batch < batches_.MicroBatchesIn(step); ++micro_batch) {
    ReadShard(
        batches_.ShardAt(step, micro_batch), order,
        RowsOf(on_host_, (step % 2 * batches_.split.micro_batches + micro_batch) * size, size));
  }
}

void Stream::ReadShard(const StepRecord& shard, const RowOrder& order, const Dataset& to) const {
  const auto row = [&](int64_t i) {
    const int64_t own = by_length_ ? by_length_->RowOf(shard, i) : order.RowOf(shard, i);
    return rows_.empty() ? own : rows_[own];
  };
  feed_->ReadRows(row, to);
}

void Stream::Read(int64_t step, const RowOrder& order, const Dataset& batch) {
  if (ahead_.valid()) ahead_.wait();
  ReadShard(batches_.ShardAt(step, 0), order, batch);
}

void Stream::FillAhead(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (asked_.wait(lock, stop, [&] { return request_.valid(); })) {
    std::packaged_task<void()> request = std::move(request_);
    lock.unlock();
    request();
    lock.lock();
  }
}

}  // namespace lamina
