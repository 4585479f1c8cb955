// cuBLASLt is column-major, where a row-major matrix is its own transpose. So C = A B is asked for
// as C' = B' A', which also makes the bias one value for each row of C', as the epilogues want.
#include "backends/cuda/gemm.h"

#include <map>
#include <mutex>
#include <utility>

#include <bit>
#include <tuple>
#include "base/align.h"
#include "base/fail.h"
#include "runtime/dispatch.h"

namespace lamina::cuda {
namespace {

using cuda::Check;

void Check(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    FailRun("cuBLASLt failed in {}: {}", doing, cublasLtGetStatusString(status));
  }
}

// A handle belongs to the device that was current when it was made, and lasts as long.
cublasLtHandle_t HandleOf(Device& device) {
  static std::mutex mutex;
  static std::map<Device*, cublasLtHandle_t> handles;
  const std::lock_guard lock(mutex);
  device.stream();
  cublasLtHandle_t& handle = handles[&device];
  if (handle == nullptr) Check(cublasLtCreate(&handle), "cublasLtCreate");
  return handle;
}

template <class T>
void Set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, T value) {
  Check(cublasLtMatmulDescSetAttribute(operation, attribute, static_cast<const void*>(&value),
                                       sizeof value),
        "cublasLtMatmulDescSetAttribute");
}

cudaDataType CudaType(DType dtype) {
  if (IsFullPrecision(dtype)) return dtype == DType::kFloat64 ? CUDA_R_64F : CUDA_R_32F;
  return dtype == DType::kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
}

// Of a row-major [rows, columns].
cublasLtMatrixLayout_t NewLayout(cudaDataType type, int64_t rows, int64_t columns, int64_t stride) {
  cublasLtMatrixLayout_t layout = nullptr;
  Check(cublasLtMatrixLayoutCreate(&layout, type, columns, rows, stride),
        "cublasLtMatrixLayoutCreate");
  return layout;
}

void Describe(cublasLtMatmulDesc_t operation, const GemmShape& gemm,
              const CublasGemm::Options& options) {
  Set(operation, CUBLASLT_MATMUL_DESC_TRANSA, gemm.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  Set(operation, CUBLASLT_MATMUL_DESC_TRANSB, gemm.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (options.scalars_on_device) {
    Set(operation, CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE);
  }
  if (options.bias != nullptr) {
    Set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, options.bias->raw());
    Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
        options.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
  } else if (options.relu) {
    Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
  }
}

}  // namespace

std::optional<CublasGemm> CublasGemm::Find(Device& device, const GemmShape& gemm, DType dtype,
                                           const Options& options) {
  const bool wide = dtype == DType::kFloat64;
  const cudaDataType type = CudaType(dtype);
  const cudaDataType master = CudaType(MasterType(dtype));
  const bool tf32 = options.tf32 && dtype == DType::kFloat32 && SpecOf(device).has_tf32_and_bf16();
  const cublasComputeType_t narrow = tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  CublasGemm plan;
  cublasLtMatmulDesc_t operation = nullptr;
  Check(cublasLtMatmulDescCreate(&operation, wide ? CUBLAS_COMPUTE_64F : narrow, master),
        "cublasLtMatmulDescCreate");
  plan.operation_.reset(operation);
  Describe(operation, gemm, options);
  const auto [m, n, k] = std::tie(gemm.m, gemm.n, gemm.k);
  plan.a_.reset(
      NewLayout(type, gemm.transpose_a ? k : m, gemm.transpose_a ? m : k, gemm.a_stride()));
  plan.b_.reset(NewLayout(type, gemm.transpose_b ? n : k, gemm.b_stride(), gemm.b_stride()));
  plan.c_.reset(NewLayout(options.master_result ? master : type, m, n, gemm.c_stride()));

  cublasLtMatmulPreference_t preference = nullptr;
  Check(cublasLtMatmulPreferenceCreate(&preference), "cublasLtMatmulPreferenceCreate");
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    Check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
          "cublasLtMatmulPreferenceSetAttribute");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{CudaDevice::kWorkspaceBytes});
  // A split sum must not be added up in a 16-bit result.
  const uint32_t sums = IsFullPrecision(dtype) ? CUBLASLT_REDUCTION_SCHEME_MASK
                                               : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, sums);
  for (const auto matrix :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(matrix, options.alignment);
  }

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(HandleOf(device), operation, plan.b_.get(), plan.a_.get(),
                                     plan.c_.get(), plan.c_.get(), preference, 1, &best, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::nullopt;
  Check(status, "cublasLtMatmulAlgoGetHeuristic");
  if (found == 0) return std::nullopt;
  plan.algorithm_ = best.algo;
  return plan;
}

CublasGemm CublasGemm::Make(Device& device, const GemmShape& gemm, DType dtype,
                            const Options& options) {
  std::optional<CublasGemm> plan = Find(device, gemm, dtype, options);
  if (!plan) {
    FailRun("cuBLASLt has no algorithm for [{0}, {1}] times [{1}, {2}] in {3}", gemm.m, gemm.k,
            gemm.n, NameOf(dtype));
  }
  return std::move(*plan);
}

void CublasGemm::Run(const Blob& a, const Blob& b, const Blob& c) const {
  DispatchFullPrecision(MasterType(c.dtype()), [&]<class T>() {
    const T one = 1;
    const T zero = 0;
    Run(a, b, c, &one, &zero);
  });
}

void CublasGemm::Run(const Blob& a, const Blob& b, const Blob& c, const void* alpha,
                     const void* beta) const {
  CudaDevice& device = CudaDevice::Of(c.device());
  Check(cublasLtMatmul(HandleOf(device), operation_.get(), alpha, b.raw(), b_.get(), a.raw(),
                       a_.get(), beta, c.raw(), c_.get(), c.raw(), c_.get(), &algorithm_,
                       device.workspace(), CudaDevice::kWorkspaceBytes, StreamOf(device)),
        "cublasLtMatmul");
}

void Gemm(const GemmShape& gemm, const Blob& a, const Blob& b, const Blob& c, GemmOptions options) {
  using Key = std::tuple<Device*, GemmShape, DType, DType, bool, uint32_t>;
  static std::mutex mutex;
  static auto& known =
      *new std::map<Key, CublasGemm>;  // The CUDA runtime may go before a destructor.
  const auto address = [](const Blob& blob) { return reinterpret_cast<uintptr_t>(blob.raw()); };
  const uint32_t alignment =
      1U << std::countr_zero(address(a) | address(b) | address(c) | kAlignment);
  const Key key{&c.device(), gemm, a.dtype(), c.dtype(), options.tf32, alignment};

  const std::lock_guard lock(mutex);
  if (!known.contains(key)) {
    known.emplace(key, CublasGemm::Make(c.device(), gemm, a.dtype(),
                                        {.tf32 = options.tf32,
                                         .master_result = IsFullPrecision(c.dtype()),
                                         .alignment = alignment}));
  }
  DispatchFullPrecision(MasterType(c.dtype()), [&]<class T>() {
    const T alpha = 1;
    const T beta = options.accumulate ? 1 : 0;
    known.at(key).Run(a, b, c, &alpha, &beta);
  });
}

}  // namespace lamina::cuda
