// What a softmax does to one line, whichever threads hold it. A `Line` gives its elements as
// `line.Each([](W a, W b) {...})`, replaces them with `line.Write([](W a, W b) { return ...; })`,
// and reduces a value over all of its threads with `line.All(value, combine, identity)`. In the
// forward pass a is x; for the gradient a is y, and b is dy.
#pragma once

#include "cuda/kernels/common.cuh"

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

template <class T, bool kGradient, bool kLog, class Line>
__device__ inline void SoftmaxLineAs(Line& line) {
  using W = Wide<T>;
  Accumulator<W, Line::kLong> total;
  if constexpr (kGradient) {
    line.Each([&](W y, W dy) { total.Add(kLog ? dy : dy * y); });
    const W sum = line.All(total.sum, Plus(), W{0});
    line.Write([&](W y, W dy) { return kLog ? dy - ExpFor<T>(y) * sum : y * (dy - sum); });
  } else {
    W most = -INFINITY;
    line.Each([&](W x, W) { most = fmax(most, x); });
    most = line.All(most, Larger(), W{-INFINITY});
    line.Each([&](W x, W) { total.Add(ExpFor<T>(x - most)); });
    const W sum = line.All(total.sum, Plus(), W{0});
    const W scale = kLog ? std::log(sum) : 1 / sum;
    line.Write([&](W x, W) { return kLog ? (x - most) - scale : ExpFor<T>(x - most) * scale; });
  }
}

template <class T, bool kGradient, class Line>
__device__ inline void SoftmaxLine(Line& line, bool log) {
  log ? SoftmaxLineAs<T, kGradient, true>(line) : SoftmaxLineAs<T, kGradient, false>(line);
}

// Each of these returns false, having done nothing, if the shape is not one that it serves.
template <class T, bool kGradient>
bool SoftmaxOfShortLines(Device& device, const SoftmaxBlobs<T>& blobs);
template <class T, bool kGradient>
bool SoftmaxOfRows(Device& device, const SoftmaxBlobs<T>& blobs);

#define LAMINA_INSTANTIATE_SOFTMAX(Function, T)                      \
  template bool Function<T, false>(Device&, const SoftmaxBlobs<T>&); \
  template bool Function<T, true>(Device&, const SoftmaxBlobs<T>&)

}  // namespace lamina::cuda
