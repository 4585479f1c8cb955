// With m the largest x and s the sum of exp(x - m): softmax is exp(x - m) / s, and log-softmax is
// (x - m) - ln s. A NaN, a +inf or a line of -inf makes s NaN, and with it the whole line.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/kernels.h"
#include "base/align.h"
#include "base/parallel.h"
#include "ops/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/softmax.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// Each pass over a row either reads or writes, which alone would leave the memory idle half of the
// time. So each pass prefetches what a later one needs.
template <class T>
HWY_INLINE void Prefetch(const T* elements, int64_t index) {
  __builtin_prefetch(reinterpret_cast<const char*>(elements) + index * sizeof(T), 0, 2);
}

// Sums `term(i, count)` over a row. It accumulates short stretches in vector lanes, and adds their
// totals in a double.
template <class T, class Term>
HWY_INLINE double SumOver(int64_t length, const Term& term) {
  constexpr int64_t kRun = 64 * kLanes<T>;
  const Tag<T> d;
  double total = 0;
  for (int64_t begin = 0; begin < length; begin += kRun) {
    Vector<T> sum = hn::Zero(d);
    ForVectors<T>(begin, std::min(length, begin + kRun), [&](int64_t i, int64_t n) {
      sum = sum + (n == kLanes<T> ? term(i, n) : hn::IfThenElseZero(hn::FirstN(d, n), term(i, n)));
    });
    total += hn::GetLane(hn::SumOfLanes(d, sum));
  }
  return total;
}

template <class T>
HWY_INLINE Vector<T> MaxOver(const T* x, int64_t length) {
  const Tag<T> d;
  Vector<T> most = Splat<Vector<T>>(-HUGE_VAL);
  ForVectors<T>(0, length, [&](int64_t i, int64_t n) {
    const Vector<T> v = Load(x + i, n);
    most = hn::Max(most, n == kLanes<T> ? v : hn::IfThenElse(hn::FirstN(d, n), v, most));
  });
  return hn::MaxOfLanes(d, most);
}

// Storing the exponentials in a 16-bit y would round them, so in that case they are computed twice.
template <bool kLog, class T>
inline constexpr bool kStoresExp = !kLog && !kIsHalf<T>;

// `scale` is ln s for a log-softmax, else 1 / s.
template <bool kLog, class T>
HWY_INLINE void Finish(const T* x, Vector<T> most, Vector<T> scale, T* y, int64_t n) {
  if constexpr (kLog) {
    Store(Load(x, n) - most - scale, y, n);
  } else {
    Store((kStoresExp<kLog, T> ? Load(y, n) : Exp(Load(x, n) - most)) * scale, y, n);
  }
}

template <bool kLog, class T>
HWY_INLINE Vector<T> ShiftedExp(const T* x, Vector<T> most, T* y, int64_t n) {
  const Vector<T> e = Exp(Load(x, n) - most);
  if constexpr (kStoresExp<kLog, T>) Store(e, y, n);
  return e;
}

struct Normalizer {
  double most;
  double sum;
};

// A softmax is also multiplied by `gain`.
template <bool kLog, class T>
HWY_INLINE Normalizer SoftmaxRow(const T* x, T* y, int64_t length, Wide<T> gain = 1) {
  const Vector<T> most = MaxOver(x, length);
  const auto sum = static_cast<Wide<T>>(SumOver<T>(length, [&](int64_t i, int64_t n) {
    Prefetch(x, i + length);
    Prefetch(y, i + (kStoresExp<kLog, T> ? length : 0));
    return ShiftedExp<kLog>(x + i, most, y + i, n);
  }));
  const auto scale = hn::Set(Tag<T>(), kLog ? std::log(sum) : gain / sum);
  ForVectors<T>(0, length,
                [&](int64_t i, int64_t n) { Finish<kLog>(x + i, most, scale, y + i, n); });
  return {hn::GetLane(most), sum};
}

// dx is y (dy - sum(dy y)) for a softmax, and dy - exp(y) sum(dy) for a log-softmax.
template <bool kLog, class T>
HWY_INLINE Vector<T> GradientTerm(const T* y, const T* dy, int64_t n) {
  return kLog ? Load(dy, n) : Load(dy, n) * Load(y, n);
}

template <bool kLog, class T>
HWY_INLINE void FinishGradient(const T* y, const T* dy, Vector<T> sum, T* dx, int64_t n) {
  Store(kLog ? hn::NegMulAdd(Exp(Load(y, n)), sum, Load(dy, n)) : Load(y, n) * (Load(dy, n) - sum),
        dx, n);
}

// Lines that are not contiguous in memory are processed side by side, one in each lane of a few
// vectors.
template <class T>
struct Tile {
  static constexpr int64_t kVectors = 128;
  // On Arm, std::array's constructor would be compiled without the vectors' instruction set.
  using PerVector = Vector<T>[kVectors];

  // Calls `work(offset, vector, count)` over the tile, in the order of memory.
  template <class Work>
  HWY_INLINE void Sweep(const Work& work) const {
    for (int64_t along = 0; along < length; ++along) {
      ForVectors<T>(0, width, [&](int64_t i, int64_t n) {
        work(start + along * stride + i, i / kLanes<T>, n);
      });
    }
  }

  // The sums of `term` along the lines, compensated (Kahan) if they are long.
  template <class Term>
  HWY_INLINE void Sum(PerVector& sums, const Term& term) const {
    PerVector lost;
    for (int64_t v = 0; v < vectors(); ++v) sums[v] = lost[v] = hn::Zero(Tag<T>());
    if (length <= 32) {
      return Sweep([&](int64_t at, int64_t v, int64_t n) { sums[v] = sums[v] + term(at, v, n); });
    }
    Sweep([&](int64_t at, int64_t v, int64_t n) {
      const Vector<T> added = term(at, v, n) - lost[v];
      const Vector<T> sum = sums[v] + added;
      lost[v] = hn::IfThenElseZero(hn::IsFinite(sum), (sum - sums[v]) - added);
      sums[v] = sum;
    });
  }

  int64_t vectors() const { return CeilDiv(width, kLanes<T>); }

  int64_t start, width, length, stride;
};

template <class T, class Work>
void ForTiles(const SoftmaxTask& task, const Work& work) {
  // Wide tiles stream well, as long as one stays in the cache between its passes.
  constexpr int64_t kCachedElements = 1 << 16;
  const int64_t width = kLanes<T> * std::clamp<int64_t>(kCachedElements / kLanes<T> / task.length,
                                                        4, Tile<T>::kVectors);
  const int64_t across = CeilDiv(task.inner, width);
  ParallelFor(task.outer * across, task.length * std::min(task.inner, width),
              [&](int64_t begin, int64_t end) {
                for (int64_t t = begin; t < end; ++t) {
                  const int64_t column = t % across * width;
                  work(Tile<T>{t / across * task.length * task.inner + column,
                               std::min(width, task.inner - column), task.length, task.inner});
                }
              });
}

template <bool kLog, class T>
void Forward(const SoftmaxTask& task, const T* x, T* y) {
  const int64_t length = task.length;
  if (task.inner == 1) {
    return ParallelFor(task.outer, length + kLanes<T>, [&](int64_t begin, int64_t end) {
      for (int64_t r = begin; r < end; ++r)
        SoftmaxRow<kLog>(x + r * length, y + r * length, length);
    });
  }
  ForTiles<T>(task, [&](const Tile<T>& tile) {
    typename Tile<T>::PerVector most;
    typename Tile<T>::PerVector scale;
    for (int64_t v = 0; v < tile.vectors(); ++v) most[v] = Splat<Vector<T>>(-HUGE_VAL);
    tile.Sweep([&](int64_t at, int64_t v, int64_t n) {
      Prefetch(x, at + tile.stride);
      most[v] = hn::Max(most[v], Load(x + at, n));
    });
    tile.Sum(scale, [&](int64_t at, int64_t v, int64_t n) {
      Prefetch(y, at + (kStoresExp<kLog, T> ? tile.stride : 0));
      return ShiftedExp<kLog>(x + at, most[v], y + at, n);
    });
    for (int64_t v = 0; v < tile.vectors(); ++v) {
      scale[v] =
          kLog ? KeepNaN(scale[v], hn::Log(Tag<T>(), scale[v])) : Splat<Vector<T>>(1) / scale[v];
    }
    tile.Sweep([&](int64_t at, int64_t v, int64_t n) {
      Finish<kLog>(x + at, most[v], scale[v], y + at, n);
    });
  });
}

template <bool kLog, class T>
void Backward(const SoftmaxTask& task, const T* y, const T* dy, T* dx) {
  const int64_t length = task.length;
  if (task.inner == 1) {
    return ParallelFor(task.outer, length + kLanes<T>, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * length; at < end * length; at += length) {
        const auto sum = Splat<Vector<T>>(SumOver<T>(length, [&](int64_t i, int64_t n) {
          Prefetch(dx, at + i);
          if (kLog) Prefetch(y, at + i);
          return GradientTerm<kLog>(y + at + i, dy + at + i, n);
        }));
        ForVectors<T>(at, at + length, [&](int64_t i, int64_t n) {
          Prefetch(dy, i + length);
          if (!kLog) Prefetch(y, i + length);
          FinishGradient<kLog>(y + i, dy + i, sum, dx + i, n);
        });
      }
    });
  }
  ForTiles<T>(task, [&](const Tile<T>& tile) {
    typename Tile<T>::PerVector sums;
    tile.Sum(sums, [&](int64_t at, int64_t, int64_t n) {
      return GradientTerm<kLog>(y + at, dy + at, n);
    });
    tile.Sweep([&](int64_t at, int64_t v, int64_t n) {
      FinishGradient<kLog>(y + at, dy + at, sums[v], dx + at, n);
    });
  });
}

void Softmax(const SoftmaxOp& op) {
  DispatchFloating(op.x.dtype(), [&]<class T>() {
    (op.task.log ? Forward<true, T> : Forward<false, T>)(op.task, op.x.data<T>(), op.y.data<T>());
  });
}

void SoftmaxGradient(const SoftmaxGradientOp& op) {
  DispatchFloating(op.y.dtype(), [&]<class T>() {
    (op.task.log ? Backward<true, T> : Backward<false, T>)(op.task, op.y.data<T>(), op.dy.data<T>(),
                                                           op.dx.data<T>());
  });
}

std::pair<double, double> SoftmaxLine(DType dtype, const void* x, void* y, int64_t length,
                                      double weight) {
  std::pair<double, double> result;
  DispatchFloating(dtype, [&]<class T>() {
    const Normalizer by = SoftmaxRow<false>(static_cast<const T*>(x), static_cast<T*>(y), length,
                                            static_cast<Wide<T>>(weight));
    result = {by.most, by.sum};
  });
  return result;
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(SoftmaxLine);
HWY_EXPORT(Softmax);
HWY_EXPORT(SoftmaxGradient);

LAMINA_REGISTER_KERNELS() {
  AddKernel<SoftmaxOp>(kVectorKernel, [](const auto& op) { HWY_DYNAMIC_DISPATCH(Softmax)(op); });
  AddKernel<SoftmaxGradientOp>(kVectorKernel, [](const auto& op) {
    HWY_DYNAMIC_DISPATCH(SoftmaxGradient)(op);
  });
}

std::pair<double, double> SoftmaxLine(DType dtype, const void* x, void* y, int64_t length,
                                      double weight) {
  return HWY_DYNAMIC_DISPATCH(SoftmaxLine)(dtype, x, y, length, weight);
}

}  // namespace lamina::cpu
#endif
