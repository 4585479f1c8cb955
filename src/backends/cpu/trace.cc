// A diagonal's elements lie far apart, so vectors run across neighbouring diagonals where they can.
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <type_traits>

#include "backends/cpu/kernels.h"
#include "base/parallel.h"
#include "ops/trace.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/trace.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// Integer sums wrap around, which C++ defines only for unsigned types.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

constexpr int64_t kSideBySide = 64;
constexpr int64_t kCacheLineCost = 16;  // The cost of an element that has a cache line to itself.

// Sums `count` diagonals that start `apart` from each other.
template <class T, class Apart>
HWY_INLINE void SumSideBySide(const TraceTask& task, const T* x, Apart apart, int64_t count, T* y) {
  std::array<Total<T>, kSideBySide> sums{};
  for (int64_t i = 0; i < task.length; ++i, x += task.stride()) {
#pragma omp simd
    for (int64_t d = 0; d < count; ++d) sums[d] += Convert<Total<T>>(x[d * apart]);
  }
#pragma omp simd
  for (int64_t d = 0; d < count; ++d) y[d] = Convert<T>(sums[d]);
}

// A 16-bit element is widened by the processor, where it can do that.
template <class T>
HWY_INLINE auto Widened(T x) {
  if constexpr (std::is_same_v<T, Float16> && kNativeHalf) {
    const hn::CappedTag<hwy::float16_t, 1> half;
    const auto bits = hn::Set(hn::CappedTag<uint16_t, 1>(), x.bits);
    return hn::GetLane(hn::PromoteTo(hn::CappedTag<float, 1>(), hn::BitCast(half, bits)));
  } else {
    return Convert<std::conditional_t<kIsHalf<T>, float, Total<T>>>(x);
  }
}

// It uses two accumulators, so that each addition need not wait for the one before.
template <class T>
HWY_INLINE Total<T> SumAlong(const T* x, int64_t stride, int64_t count) {
  decltype(Widened(*x)) even = count % 2 == 0 ? 0 : Widened(x[(count - 1) * stride]);
  decltype(even) odd = 0;
  for (int64_t i = 0; i + 1 < count; i += 2) {
    even += Widened(x[i * stride]);
    odd += Widened(x[(i + 1) * stride]);
  }
  return even + odd;
}

// For a few long diagonals. Each is cut into fixed pieces, so that the result does not depend on
// the number of threads.
template <class T>
T SumInPieces(const TraceTask& task, const T* x) {
  std::array<Total<T>, kSideBySide> sums{};
  const int64_t stride = task.stride();
  ParallelFor(
      kSideBySide, task.length * kCacheLineCost / kSideBySide, [&](int64_t begin, int64_t end) {
        for (int64_t piece = begin; piece < end; ++piece) {
          const int64_t first = task.length * piece / kSideBySide;
          sums[piece] =
              SumAlong(x + first * stride, stride, task.length * (piece + 1) / kSideBySide - first);
        }
      });
  return Convert<T>(std::accumulate(sums.begin(), sums.end(), Total<T>{0}));
}

template <class T>
void SumDiagonals(const TraceTask& task, const T* x, T* y) {
  if (task.length > task.outputs() * kSideBySide) {
    for (int64_t o = 0; o < task.outputs(); ++o) y[o] = SumInPieces(task, x + task.Start(o));
    return;
  }
  // Along the result's last axis, diagonals start evenly spaced.
  const int64_t even = task.inner > 1 ? task.inner : task.middle > 1 ? task.middle : task.outer;
  const int64_t apart = task.Start(1) - task.Start(0);
  ParallelSpans(task.outputs(), task.length * (task.inner > 1 ? 1 : 4),
                [&](int64_t begin, int64_t end) {
                  for (int64_t o = begin, count = 0; o < end; o += count) {
                    count = std::min({kSideBySide, end - o, even - o % even});
                    if (apart == 1) {
                      SumSideBySide(task, x + task.Start(o), std::integral_constant<int64_t, 1>(),
                                    count, y + o);
                    } else if (task.length < 8) {
                      SumSideBySide(task, x + task.Start(o), apart, count, y + o);
                    } else {
                      const T* first = x + task.Start(o);
                      std::array<Total<T>, kSideBySide> sums;
                      for (int64_t d = 0; d < count; ++d)
                        sums[d] = SumAlong(first + d * apart, task.stride(), task.length);
#pragma omp simd
                      for (int64_t d = 0; d < count; ++d) y[o + d] = Convert<T>(sums[d]);
                    }
                  }
                });
}

// In the slabs [begin, end), of which there are `outer`.
template <class T>
void SetDiagonals(const TraceTask& task, const T* dy, T* dx, int64_t begin, int64_t end) {
  const int64_t stride = task.stride();
  const int64_t each = task.middle * task.inner;
  const int64_t slab = task.rows * task.row_stride();
  for (int64_t o = 0; o < each; ++o) {
    for (int64_t i = 0; i < task.length; ++i) {
      T* element = dx + task.Start(o) + i * stride;
#pragma GCC unroll 4
      for (int64_t s = begin; s < end; ++s) element[s * slab] = dy[s * each + o];
    }
  }
}

template <class T>
void SpreadOverDiagonals(const TraceTask& task, const T* dy, T* dx) {
  constexpr int64_t kCachedElements = 4096;
  const int64_t slab = task.rows * task.row_stride();
  // Works on a few slabs at a time, while their zeros are still in the cache. Runs of `inner`
  // elements are faster to copy row by row.
  if (slab <= (task.inner == 1 ? 16 * kCachedElements : kCachedElements / 4)) {
    return ParallelFor(task.outer, slab, [&](int64_t begin, int64_t end) {
      for (int64_t last = 0; begin < end; begin = last) {
        last = std::min(end, begin + std::max<int64_t>(kCachedElements / slab, 1));
        std::memset(dx + begin * slab, 0, (last - begin) * slab * sizeof(T));
        SetDiagonals(task, dy, dx, begin, last);
      }
    });
  }
  // Each row of a large slab holds one element of each of its diagonals, or none.
  ParallelFor(task.outer * task.rows, task.row_stride(), [&](int64_t begin, int64_t end) {
    std::memset(dx + begin * task.row_stride(), 0, (end - begin) * task.row_stride() * sizeof(T));
    for (int64_t r = begin; r < end; ++r) {
      const int64_t i = r % task.rows - task.first_row;
      for (int64_t m = 0; i >= 0 && i < task.length && m < task.middle; ++m) {
        const int64_t first = (r / task.rows * task.middle + m) * task.inner;
        std::copy_n(dy + first, task.inner, dx + task.Start(first) + i * task.stride());
      }
    }
  });
}

void Trace(const TraceOp& op) {
  DispatchTraceable(op.x.dtype(),
                    [&]<class T>() { SumDiagonals(op.task, op.x.data<T>(), op.y.data<T>()); });
}

void TraceGradient(const TraceGradientOp& op) {
  DispatchTraceable(op.dy.dtype(), [&]<class T>() {
    SpreadOverDiagonals(op.task, op.dy.data<T>(), op.dx.data<T>());
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(Trace);
HWY_EXPORT(TraceGradient);

LAMINA_REGISTER_KERNELS() {
  AddKernel<TraceOp>(kVectorKernel, [](const auto& op) { HWY_DYNAMIC_DISPATCH(Trace)(op); });
  AddKernel<TraceGradientOp>(kVectorKernel, [](const auto& op) {
    HWY_DYNAMIC_DISPATCH(TraceGradient)(op);
  });
}

}  // namespace lamina::cpu
#endif
