#pragma once

#include <atomic>

#include "lamina/driver.h"

namespace lamina::cli {

// From now on, SIGINT and SIGTERM set the flag that this returns.
const std::atomic<bool>* StopOnSignals();

// 0, or 128 and the number of the signal that stopped the run.
int ExitStatus(const TrainResult& result);

}  // namespace lamina::cli
