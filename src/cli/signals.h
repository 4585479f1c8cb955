#pragma once

#include <array>
#include <atomic>
#include <csignal>

#include "lamina/driver.h"
#include "runtime/ranks.h"

namespace lamina::cli {

// SIGUSR1 is a batch scheduler's warning.
inline constexpr std::array kStopSignals{SIGINT, SIGTERM, SIGUSR1, SIGHUP};

// From now on, those that are not ignored remove the files that are half written, and then end the
// process as usual.
void CleanUpOnSignals();

// From now on, those set the flag that this returns.
const std::atomic<bool>* StopOnSignals();
// The first that came, or 0.
int StopSignal();

// Whether StopOnSignals has been called, as it is by every command that trains.
bool StopsOnSignals();

// 0, or 128 and the number of the signal that stopped the run. `resume` is what goes on from there.
int ExitStatus(const TrainResult& result, Ranks& ranks = Ranks::Alone(),
               const std::string& resume = "--resume");

}  // namespace lamina::cli
