#include "base/thread_pool.h"

#include <atomic>
#include <cmath>
#include <exception>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/stopwatch.h"

namespace lamina {
namespace {

std::atomic<bool> on_openmp = false;
thread_local bool in_share = false;

// Returns whether `done` came true within so many seconds.
template <class Done>
bool Poll(const Done& done, double seconds_to_spin, double seconds) {
  for (const Stopwatch watch; !done();) {
    const double waited = watch.seconds();
    if (waited > seconds) return false;
    if (waited > seconds_to_spin) std::this_thread::yield();
  }
  return true;
}

class Task {
 public:
  explicit Task(const std::function<void(int)>& work) : work_(work) {}

  void Run(int share) noexcept {
    const bool outer = std::exchange(in_share, true);
    try {
      work_(share);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    in_share = outer;
  }
  void Finish() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  const std::function<void(int)>& work_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

class alignas(64) Helper {
 public:
  explicit Helper(int share) : share_(share) {
    try {
      std::thread([this] { Serve(); }).detach();
    } catch (const std::system_error&) {
      return;  // With no threads, the caller runs all the shares itself.
    }
  }

  void Offer(Task& task) {
    task_ = &task;
    if (state_.exchange(kOffered) == kAsleep) state_.notify_one();
  }
  bool TakeBack() { return Change(kOffered, kIdle); }
  void Await() const {
    Poll([&] { return state_ != kBusy; }, 50e-6, HUGE_VAL);
  }

 private:
  enum State : int { kIdle, kAsleep, kOffered, kBusy };

  bool Change(int from, int to) {
    return state_ == from && state_.compare_exchange_strong(from, to);
  }

  [[noreturn]] void Serve() {
    for (;;) {
      if (Poll([&] { return Change(kOffered, kBusy); }, 10e-6, 2e-3)) {
        task_->Run(share_);
        state_ = kIdle;
      } else if (Change(kIdle, kAsleep)) {
        state_.wait(kAsleep);
      }
    }
  }

  std::atomic<int> state_ = kIdle;
  Task* task_ = nullptr;
  int share_;
};

class Team {
 public:
  void Run(int shares, Task& task) {
    if (busy_.exchange(true)) {
      for (int share = 0; share < shares; ++share) task.Run(share);
      return;
    }
    const std::unique_ptr<Team, void (*)(Team*)> release(this,
                                                         [](Team* team) { team->busy_ = false; });
    helpers_.reserve(shares);
    for (int share = static_cast<int>(helpers_.size()) + 1; share < shares; ++share)
      helpers_.push_back(std::make_unique<Helper>(share));
    for (int share = 1; share < shares; ++share) helpers_[share - 1]->Offer(task);
    task.Run(0);
    for (int share = shares - 1; share > 0; --share) {
      if (helpers_[share - 1]->TakeBack()) task.Run(share);
    }
    for (int share = 1; share < shares; ++share) helpers_[share - 1]->Await();
  }

 private:
  std::atomic<bool> busy_ = false;
  std::vector<std::unique_ptr<Helper>> helpers_;
};

}  // namespace

void RunShares(int shares, const std::function<void(int)>& work) {
  static Team& team = *new Team;  // Its threads last as long as the process.
  Task task(work);
  if (in_share) {
    for (int share = 0; share < shares; ++share) task.Run(share);
  } else if (on_openmp) {
#pragma omp parallel for num_threads(shares) schedule(static, 1)
    for (int share = 0; share < shares; ++share) task.Run(share);
  } else {
    team.Run(shares, task);
  }
  task.Finish();
}

bool IsInShare() { return in_share; }

void JoinOpenMp() { on_openmp = true; }

}  // namespace lamina
