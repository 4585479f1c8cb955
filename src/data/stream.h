#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "data/batches.h"
#include "data/feed.h"
#include "data/length_buckets.h"
#include "runtime/row_order.h"

namespace lamina {

// Data that stays in its files. There are two staging buffers of one batch each, which the device
// reads in place, and a step uses buffer step % 2. While a GPU works on one, the stream's own
// thread fills the other.
class Stream {
 public:
  // `rows` lists the feed's rows that this net uses. If it is empty, the net uses all of them.
  // `by_length`, if it is set, orders those rows in place of the input layer's RowOrder.
  Stream(const Feed& feed, std::vector<int64_t> rows, Batches batches, Device& device,
         std::unique_ptr<LengthOrder> by_length = nullptr);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  static int64_t RowsHeld(const Batches& batches) {
    return 2 * batches.shard_size() * batches.split.micro_batches;
  }

  const Dataset& on_device() const { return on_device_; }

  // Returns when that step's batch is in place. All earlier steps must have been enqueued.
  void Stage(int64_t step, RowOrder order);
  // Reads that step's batch into `batch`, in place of a staging buffer.
  void Read(int64_t step, const RowOrder& order, const Dataset& batch);
  const DataSpec& spec() const { return feed_->spec(); }
  const LengthOrder* by_length() const { return by_length_.get(); }

 private:
  void Fill(int64_t step, const RowOrder& order) const;
  void ReadShard(const StepRecord& shard, const RowOrder& order, const Dataset& to) const;
  void FillAhead(const std::stop_token& stop);

  const Feed* feed_;
  std::vector<int64_t> rows_;
  Batches batches_;
  Device* device_;
  std::unique_ptr<LengthOrder> by_length_;
  Dataset on_host_;
  Dataset on_device_;

  int64_t staged_step_ = -1;
  int64_t ahead_step_ = -1;
  std::future<void> ahead_;
  std::mutex mutex_;
  std::condition_variable_any asked_;
  std::packaged_task<void()> request_;
  std::jthread thread_;  // It is long-lived, so that its pool of decoding threads is too.
};

}  // namespace lamina
