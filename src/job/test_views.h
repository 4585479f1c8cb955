// Test-time augmentation, as a rewriting of the net: each view gets a copy of the layers, which
// shares their params, and the copies' scores are averaged.
#pragma once

#include "job/net_spec.h"

namespace lamina {

// The layer that turns one view's scores back, if they are for each pixel.
inline constexpr const char* kUndoViewType = "(undo view)";

// The views are of the first input layer's features. The net stays as it is if the job has none.
NetSpec WithTestViews(const Job& job, NetSpec net);

}  // namespace lamina
