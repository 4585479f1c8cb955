// Lamina's threads. OpenMP's barriers wait for every thread, spinning, so that two jobs on the same
// cores slow each other fifty times. Here a share that its thread has not begun goes back to the
// caller, and whoever waits gives the core away.
#pragma once

#include <functional>

namespace lamina {

// Calls `work(share)` for each of [0, shares), as far as it can on a thread each, which is the same
// from call to call. While the team is busy, a caller does all its shares itself. If any throws,
// this throws one of those exceptions.
void RunShares(int shares, const std::function<void(int)>& work);

// From now on the shares run on OpenMP's threads, for a library that keeps those spinning anyway.
void JoinOpenMp();

}  // namespace lamina
