// Matrix products by OpenBLAS. Lamina's own threads each take a band of the result and call it
// single-threaded: on the thin products of an MLP, OpenBLAS's threading costs more than it gains.
#include <cblas.h>
#include <omp.h>

#include <type_traits>

#include "core/dispatch.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"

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

// The band of C with `m` rows from `row` and `n` columns from `column`.
template <class T>
void Band(const Product& p, int64_t row, int64_t m, int64_t column, int64_t n, T alpha, const T* a,
          const T* b, T beta, T* c) {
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

void Multiply(const Product& product, const Blob& a, const Blob& b, const Blob& c, double alpha,
              double beta) {
  constexpr int64_t kProductsAsCostlyAsAnElement = 32;
  const bool by_rows = product.m >= product.n;
  const int64_t cost = (by_rows ? product.n : product.m) * product.k / kProductsAsCostlyAsAnElement;
  Threads();  // Settles the default before SerialBlas hides OpenMP's.
  const SerialBlas serial;
  DispatchReal(c.dtype(), [&]<class T>() {
    ParallelSpans(by_rows ? product.m : product.n, cost, [&](int64_t begin, int64_t end) {
      Band<T>(product, by_rows ? begin : 0, by_rows ? end - begin : product.m, by_rows ? 0 : begin,
              by_rows ? product.n : end - begin, alpha, a.data<T>(), b.data<T>(), beta,
              c.data<T>());
    });
  });
}

}  // namespace lamina::cpu
