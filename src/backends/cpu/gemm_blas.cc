// GEMM by OpenBLAS, for the cases that the microkernel does not support. Each of Lamina's own
// threads takes a band of the result and calls OpenBLAS single-threaded, because on the skinny
// GEMMs of an MLP, OpenBLAS's threading costs more than it gains.
#include <cblas.h>
#include <omp.h>

#include <charconv>
#include <memory>
#include <semaphore>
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

// OpenBLAS has buffers for twice as many threads as it was built for. Its serial build has no
// locks, so only one thread may call it.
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
       a + row * (p.transpose_a ? 1 : p.a_ld()), p.a_ld(),
       b + column * (p.transpose_b ? p.b_ld() : 1), p.b_ld(), beta, c + row * p.c_ld() + column,
       p.c_ld());
}

void GemmInBlas(const GemmOp& op) {
  constexpr int64_t kProductsAsCostlyAsAnElement = 32;
  constexpr int64_t kUnit = 32;  // So that bands start on cache lines.
  static const int64_t kMostCallers = MostCallers();
  static std::counting_semaphore<> turns(kMostCallers);  // Several nets may run at once.
  const GemmShape& s = op.shape;
  const bool by_rows = s.m >= s.n;
  const int64_t cost = (by_rows ? s.n : s.m) * s.k / kProductsAsCostlyAsAnElement;
  const int64_t length = by_rows ? s.m : s.n;
  const bool too_many_threads = Threads() > kMostCallers;
  const int64_t unit = RoundUp(CeilDiv(length, too_many_threads ? kMostCallers : INT32_MAX), kUnit);
  ReserveBuffers(std::min<int64_t>(Threads(), kMostCallers));
  DispatchFullPrecision(op.c.dtype(), [&]<class T>() {
    const auto multiply = [&](const T* a, const T* b, T* c) {
      ParallelFor(CeilDiv(length, unit), cost * unit, [&](int64_t first, int64_t last) {
        const SerialBlas serial;
        const int64_t begin = first * unit;
        const int64_t count = std::min(last * unit, length) - begin;
        turns.acquire();
        Band<T>(s, by_rows ? begin : 0, by_rows ? count : s.m, by_rows ? 0 : begin,
                by_rows ? s.n : count, AlphaOf(op), a, b, op.beta, c);
        turns.release();
      });
    };
    ForEachGemm<T>(op, !too_many_threads, multiply);
  });
  FinishEpilogue(op, false, false);
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel<GemmOp>({"OpenBLAS", DeviceKind::kCpu, 1}, GemmInBlas,
                    [](const GemmOp& op) { return op.shape.k > 0; });
}

}  // namespace lamina::cpu
