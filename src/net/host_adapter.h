#pragma once

#include <functional>

#include "core/declaration.h"
#include "net/op.h"

namespace lamina {

using Verb = std::function<void(const Pass&)>;

// Runs a CPU layer inside a GPU net: copies what the call reads to the host, calls `verb` there,
// and copies what it wrote back.
std::function<void(const StepRecord*)> AdaptToHost(const Bindings& on_device,
                                                   const Declaration& declared, bool gradient,
                                                   Verb verb);

}  // namespace lamina
