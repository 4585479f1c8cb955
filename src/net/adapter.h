#pragma once

#include <functional>

#include "net/op.h"
#include "net/plan.h"
#include "runtime/declaration.h"

namespace lamina {

using LayerMethod = std::function<void(const Pass&)>;

// Calls `method` on a net's blobs. A layer that was set up on another device than the net's (the
// host adapter), or in another type, gets staging buffers for them: what it reads is copied in
// before, and what it wrote is copied back after. If `loss_scale` is not empty, the layer is a loss
// that knows nothing of that scale: the gradients that it writes are multiplied by it, and any that
// it reads divided. Params that are stored in another type than the layer's are converted into
// `param_staging` unless it is empty, so that calls which take turns can share that memory.
std::function<void(const StepRecord*)> Adapt(const Bindings& blobs, const Declaration& declared,
                                             bool gradient, const Blob& loss_scale,
                                             LayerMethod method, const Blob& param_staging = {});

// The size of a `param_staging` that serves all of a net's calls. It is the end of the arena.
int64_t ParamStagingBytes(const Plan& plan);

// What a net's other staging buffers take of its device's memory, at most. They are outside its
// arena.
int64_t StagingBytes(const Plan& plan);

}  // namespace lamina
