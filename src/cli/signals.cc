#include "cli/signals.h"

#include <csignal>
#include <ctime>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace lamina::cli {
namespace {

std::atomic<bool> stop_asked = false;
std::atomic<int> stop_signal = 0;
bool stops_on_signals = false;

void EndBySignal(int signal) {
  RemoveTemporaryFiles();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// A signal asks for a checkpoint and an exit. `timeout` and schedulers send several at once, so
// only one that comes seconds after the first has its usual effect.
void OnSignal(int signal) {
  static std::atomic<time_t> first = 0;
  if (!stop_asked) {
    first = time(nullptr);
    stop_signal = signal;
    stop_asked = true;
  } else if (time(nullptr) > first + 1) {
    EndBySignal(signal);
  }
}

}  // namespace

void CleanUpOnSignals() {
  struct sigaction action {};
  action.sa_handler = EndBySignal;
  for (const int signal : kStopSignals) {
    struct sigaction before {};
    sigaction(signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

const std::atomic<bool>* StopOnSignals() {
  stops_on_signals = true;
  struct sigaction action {};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_RESTART;
  for (const int signal : kStopSignals) {
    struct sigaction before {};
    sigaction(signal, nullptr, &before);
    if (signal != SIGHUP || before.sa_handler != SIG_IGN)
      sigaction(signal, &action, nullptr);  // For nohup.
  }
  return &stop_asked;
}

int StopSignal() { return stop_signal; }

bool StopsOnSignals() { return stops_on_signals; }

int ExitStatus(const TrainResult& result, Ranks& ranks, const std::string& resume) {
  const auto signal = static_cast<int>(ranks.Max(stop_signal, Ranks::Timeout::kLong));
  if (ranks.Any(!result.model.empty())) return 0;
  Note("stopped at step {}, with a checkpoint; {} goes on from there", FormatCount(result.step),
       resume);
  return 128 + signal;
}

}  // namespace lamina::cli
