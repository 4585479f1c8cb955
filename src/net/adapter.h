#pragma once

#include <functional>

#include "core/declaration.h"
#include "net/op.h"

namespace lamina {

using Verb = std::function<void(const Pass&)>;

// Calls `verb` on a net's blobs. A layer that was set up on another device than the net's (the host
// adapter), or in another type, gets stand-ins for them: what it reads is copied in before, and
// what it wrote is copied back after.
std::function<void(const StepRecord*)> Adapt(const Bindings& blobs, const Declaration& declared,
                                             bool gradient, Verb verb);

}  // namespace lamina
