#pragma once

#include <array>
#include <atomic>
#include <csignal>

#include "lamina/driver.h"
#include "runtime/ranks.h"

namespace lamina::cli {

// SIGUSR1 is a batch scheduler's warning.
inline constexpr std::array kStopSignals{SIGINT, SIGTERM, SIGUSR1, SIGHUP};

// From now on, those set the flag that this returns.
const std::atomic<bool>* StopOnSignals();
// The first that came, or 0.
int StopSignal();

// 0, or 128 and the number of the signal that stopped the run.
int ExitStatus(const TrainResult& result, Ranks& ranks = Ranks::Alone());

}  // namespace lamina::cli
