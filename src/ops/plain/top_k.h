#pragma once

#include "ops/plain/loop.h"
#include "ops/top_k.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const TopKOp& op) {
  op.best.Zero();  // A NaN leaves places unfilled.
  const int64_t wanted = op.best.shape()[1];
  T* best = op.best.data<T>();
  const T* scores = op.scores.data<T>();
  const int64_t classes = op.scores.shape().row_size();
  Loop::Run(op.scores.device(), op.scores.shape()[0], classes,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t c) {
              const T* x = scores + row * classes;
              int64_t above = 0;
              for (int64_t other = 0; other < classes && above < wanted; ++other)
                above += Outranks(x[other], other, x[c], c);
              if (above < wanted) best[row * wanted + above] = static_cast<T>(c);
            });
}

}  // namespace lamina::plain
