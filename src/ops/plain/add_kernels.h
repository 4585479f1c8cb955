// Registers plain kernels for a device, given its Loop.
#pragma once

#include "ops/plain/activation.h"
#include "ops/plain/attention.h"
#include "ops/plain/average.h"
#include "ops/plain/batch_norm.h"
#include "ops/plain/cell.h"
#include "ops/plain/convolution.h"
#include "ops/plain/copy.h"
#include "ops/plain/cross_entropy.h"
#include "ops/plain/custom_update.h"
#include "ops/plain/decoding.h"
#include "ops/plain/dropout.h"
#include "ops/plain/elementwise.h"
#include "ops/plain/embedding.h"
#include "ops/plain/gather.h"
#include "ops/plain/gelu_tanh.h"
#include "ops/plain/gemm.h"
#include "ops/plain/integers.h"
#include "ops/plain/layer_norm.h"
#include "ops/plain/loss_scale.h"
#include "ops/plain/lrn.h"
#include "ops/plain/mix.h"
#include "ops/plain/overlap.h"
#include "ops/plain/pooling.h"
#include "ops/plain/reduce.h"
#include "ops/plain/resample.h"
#include "ops/plain/sampling.h"
#include "ops/plain/sequence.h"
#include "ops/plain/sigmoid_loss.h"
#include "ops/plain/softmax.h"
#include "ops/plain/squared_error.h"
#include "ops/plain/top_k.h"
#include "ops/plain/trace.h"
#include "ops/plain/update.h"
#include "ops/plain/warp.h"

namespace lamina::plain {

template <class Loop, class Op>
void RunInAnyType(const Op& op) {
  Loop::Dispatch(op.key().dtype(), [&]<class T>() { Plain<Loop, T>(op); });
}

template <class Loop, class Op>
void RunInFullPrecision(const Op& op) {
  DispatchFullPrecision(op.key().dtype(), [&]<class T>() { Plain<Loop, T>(op); });
}

template <class Loop, class... Ops>
void AddKernels() {
  (AddKernel({"plain", Loop::kDevice, 0}, RunInAnyType<Loop, Ops>), ...);
}

template <class Loop, class... Ops>
void AddFullPrecisionKernels() {
  (AddKernel({"plain", Loop::kDevice, 0}, RunInFullPrecision<Loop, Ops>), ...);
}

// The plain kernels that both devices need, because a back end has no kernel of its own for some
// cases of these ops.
template <class Loop>
void AddKernelsOfEveryDevice() {
  AddKernels<Loop, BinaryOp, CellGradientOp, CellOp, Col2imOp, CopyRunsOp, FromIntegersOp,
             GatherImagesOp, GemmOp, Im2colOp, LookUpOp, LossScaleOp, LrnGradientOp, LrnOp,
             PoolingGradientOp, PoolingOp, ReduceOp, ToIntegersOp, UnaryOp, WeighOp>();
  AddKernels<Loop, AddPositionsOp, AttentionGradientOp, AttentionOp, CacheStepsOp, RealStepsOp,
             RotaryOp, TimePoolingGradientOp, TimePoolingOp>();
  AddKernels<Loop, MixRowsOp, OverlapOp, PaddedFiltersOp, ResampleOp, WarpImagesOp>();
  AddKernel({"plain", Loop::kDevice, 0}, FindLengths<Loop>);
  AddFullPrecisionKernels<Loop, ContrastOp, CutImagesGradientOp, CutImagesOp, FromMomentsOp,
                          RandomLossGradientOp, RandomLossOp, SampleOp, SigmoidLossGradientOp,
                          SigmoidLossOp, SquaredDistanceOp, ToMomentsOp, TopKOp>();
  AddFullPrecisionKernels<Loop, AverageOp, BeginUpdateOp, EndUpdateOp, GroupStepOp>();
  AddKernel({"plain", Loop::kDevice, 0}, GatherIntegers<Loop>);
}

}  // namespace lamina::plain
