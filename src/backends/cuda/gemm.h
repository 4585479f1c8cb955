#pragma once

#include <cublasLt.h>

#include <optional>

#include "backends/cuda/cuda_device.h"
#include "lamina/blob.h"
#include "ops/gemm.h"

namespace lamina::cuda {

// One matrix product by cuBLASLt, with the algorithm that its heuristic ranks first. Nothing is
// chosen by timing, so a card always gives the same bits.
class CublasGemm {
 public:
  struct Options {
    bool tf32 = false;
    const Blob* bias = nullptr;  // Added to each row of the result.
    bool relu = false;           // After the bias.
    bool scalars_on_device = false;
    bool master_result = false;  // c is fp32 though a and b have a 16-bit type.
    uint32_t alignment = 256;    // In bytes, of all three matrices.
  };

  // Nothing if cuBLASLt has no algorithm for these options.
  static std::optional<CublasGemm> Find(Device& device, const GemmShape& gemm, DType dtype,
                                        const Options& options);
  // The same, but throws RunError.
  static CublasGemm Make(Device& device, const GemmShape& gemm, DType dtype,
                         const Options& options);

  // c = a b
  void Run(const Blob& a, const Blob& b, const Blob& c) const;
  // c = alpha a b + beta c, with scalars of fp64 for blobs of fp64, and else of fp32.
  void Run(const Blob& a, const Blob& b, const Blob& c, const void* alpha, const void* beta) const;

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  CublasGemm() = default;

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout a_, b_, c_;
  cublasLtMatmulAlgo_t algorithm_{};
};

// As in Operators. It keeps a CublasGemm for each kind of call that it has seen.
void Gemm(const GemmShape& gemm, const Blob& a, const Blob& b, const Blob& c, GemmOptions options);

}  // namespace lamina::cuda
