// The processes that train one job together. All of them must make the same calls here, in the same
// order. Any call throws RunError once a rank has failed or kept the others waiting too long.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/blob.h"
#include "lamina/registry.h"

namespace lamina {

class Ranks;

// All-reduces (sums) a device's blobs over the ranks, in place, as a part of the step. The blobs
// are fp32 or fp64.
class AllReducer : public Component {
 public:
  static constexpr std::string_view kFamily = "reducer";

  virtual void Connect(Ranks& ranks, Device& device) = 0;
  // Starts an all-reduce that overlaps the work that follows, until Wait. It may need calls of
  // Nudge to make progress.
  virtual void Start(const Blob& blob) = 0;
  virtual void Nudge() {}
  virtual void Wait() = 0;
  // An all-reduce that finishes before the work that follows.
  virtual void AllReduce(const Blob& blob) = 0;
};

// This base class is a single process with no other ranks. The MPI module derives its own class
// from it.
class Ranks : public Component {
 public:
  static constexpr std::string_view kFamily = "ranks";

  // kLong is for waiting on work that is not spread evenly over the ranks, such as reading and
  // writing files.
  enum class Timeout { kUsual, kLong };

  static Ranks& Alone();
  // The processes that mpirun or srun started with this one, or 0 if no launcher did.
  static int Launched();
  // Connects to those processes. It also divides this machine's cores and memory among its ranks,
  // and silences all logs but one.
  static Ranks& Join();

  // With a size above 1, it acts as rank 0 of that many, which is enough to plan a job.
  explicit Ranks(int size = 1) : size_(size), local_size_(size) {}

  int rank() const { return rank_; }
  int size() const { return size_; }
  int local_rank() const { return local_rank_; }  // Among those on this machine.
  bool leads() const { return rank_ == 0; }
  bool several() const { return size_ > 1; }

  virtual void set_timeout(double /*seconds*/) {}
  // An all-gather: returns what each rank passed in.
  virtual std::vector<std::string> Gather(const std::string& own, Timeout) { return {own}; }
  virtual double Max(double own, Timeout) { return own; }
  // Collectives on CPU blobs, in place. All ranks get the same bits.
  virtual void AllReduce(const Blob&) {}
  virtual void Broadcast(const Blob&) {}  // From rank 0.

  bool Any(bool own) { return Max(own ? 1 : 0, Timeout::kUsual) > 0; }
  void WaitForAll() { Max(0, Timeout::kLong); }
  // Returns rank 0's string on every rank.
  std::string FromLeader(const std::string& own) {
    return Gather(leads() ? own : "", Timeout::kLong)[0];
  }

  void Connect(Device& device);
  AllReducer& all_reducer() const { return *all_reducer_; }

  // Runs work that may hang, in a layer or on a GPU. If the run fails meanwhile, another thread
  // calls `rescue` and ends the process. If a timeout is given, the run also fails when the work
  // takes longer than that.
  virtual void Guard(const std::function<void()>& work, std::optional<Timeout> /*timeout*/,
                     const std::function<void()>& /*rescue*/) {
    work();
  }
  // Any single rank may call it. If there are other ranks, all processes end, and one of them
  // prints why.
  virtual void Leave(const std::string& /*why*/, int /*status*/) {}
  // The last call of a run that did not fail.
  virtual void Finish() {}

 protected:
  int rank_ = 0;
  int size_;
  int local_rank_ = 0;
  int local_size_;
  std::unique_ptr<AllReducer> all_reducer_;
};

}  // namespace lamina
