#pragma once

#include "ops/loss_scale.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class Loop, class From, class To>
void ScaleInto(const LossScaleOp& op) {
  const auto* by = static_cast<const LossScale*>(op.loss_scale.raw());
  const bool divides = op.divides;
  const From* from = op.from.data<From>();
  To* to = op.to.data<To>();
  Loop::Run(op.to.device(), op.to.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    Loop::Store(to + i, Loop::Load(from + i) * (divides ? 1 / by->scale : by->scale));
  });
}

template <class Loop, class T>
void Plain(const LossScaleOp& op) {
  Loop::Dispatch(op.to.dtype(), [&]<class To>() { ScaleInto<Loop, T, To>(op); });
}

}  // namespace lamina::plain
