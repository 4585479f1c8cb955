#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numeric>
#include <span>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "backends/cpu/kernels.h"
#include "base/parallel.h"
#include "ops/update.h"
#include "runtime/dispatch.h"
#include "runtime/finite.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/update.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// The optimizer state of a weight that gets no gradient decays into subnormal numbers, on which
// many processors are a hundred times slower.
class FlushSubnormals {
#ifdef __SSE__
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

// It uses a fixed number of partial sums, so that the result does not depend on the number of
// threads.
template <class T>
double SumOfSquares(const UpdateTask& task, std::span<const UpdateChunk> chunks,
                    const StepRecord& step) {
  const std::span<double> parts = task.norm_parts.span<double>();
  const int64_t count = std::ssize(parts);
  ParallelFor(count, task.grads.size() / count, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      double sum = 0;
      for (size_t c = chunks.size() * part / count; c < chunks.size() * (part + 1) / count; ++c) {
        const ElementUpdate<T> update(task.rule, chunks[c], step, 1);
        const T* g = task.grads.data<T>() + chunks[c].offset;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < chunks[c].count; ++i) {
          const double prepared = update.Prepare(g[i]);
          sum += prepared * prepared;
        }
      }
      parts[part] = sum;
    }
  });
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

// Returns whether all the updated values are finite.
template <UpdateRule::Kind kKind, class T>
bool UpdateOne(const UpdateTask& task, const UpdateChunk& chunk, const ElementUpdate<T> update) {
  constexpr int kStates = UpdateRule::StateCount(kKind);
  const T* g = task.grads.data<T>() + chunk.offset;
  T* w = task.values.data<T>() + chunk.offset;
  T* h = kStates > 0 ? task.states[0].data<T>() + chunk.offset : nullptr;
  T* u = kStates > 1 ? task.states[1].data<T>() + chunk.offset : nullptr;
  const int64_t count = chunk.count;
  T check = 0;
#pragma omp simd reduction(+ : check)
  for (int64_t i = 0; i < count; ++i) {
    T weight = w[i];
    T first = kStates > 0 ? h[i] : 0;
    T second = kStates > 1 ? u[i] : 0;
    check += update.template Apply<kKind>(g[i], weight, first, second);
    w[i] = weight;
    if constexpr (kStates > 0) h[i] = first;
    if constexpr (kStates > 1) u[i] = second;
  }
  return check == 0;
}

bool Update(const UpdateTask& task, const StepRecord& step) {
  const std::span chunks(static_cast<const UpdateChunk*>(task.chunks.raw()), task.num_chunks());
  std::atomic<bool> finite = true;
  DispatchFullPrecision(task.values.dtype(), [&]<class T>() {
    const double limit = task.rule.clip_norm;
    const double clip = limit > 0 ? ClipFactor(limit, SumOfSquares<T>(task, chunks, step)) : 1;
    DispatchRule(task.rule.kind, [&]<UpdateRule::Kind kKind>() {
      ParallelFor(task.num_chunks(), UpdateChunk::kLength, [&](int64_t begin, int64_t end) {
        [[maybe_unused]] const FlushSubnormals flush;
        for (const UpdateChunk& chunk : chunks.subspan(begin, end - begin)) {
          if (!UpdateOne<kKind, T>(task, chunk, {task.rule, chunk, step, clip})) finite = false;
        }
      });
    });
  });
  return finite;
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(Update);

LAMINA_REGISTER_KERNELS() {
  AddKernel<UpdateOp>(kVectorKernel, [](const UpdateOp& op) {
    const bool finite =
        HWY_DYNAMIC_DISPATCH(Update)(op.task, *op.step) && !FirstNonFinite(op.task.metrics);
    int64_t& first_bad_step = *op.task.first_bad_step.data<int64_t>();
    if (!finite && first_bad_step < 0) first_bad_step = op.step->step;
  });
}

}  // namespace lamina::cpu
#endif
