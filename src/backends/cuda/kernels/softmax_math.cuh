// What a softmax does to one line, whichever threads hold it. A `Line` gives its elements as
// `line.Each([](W a, W b) {...})`, replaces them with `line.Write([](W a, W b) { return ...; })`,
// and reduces a value over its threads in this block with `line.All(value, combine, identity)`. A
// line that is split between blocks also has `line.Across(value, combine)`. In the forward pass a
// is x; for the gradient a is y, and b is dy.
#pragma once

#include "backends/cuda/kernels/common.cuh"
#include "ops/softmax.h"

namespace lamina::cuda {

template <class T>
struct SoftmaxBlobs {
  const T* a;
  const T* b;  // Null in the forward pass.
  T* out;
  SoftmaxTask task;
};

// A sum that is compensated (Kahan) if a thread may add up very many terms.
template <class W, bool kLong>
struct Accumulator {
  __device__ void Add(W term) {
    if constexpr (kLong) {
      term -= lost;
      const W next = sum + term;
      lost = isfinite(next) ? (next - sum) - term : 0;
      sum = next;
    } else {
      sum += term;
    }
  }

  W sum = 0;
  W lost = 0;
};

// The softmax statistics of a part of a line: its largest x, and the sum of exp(x - largest).
template <class W>
struct Normalizer {
  W most;
  W sum;
};

struct Merge {
  template <class W>
  __device__ Normalizer<W> operator()(Normalizer<W> a, Normalizer<W> b) const {
    const W most = fmax(a.most, b.most);
    if (most == -INFINITY) return {most, a.sum + b.sum};
    return {most, a.sum * std::exp(a.most - most) + b.sum * std::exp(b.most - most)};
  }
};

template <class T, class Line>
__device__ inline Normalizer<Wide<T>> Normalize(Line& line) {
  using W = Wide<T>;
  W most = -INFINITY;
  line.Each([&](W x, W) { most = fmax(most, x); });
  most = line.All(most, Larger(), W{-INFINITY});
  // A part that is all -inf adds nothing to the sum, although a whole line of -inf gives NaN.
  const W shift = Line::kSplit && most == -INFINITY ? 0 : most;
  Accumulator<W, Line::kLong> total;
  // The fast exponential is inaccurate only where the term is too small to matter to the sum.
  using Term = std::conditional_t<Line::kSplit && std::is_same_v<T, float>, Float16, T>;
  line.Each([&](W x, W) { total.Add(ExpFor<Term>(x - shift)); });
  Normalizer<W> own{most, line.All(total.sum, Plus(), W{0})};
  if constexpr (Line::kSplit) own = line.Across(own, Merge());
  return own;
}

template <class T, bool kGradient, bool kLog, class Line>
__device__ inline void SoftmaxLineAs(Line& line) {
  using W = Wide<T>;
  if constexpr (kGradient) {
    Accumulator<W, Line::kLong> total;
    line.Each([&](W y, W dy) { total.Add(kLog ? dy : dy * y); });
    W sum = line.All(total.sum, Plus(), W{0});
    if constexpr (Line::kSplit) sum = line.Across(sum, Plus());
    line.Write([&](W y, W dy) { return kLog ? dy - ExpFor<T>(y) * sum : y * (dy - sum); });
  } else {
    const Normalizer<W> by = Normalize<T>(line);
    const W scale = kLog ? std::log(by.sum) : 1 / by.sum;
    line.Write(
        [&](W x, W) { return kLog ? (x - by.most) - scale : ExpFor<T>(x - by.most) * scale; });
  }
}

template <class T, bool kGradient, class Line>
__device__ inline void SoftmaxLine(Line& line, bool log) {
  log ? SoftmaxLineAs<T, kGradient, true>(line) : SoftmaxLineAs<T, kGradient, false>(line);
}

// Each of these returns false, having done nothing, if it does not support the shape.
template <class T, bool kGradient>
bool SoftmaxOfShortLines(Device& device, const SoftmaxBlobs<T>& blobs);
template <class T, bool kGradient>
bool SoftmaxOfRows(Device& device, const SoftmaxBlobs<T>& blobs);

#define LAMINA_INSTANTIATE_SOFTMAX(Function, T)                      \
  template bool Function<T, false>(Device&, const SoftmaxBlobs<T>&); \
  template bool Function<T, true>(Device&, const SoftmaxBlobs<T>&)

}  // namespace lamina::cuda
