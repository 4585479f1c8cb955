#include <cstring>

#include <algorithm>

#include "backends/cpu/kernels.h"
#include "base/parallel.h"
#include "ops/dropout.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/reduce.h"
#include "runtime/step_random.h"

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

void Add(const AddOp& op) {
  DispatchFloating(op.a.dtype(), [&]<class T>() {
    ParallelSpans(op.a.size(), 1, [&](int64_t begin, int64_t end) {
      AddSpan(op.a.data<T>() + begin, op.b.data<T>() + begin, op.sum.data<T>() + begin,
              end - begin);
    });
  });
}

void SumRows(const SumRowsOp& op) {
  const int64_t width = op.sums.size();
  const int64_t rows = op.x.size() / width;
  DispatchFullPrecision(op.x.dtype(), [&]<class T>() {
    ParallelSpans(width, rows, [&](int64_t begin, int64_t end) {
      T* sum = op.sums.data<T>() + begin;
      const T* row = op.x.data<T>() + begin;
      std::copy_n(row, end - begin, sum);
      for (int64_t r = 1; r < rows; ++r) AddSpan(sum, row + r * width, sum, end - begin);
    });
  });
}

void Drop(const DropoutOp& op) {
  const Random random = DrawsOf(op.random, *op.step, op.x.shape().row_size());
  DispatchFullPrecision(op.x.dtype(), [&]<class T>() {
    ParallelSpans(op.x.size(), 2, [&](int64_t begin, int64_t end) {
      const T* in = op.x.data<T>();
      T* out = op.y.data<T>();
      const Random stream = random;
      const auto threshold = static_cast<float>(op.ratio);
      const auto scale = static_cast<T>(1 / (1 - op.ratio));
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

void Gather(const GatherRowsOp& op) {
  const Blob& data = op.data.features;
  const Blob& batch = op.batch.features;
  const std::span<int64_t> rows = op.rows.span<int64_t>();
  const int64_t label_bytes = op.batch.labels.bytes() / std::ssize(rows);
  for (int64_t r = 0; r < std::ssize(rows); ++r) rows[r] = op.order.RowOf(*op.step, r);
  for (int64_t r = 0; r < std::ssize(rows) && label_bytes > 0; ++r) {
    std::memcpy(static_cast<char*>(op.batch.labels.raw()) + r * label_bytes,
                static_cast<const char*>(op.data.labels.raw()) + rows[r] * label_bytes,
                label_bytes);
  }
  const int64_t width = batch.shape().row_size();
  DispatchFullPrecision(batch.dtype(), [&]<class T>() {
    Dispatch<uint8_t, T>(data.dtype(), [&]<class From>() {
      ParallelFor(batch.shape()[0], width, [&](int64_t begin, int64_t end) {
        constexpr int64_t kRowsAhead = 6;
        constexpr int64_t kLine = 64 / sizeof(From);
        const From* from = data.data<From>();
        for (int64_t r = begin, fetched = begin; r < end; ++r) {
          // Prefetches rows, since shuffled ones lie too far apart for the hardware prefetcher.
          for (; fetched < std::min(r + kRowsAhead, end); ++fetched) {
            const From* later = from + rows[fetched] * width;
            for (int64_t i = 0; i < std::min(width, 16 * kLine); i += kLine)
              __builtin_prefetch(later + i);
            __builtin_prefetch(later + width - 1);
          }
          ScaleRow(from + rows[r] * width, static_cast<T>(op.mean), static_cast<T>(op.scale),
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

LAMINA_REGISTER_KERNELS() {
  AddKernel<AddOp>(kVectorKernel, [](const auto& op) { HWY_DYNAMIC_DISPATCH(Add)(op); });
  AddKernel<SumRowsOp>(kVectorKernel, [](const auto& op) { HWY_DYNAMIC_DISPATCH(SumRows)(op); });
  AddKernel<DropoutOp>(
      kVectorKernel,
      [](const auto& op) {
        HWY_DYNAMIC_DISPATCH(Drop)
        (op);
      },
      [](const auto& op) { return op.addend.empty(); });
  AddKernel<GatherRowsOp>(kVectorKernel, [](const auto& op) { HWY_DYNAMIC_DISPATCH(Gather)(op); });
}

}  // namespace lamina::cpu
#endif
