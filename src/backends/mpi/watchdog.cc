#include "backends/mpi/watchdog.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "backends/mpi/call.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "runtime/launcher_link.h"

namespace lamina::mpi {
namespace {

using State = StatusExchange::State;

constexpr std::chrono::milliseconds kTick(20);
// Seconds after the news of a failure. A rank first gets a moment in which to hit the same fault
// itself, and then a longer time in which to return from its step.
constexpr double kMoment = 0.2;
constexpr double kGrace = 2;
constexpr double kExchangeSeconds = 2 * kGrace;

// A clock that leaves out long pauses, so that a job that was suspended as a whole does not time
// out when it continues.
class RunningTime {
 public:
  double Lap() { return std::min(std::exchange(lap_, {}).seconds(), 1.0); }
  double seconds() { return seconds_ += Lap(); }

 private:
  Stopwatch lap_;
  double seconds_ = 0;
};

// At once, since other threads may hang.
[[noreturn]] void EndRank(int status) {
  TellLauncherOfEnd(status);
  _exit(status);
}

}  // namespace

Watchdog::Watchdog(MPI_Comm comm, int rank, std::vector<std::string> hosts)
    : rank_(rank),
      statuses_(comm, rank, std::move(hosts)),
      thread_([this](const std::stop_token& stop) { Watch(stop); }) {}

void Watchdog::Await(MPI_Request& request, double timeouts) {
  constexpr double kSecondsToSpin = 0.05;
  for (RunningTime waited; !IsDone(request);) {
    const double seconds = waited.seconds();
    const bool late = seconds > timeouts * timeout_;
    if (late || since_alarm_ > kMoment) {
      statuses_.Answer(late ? State::kTimedOut : State::kWaiting);
      FailRun("another rank has failed");
    }
    // Yields the core, since there may be more ranks than cores.
    seconds < kSecondsToSpin ? std::this_thread::yield()
                             : std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

void Watchdog::Guard(const std::function<void()>& work, double timeouts,
                     const std::function<void()>& rescue) {
  const auto set = [&](const Guarded& guarded) {
    const std::lock_guard lock(mutex_);
    guarded_ = guarded;
  };
  set({&rescue, timeouts});
  try {
    work();
  } catch (...) {
    set({});
    throw;
  }
  set({});
}

void Watchdog::Watch(const std::stop_token& stop) {
  for (RunningTime clock; !stop.stop_requested(); std::this_thread::sleep_for(kTick)) {
    const double lap = clock.Lap();
    statuses_.Listen();
    if (statuses_.Begun()) since_alarm_ += lap;
    // The other ranks have exited, and not every launcher kills the ones that remain.
    if (const auto status = statuses_.Heard(State::kGone);
        status && since_alarm_ > timeout_ + kExchangeSeconds)
      EndRank(*status);
    const std::lock_guard lock(mutex_);
    if (guarded_.rescue == nullptr) continue;
    const bool timed = guarded_.timeouts > 0;
    const bool late = timed && (guarded_.seconds += lap) > guarded_.timeouts * timeout_;
    if (!late && since_alarm_ < kGrace) continue;
    statuses_.Answer(late ? State::kTimedOut : timed ? State::kWaiting : State::kBusy);
    (*guarded_.rescue)();
    Depart();
  }
}

void Watchdog::Leave(const std::string& why, int status) {
  statuses_.Answer(State::kFailed, why, status);
  Depart();
}

void Watchdog::Stop() {
  thread_ = {};
  statuses_.Close();
}

void Watchdog::ListenUntil(const std::function<bool()>& done, double seconds) {
  for (RunningTime waited; !done() && waited.seconds() < seconds;
       std::this_thread::sleep_for(kTick))
    statuses_.Listen();
}

// A launcher kills all ranks when the first one exits, so none may exit until rank 0 has saved and
// printed its message.
void Watchdog::Depart() {
  const auto gone = [&] { return statuses_.Heard(State::kGone).has_value(); };
  const double limit = timeout_ + kExchangeSeconds;
  ListenUntil([&] { return statuses_.Complete() || gone(); },
              statuses_.Heard(State::kFailed) ? limit : kExchangeSeconds);
  const StatusExchange::Decision decision = statuses_.Decide(timeout_);
  if (decision.speaker != rank_) ListenUntil(gone, limit);
  if (const auto status = statuses_.Heard(State::kGone)) EndRank(*status);
  SilenceLog(false);
  Note("error: {}", decision.message);
  statuses_.Answer(State::kGone, "", decision.status);
  ListenUntil([] { return false; }, kMoment);
  EndRank(decision.status);
}

}  // namespace lamina::mpi
