// Lamina's thread pool. OpenMP's barriers spin until every thread arrives, so two jobs on the same
// cores slow each other down fifty times. Here, the caller takes back any share (one thread's part
// of the work) that its thread has not begun, and a waiting thread yields its core.
#pragma once

#include <functional>

namespace lamina {

// Calls `work(share)` for each of [0, shares). Where possible, each share runs on its own thread,
// which is the same from call to call. While the pool is busy, a caller runs all its shares itself.
// If any share throws, this rethrows one of those exceptions.
void RunShares(int shares, const std::function<void(int)>& work);

// Whether the calling thread is running a share. It then runs any further shares itself.
bool IsInShare();

// From now on the shares run on OpenMP's threads. This is for when a library keeps those threads
// spinning anyway.
void JoinOpenMp();

}  // namespace lamina
