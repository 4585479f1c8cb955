// A work item sums a few features of one head, and computes each weight again where it needs it.
#pragma once

#include "ops/attention.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class Loop, class T>
struct PlainAttention {
  using R = Accumulator<T>;
  static constexpr int64_t kFeatures = 16;  // Of one work item.

  // A weighted sum of the features [first, first + count) of several heads.
  class Sum {
   public:
    LAMINA_HOST_DEVICE Sum(int64_t part, int64_t width)
        : first_(part * kFeatures),
          count_(width - first_ < kFeatures ? width - first_ : kFeatures) {}
    LAMINA_HOST_DEVICE void Add(R weight, const T* head) {
      for (int64_t i = 0; i < count_; ++i) sums_[i] += weight * Loop::Load(head + first_ + i);
    }
    LAMINA_HOST_DEVICE void Store(T* head) const {
      for (int64_t i = 0; i < count_; ++i) Loop::Store(head + first_ + i, sums_[i]);
    }

   private:
    int64_t first_, count_;
    R sums_[kFeatures] = {};  // NOLINT(modernize-avoid-c-arrays): it also compiles for the GPU.
  };

  // One query of one head.
  struct Query {
    int64_t row, head, step;
    int64_t index;  // In log_sums.
    int64_t kv_head, seen;
    AttentionMask mask;
  };

  explicit PlainAttention(const AttentionTask& task)
      : shape(task.shape),
        dropout(task.dropout),
        q(task.q, shape.width),
        k(task.k, shape.width),
        v(task.v, shape.width),
        y({task.y}, shape.width),
        lengths(DataOrNull<int32_t>(task.lengths)),
        log_sums(task.log_sums.data<R>()),
        deltas(DataOrNull<R>(task.deltas)) {
    if (!task.dy.empty()) dy = {{task.dy}, shape.width};
  }

  int64_t queries() const { return shape.batch * shape.heads * shape.queries; }
  int64_t parts() const { return (shape.width + kFeatures - 1) / kFeatures; }

  LAMINA_HOST_DEVICE Query QueryAt(int64_t index) const {
    const int64_t step = index % shape.queries;
    const int64_t head = index / shape.queries % shape.heads;
    const int64_t row = index / shape.queries / shape.heads;
    return {row,
            head,
            step,
            index,
            head / shape.group(),
            shape.SeenBy(step, shape.RealKeys(lengths, row)),
            dropout.MaskOf(row, head, shape.heads)};
  }
  LAMINA_HOST_DEVICE R Dot(const T* a, const T* b) const {
    R sum = 0;
    for (int64_t i = 0; i < shape.width; ++i) sum += Loop::Load(a + i) * Loop::Load(b + i);
    return sum;
  }
  LAMINA_HOST_DEVICE R Score(const Query& at, int64_t key) const {
    return static_cast<R>(shape.scale) *
           Dot(q.At(at.row, at.step, at.head), k.At(at.row, key, at.kv_head));
  }
  LAMINA_HOST_DEVICE R Weight(const Query& at, int64_t key) const {
    return std::exp(Score(at, key) - log_sums[at.index]);
  }
  LAMINA_HOST_DEVICE R Kept(const Query& at, int64_t key) const {
    return at.mask.Keeps(at.step, key) ? static_cast<R>(dropout.factor()) : 0;
  }
  // The gradient of the dot product of a query and a key.
  LAMINA_HOST_DEVICE R DotGradient(const Query& at, int64_t key) const {
    const R of_weight =
        Kept(at, key) * Dot(dy.At(at.row, at.step, at.head), v.At(at.row, key, at.kv_head));
    return static_cast<R>(shape.scale) * Weight(at, key) * (of_weight - deltas[at.index]);
  }

  AttentionShape shape;
  AttentionDropout dropout;
  HeadsView<const T> q, k, v, dy;
  HeadsView<T> y;
  const int32_t* lengths;
  R* log_sums;
  R* deltas;
};

template <class Loop, class T>
void Plain(const AttentionOp& op) {
  using R = Accumulator<T>;
  using Sum = typename PlainAttention<Loop, T>::Sum;
  const PlainAttention<Loop, T> a(op.task);
  Device& device = op.key().device();
  Loop::Run(device, a.queries(), 1, [=] LAMINA_HOST_DEVICE(int64_t index, int64_t) {
    const auto query = a.QueryAt(index);
    R largest = -INFINITY;
    R sum = 0;
    for (int64_t key = 0; key < query.seen; ++key)
      largest = std::fmax(largest, a.Score(query, key));
    for (int64_t key = 0; key < query.seen; ++key) sum += std::exp(a.Score(query, key) - largest);
    a.log_sums[index] = query.seen > 0 ? largest + std::log(sum) : 0;
  });
  Loop::Run(device, a.queries(), a.parts(), [=] LAMINA_HOST_DEVICE(int64_t index, int64_t part) {
    const auto query = a.QueryAt(index);
    Sum y(part, a.shape.width);
    for (int64_t key = 0; key < query.seen; ++key)
      y.Add(a.Weight(query, key) * a.Kept(query, key), a.v.At(query.row, key, query.kv_head));
    y.Store(a.y.At(query.row, query.step, query.head));
  });
}

template <class Loop, class T>
void Plain(const AttentionGradientOp& op) {
  using Sum = typename PlainAttention<Loop, T>::Sum;
  const PlainAttention<Loop, T> a(op.task);
  const AttentionShape s = a.shape;
  const HeadsView<T> dq(op.task.dq, s.width), dk(op.task.dk, s.width), dv(op.task.dv, s.width);
  Device& device = op.key().device();
  Loop::Run(device, a.queries(), 1, [=] LAMINA_HOST_DEVICE(int64_t index, int64_t) {
    const auto at = a.QueryAt(index);
    a.deltas[index] = a.Dot(a.y.At(at.row, at.step, at.head), a.dy.At(at.row, at.step, at.head));
  });
  Loop::Run(device, a.queries(), a.parts(), [=] LAMINA_HOST_DEVICE(int64_t index, int64_t part) {
    const auto query = a.QueryAt(index);
    Sum sum(part, s.width);
    for (int64_t key = 0; key < query.seen; ++key)
      sum.Add(a.DotGradient(query, key), a.k.At(query.row, key, query.kv_head));
    sum.Store(dq.At(query.row, query.step, query.head));
  });
  Loop::Run(device, s.batch * s.kv_heads * s.keys, a.parts(),
            [=] LAMINA_HOST_DEVICE(int64_t index, int64_t part) {
              const int64_t key = index % s.keys;
              const int64_t readers = s.group() * s.queries;
              Sum of_key(part, s.width);
              Sum of_value(part, s.width);
              for (int64_t reader = 0; reader < readers; ++reader) {
                const auto at = a.QueryAt(index / s.keys * readers + reader);
                if (key >= at.seen) continue;
                of_key.Add(a.DotGradient(at, key), a.q.At(at.row, at.step, at.head));
                of_value.Add(a.Weight(at, key) * a.Kept(at, key),
                             a.dy.At(at.row, at.step, at.head));
              }
              const int64_t row = index / s.keys / s.kv_heads;
              const int64_t head = index / s.keys % s.kv_heads;
              of_key.Store(dk.At(row, key, head));
              of_value.Store(dv.At(row, key, head));
            });
}

template <class Loop, class T>
void Plain(const RotaryOp& op) {
  using R = Accumulator<T>;
  const int64_t half = op.turns.shape()[1];
  const int64_t heads = op.heads;
  const HeadsView<const T> x(op.x, 2 * half);
  const HeadsView<T> y(op.y, 2 * half);
  const R* turns = op.turns.data<R>();
  const R sign = op.inverse ? -1 : 1;
  Loop::Run(op.key().device(), op.y.blob.shape()[0] * y.steps * heads, half,
            [=] LAMINA_HOST_DEVICE(int64_t line, int64_t i) {
              const int64_t step = line / heads;  // It counts on through the batch.
              const T* from = x.At(0, step, line % heads) + i;
              T* to = y.At(0, step, line % heads) + i;
              const R* turn = turns + 2 * (step % y.steps * half + i);
              const R a = Loop::Load(from);
              const R b = Loop::Load(from + half);
              Loop::Store(to, a * turn[0] - sign * b * turn[1]);
              Loop::Store(to + half, b * turn[0] + sign * a * turn[1]);
            });
}

}  // namespace lamina::plain
