// Matrix products by OpenBLAS, where tiles.h does not serve. Lamina's own threads each take a band
// of the result and call it single-threaded: on the thin products of an MLP, OpenBLAS's threading
// costs more than it gains.
#include <cblas.h>
#include <omp.h>

#include <charconv>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "backends/cpu/blas_memory.h"
#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels.h"
#include "base/align.h"
#include "base/fail.h"
#include "base/parallel.h"
#include "base/text.h"
#include "runtime/dispatch.h"

// NOLINTBEGIN(readability-identifier-naming): OpenBLAS exports them, and has no header for them.
extern "C" void* blas_memory_alloc(int);
extern "C" void blas_memory_free(void*);
// NOLINTEND(readability-identifier-naming)

namespace lamina::cpu {
namespace {

// The OpenMP build of OpenBLAS follows the calling thread's setting; the pthreads build, its own.
class SerialBlas {
 public:
  SerialBlas() {
    [[maybe_unused]] static const bool kOnce = [] {
      if (openblas_get_parallel() == OPENBLAS_THREAD) openblas_set_num_threads(1);
      return true;
    }();
    omp_set_num_threads(1);
  }
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;
  ~SerialBlas() { omp_set_num_threads(saved_); }

 private:
  int saved_ = omp_get_max_threads();
};

// OpenBLAS has buffers for twice the threads that it was built for, and its serial build has no
// locks.
int64_t MostCallers() {
  constexpr std::string_view kKey = "MAX_THREADS=";
  const std::string_view config = openblas_get_config();
  int64_t threads = 0;
  if (const size_t at = config.find(kKey); at != std::string_view::npos)
    std::from_chars(config.data() + at + kKey.size(), config.data() + config.size(), threads);
  return std::max<int64_t>(2 * threads, 1);
}

// Fills OpenBLAS's pool with a buffer for each caller.
void ReserveBuffers(int64_t callers) {
  static std::atomic<int64_t> reserved = 0;
  if (callers <= reserved) return;
  std::vector<std::unique_ptr<void, void (*)(void*)>> held;
  while (std::ssize(held) < callers) {
    if (!HasRoomForBlas(1))
      FailRun("out of memory: OpenBLAS needs {} of addresses for each of {}",
              FormatBytes(kBlasBufferBytes), Plural(callers, "thread"));
    held.emplace_back(blas_memory_alloc(0), blas_memory_free);
  }
  reserved = callers;
}

// The band of C with `m` rows from `row` and `n` columns from `column`.
template <class T>
void Band(const GemmShape& p, int64_t row, int64_t m, int64_t column, int64_t n, T alpha,
          const T* a, const T* b, T beta, T* c) {
  const auto gemm = [] {
    if constexpr (std::is_same_v<T, float>) {
      return cblas_sgemm;
    } else {
      return cblas_dgemm;
    }
  }();
  gemm(CblasRowMajor, p.transpose_a ? CblasTrans : CblasNoTrans,
       p.transpose_b ? CblasTrans : CblasNoTrans, m, n, p.k, alpha,
       a + row * (p.transpose_a ? 1 : p.a_stride()), p.a_stride(),
       b + column * (p.transpose_b ? p.k : 1), p.b_stride(), beta, c + row * p.c_stride() + column,
       p.c_stride());
}

}  // namespace

void Gemm(const GemmShape& gemm, const Blob& a, const Blob& b, const Blob& c, GemmOptions options,
          double alpha) {
  if (options.microkernel && SuitsMicrokernel(gemm, c.dtype())) {
    return MicrokernelGemm(gemm, a.data<float>(), b.data<float>(), c.data<float>(),
                           {.alpha = static_cast<float>(alpha), .adds = options.accumulate});
  }
  const double beta = options.accumulate ? 1 : 0;
  constexpr int64_t kProductsAsCostlyAsAnElement = 32;
  const bool by_rows = gemm.m >= gemm.n;
  const int64_t cost = (by_rows ? gemm.n : gemm.m) * gemm.k / kProductsAsCostlyAsAnElement;
  constexpr int64_t kUnit = 32;  // So that bands start on cache lines.
  static const int64_t kMostCallers = MostCallers();
  ReserveBuffers(std::min<int64_t>(Threads(), kMostCallers));
  const int64_t length = by_rows ? gemm.m : gemm.n;
  const int64_t unit = RoundUp(
      CeilDiv(std::max<int64_t>(length, 1), Threads() > kMostCallers ? kMostCallers : INT32_MAX),
      kUnit);
  DispatchFullPrecision(c.dtype(), [&]<class T>() {
    ParallelFor(CeilDiv(length, unit), cost * unit, [&](int64_t first, int64_t last) {
      const SerialBlas serial;
      const int64_t begin = first * unit;
      const int64_t count = std::min(last * unit, length) - begin;
      Band<T>(gemm, by_rows ? begin : 0, by_rows ? count : gemm.m, by_rows ? 0 : begin,
              by_rows ? gemm.n : count, alpha, a.data<T>(), b.data<T>(), beta, c.data<T>());
    });
  });
}

}  // namespace lamina::cpu
