#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lamina/device.h"
#include "runtime/ranks.h"

namespace lamina {

// Microseconds for each of the `count` things that `enqueue(count)` does, in seven rounds of about
// `seconds_each`, sorted. A round takes as long as its slowest rank.
std::vector<double> TimeRounds(Device& device, double seconds_each,
                               const std::function<void(int64_t)>& enqueue,
                               Ranks& ranks = Ranks::Alone());

// The median microseconds of one piece of work, repeated back to back.
double TimeAlone(Device& device, const std::function<void()>& enqueue, bool capture = true);
// The same in about a millisecond, or in a few runs of the work if it is longer.
double TimeBriefly(Device& device, const std::function<void()>& enqueue);

}  // namespace lamina
