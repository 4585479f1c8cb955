#include <algorithm>

#include "backends/cpu/kernels.h"
#include "base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

template <class T>
void AddSpan(const T* a, const T* b, T* sum, int64_t count) {
  ForVectors<T>(0, count,
                [&](int64_t i, int64_t n) { Store(Load(a + i, n) + Load(b + i, n), sum + i, n); });
}

void Add(const Blob& a, const Blob& b, const Blob& sum) {
  DispatchFloating(a.dtype(), [&]<class T>() {
    ParallelSpans(a.size(), 1, [&](int64_t begin, int64_t end) {
      AddSpan(a.data<T>() + begin, b.data<T>() + begin, sum.data<T>() + begin, end - begin);
    });
  });
}

void SumRows(const Blob& x, const Blob& sums) {
  const int64_t width = sums.size();
  const int64_t rows = x.size() / width;
  DispatchFullPrecision(x.dtype(), [&]<class T>() {
    ParallelSpans(width, rows, [&](int64_t begin, int64_t end) {
      T* sum = sums.data<T>() + begin;
      const T* row = x.data<T>() + begin;
      std::copy_n(row, end - begin, sum);
      for (int64_t r = 1; r < rows; ++r) AddSpan(sum, row + r * width, sum, end - begin);
    });
  });
}

void Drop(Random random, double ratio, const Blob& x, const Blob& y) {
  DispatchFullPrecision(x.dtype(), [&]<class T>() {
    ParallelSpans(x.size(), 2, [&](int64_t begin, int64_t end) {
      const T* in = x.data<T>();
      T* out = y.data<T>();
      const Random stream = random;
      const auto threshold = static_cast<float>(ratio);
      const auto scale = static_cast<T>(1 / (1 - ratio));
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) {
        out[i] = in[i] * (stream.Uniform(i) < threshold ? 0 : scale);
      }
    });
  });
}

template <class From, class T>
void ScaleRow(const From* from, T mean, T scale, T* to, int64_t width) {
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) to[i] = (static_cast<T>(from[i]) - mean) * scale;
}

void Gather(const Blob& data, const int64_t* rows, double mean, double scale, const Blob& batch) {
  const int64_t width = batch.shape().row_size();
  DispatchFullPrecision(batch.dtype(), [&]<class T>() {
    Dispatch<uint8_t, T>(data.dtype(), [&]<class From>() {
      ParallelFor(batch.shape()[0], width, [&](int64_t begin, int64_t end) {
        constexpr int64_t kRowsAhead = 6;
        constexpr int64_t kLine = 64 / sizeof(From);
        const From* from = data.data<From>();
        for (int64_t r = begin, fetched = begin; r < end; ++r) {
          // Shuffled rows are far apart, where the processor's own prefetcher cannot follow.
          for (; fetched < std::min(r + kRowsAhead, end); ++fetched) {
            const From* later = from + rows[fetched] * width;
            for (int64_t i = 0; i < std::min(width, 16 * kLine); i += kLine)
              __builtin_prefetch(later + i);
            __builtin_prefetch(later + width - 1);
          }
          ScaleRow(from + rows[r] * width, static_cast<T>(mean), static_cast<T>(scale),
                   batch.data<T>() + r * width, width);
        }
      });
    });
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(Add);
HWY_EXPORT(SumRows);
HWY_EXPORT(Drop);
HWY_EXPORT(Gather);

void Add(const Blob& a, const Blob& b, const Blob& sum) { HWY_DYNAMIC_DISPATCH(Add)(a, b, sum); }
void SumRows(const Blob& x, const Blob& sums) { HWY_DYNAMIC_DISPATCH(SumRows)(x, sums); }
void Drop(Random random, double ratio, const Blob& x, const Blob& y) {
  HWY_DYNAMIC_DISPATCH(Drop)(random, ratio, x, y);
}
void Gather(const Blob& data, const int64_t* rows, double mean, double scale, const Blob& batch) {
  HWY_DYNAMIC_DISPATCH(Gather)(data, rows, mean, scale, batch);
}

}  // namespace lamina::cpu
#endif
