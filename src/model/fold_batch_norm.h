#pragma once

#include "job/net_spec.h"
#include "net/params.h"

namespace lamina {

// For a net that only predicts. Where a batch norm is the one reader of a convolution or an inner
// product, that layer gets new tensors that do the work of both, and the batch norm becomes a view.
void FoldBatchNorms(NetSpec& net, NamedBlobs& tensors);

}  // namespace lamina
