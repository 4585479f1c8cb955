// GEMM by cuBLASLt, with the algorithm that its heuristic ranks first. Nothing is chosen by timing,
// so a card always gives the same bits.
//
// cuBLASLt is column-major, where a row-major matrix is its own transpose. So C = A B is asked for
// as C' = B' A', which also makes the bias one value for each row of C', as the epilogues want.
#include "ops/gemm.h"

#include <cublasLt.h>

#include <array>
#include <bit>
#include <map>
#include <mutex>
#include <optional>

#include "backends/cuda/cuda_device.h"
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

// Everything that the choice of an algorithm depends on.
struct GemmCase {
  Device* device;
  GemmShape shape;
  DType dtype, result;
  bool tf32, scalars_on_device;
  bool bias, relu;     // In cuBLASLt's own epilogue.
  uint32_t alignment;  // In bytes, of all the operands.

  auto operator<=>(const GemmCase&) const = default;
};

using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

// The layout of a batch of row-major matrices of [rows, columns].
MatrixLayout NewLayout(DType dtype, int64_t rows, int64_t columns, int64_t ld, int64_t batch,
                       int64_t stride) {
  cublasLtMatrixLayout_t made = nullptr;
  Check(cublasLtMatrixLayoutCreate(&made, CudaType(dtype), columns, rows, ld),
        "cublasLtMatrixLayoutCreate");
  MatrixLayout layout(made);
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    Check(cublasLtMatrixLayoutSetAttribute(made, attribute, &value, sizeof value),
          "cublasLtMatrixLayoutSetAttribute");
  };
  if (batch > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
  }
  return layout;
}

class GemmPlan {
 public:
  // Returns nothing if cuBLASLt has no algorithm for the case.
  static std::optional<GemmPlan> Find(const GemmCase& wanted, const void* bias) {
    GemmPlan plan(wanted, bias);
    return plan.ChooseAlgorithm() ? std::optional(std::move(plan)) : std::nullopt;
  }

  bool adds_bias() const { return case_.bias; }
  bool rectifies() const { return case_.relu; }

  // cuBLASLt reads the old C from wherever it is told, and adds it before any activation.
  static bool TakesAddend(const GemmOp& op) {
    return !op.addend.empty() && op.activation.kind == Activation::Kind::kIdentity &&
           op.device_scalars == nullptr;
  }

  void Run(const GemmOp& op) const {
    const bool adds = TakesAddend(op);
    CudaDevice& device = CudaDevice::Of(*case_.device);
    if (case_.bias) Set(operation_.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias.raw());
    DispatchFullPrecision(MasterType(case_.dtype), [&]<class T>() {
      const std::array<T, 2> on_host{static_cast<T>(op.alpha), static_cast<T>(adds ? 1 : op.beta)};
      const T* scalars = op.device_scalars != nullptr
                             ? reinterpret_cast<const T*>(op.device_scalars)
                             : on_host.data();
      Check(cublasLtMatmul(HandleOf(device), operation_.get(), scalars, op.b.raw(), b_.get(),
                           op.a.raw(), a_.get(), scalars + 1, (adds ? op.addend : op.c).raw(),
                           c_.get(), op.c.raw(), c_.get(), &algorithm_, device.workspace(),
                           CudaDevice::kWorkspaceBytes, StreamOf(device)),
            "cublasLtMatmul");
    });
  }

 private:
  GemmPlan(const GemmCase& wanted, const void* bias) : case_(wanted) {
    const GemmShape& s = case_.shape;
    const cublasComputeType_t narrow =
        case_.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t operation = nullptr;
    Check(cublasLtMatmulDescCreate(&operation,
                                   case_.dtype == DType::kFloat64 ? CUBLAS_COMPUTE_64F : narrow,
                                   CudaType(MasterType(case_.dtype))),
          "cublasLtMatmulDescCreate");
    operation_.reset(operation);
    Set(operation, CUBLASLT_MATMUL_DESC_TRANSA, s.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    Set(operation, CUBLASLT_MATMUL_DESC_TRANSB, s.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (case_.scalars_on_device)
      Set(operation, CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE);
    if (case_.bias) {
      Set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
      Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
          case_.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    } else if (case_.relu) {
      Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
    }
    a_ = NewLayout(case_.dtype, s.transpose_a ? s.k : s.m, s.transpose_a ? s.m : s.k, s.a_ld(),
                   s.batch, s.stride_a);
    b_ = NewLayout(case_.dtype, s.transpose_b ? s.n : s.k, s.transpose_b ? s.k : s.n, s.b_ld(),
                   s.batch, s.stride_b);
    c_ = NewLayout(case_.result, s.m, s.n, s.c_ld(), s.batch, s.stride_c);
  }

  bool ChooseAlgorithm() {
    cublasLtMatmulPreference_t preference = nullptr;
    Check(cublasLtMatmulPreferenceCreate(&preference), "cublasLtMatmulPreferenceCreate");
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      Check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
            "cublasLtMatmulPreferenceSetAttribute");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{CudaDevice::kWorkspaceBytes});
    // The partial sums of split-K must not be accumulated in a 16-bit result.
    const uint32_t sums = IsFullPrecision(case_.dtype) ? CUBLASLT_REDUCTION_SCHEME_MASK
                                                       : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, sums);
    for (const auto matrix :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(matrix, case_.alignment);
    }

    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(HandleOf(*case_.device), operation_.get(), b_.get(),
                                       a_.get(), c_.get(), c_.get(), preference, 1, &best, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    Check(status, "cublasLtMatmulAlgoGetHeuristic");
    algorithm_ = best.algo;
    return found > 0;
  }

  GemmCase case_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  MatrixLayout a_, b_, c_;
  cublasLtMatmulAlgo_t algorithm_{};
};

GemmCase CaseOf(const GemmOp& op) {
  Device& device = op.c.device();
  const auto address = [](const Blob& blob) { return reinterpret_cast<uintptr_t>(blob.raw()); };
  const auto stride = static_cast<uintptr_t>(
      (op.shape.stride_a | op.shape.stride_b | op.shape.stride_c) * SizeOf(op.a.dtype()));
  const bool relu = op.activation.kind == Activation::Kind::kRelu && op.relu_may_drop_nan;
  // Any other activation takes a second kernel, which then adds the bias as well.
  const bool bias = !op.bias.empty() && (relu || op.activation.kind == Activation::Kind::kIdentity);
  return {&device,
          op.shape,
          op.a.dtype(),
          op.c.dtype(),
          op.math.tf32 && op.a.dtype() == DType::kFloat32 && SpecOf(device).has_tf32_and_bf16(),
          op.device_scalars != nullptr,
          bias,
          relu,
          1U << std::countr_zero(address(op.a) | address(op.b) | address(op.c) | address(op.bias) |
                                 address(op.addend) | stride | kAlignment)};
}

// Some shapes have no algorithm with an epilogue.
GemmPlan PlanFor(GemmCase wanted, const void* bias) {
  std::optional<GemmPlan> plan = GemmPlan::Find(wanted, bias);
  if (!plan && (wanted.bias || wanted.relu)) {
    wanted.bias = wanted.relu = false;
    plan = GemmPlan::Find(wanted, nullptr);
  }
  if (!plan) {
    FailRun("cuBLASLt has no algorithm for [{0}, {1}] times [{1}, {2}] in {3}", wanted.shape.m,
            wanted.shape.k, wanted.shape.n, NameOf(wanted.dtype));
  }
  return std::move(*plan);
}

// A case is planned when it first runs, which is before any capture.
void GemmInCublas(const GemmOp& op) {
  static std::mutex mutex;
  static auto& plans =
      *new std::map<GemmCase, GemmPlan>;  // The CUDA runtime may shut down before destructors run.
  const GemmCase wanted = CaseOf(op);
  const std::lock_guard lock(mutex);
  if (!plans.contains(wanted)) plans.emplace(wanted, PlanFor(wanted, op.bias.raw()));
  const GemmPlan& plan = plans.at(wanted);
  plan.Run(op);
  FinishEpilogue(op, plan.adds_bias(), plan.rectifies(), GemmPlan::TakesAddend(op));
}

// cuBLASLt's fast kernels need each matrix's rows to be whole packs of 16 bytes, and are several
// times faster. Where only the rows' length is at fault, as with a vocabulary of 50,257 in padded
// lines, the last few columns become a GEMM of their own.
void GemmInWholePacks(const GemmOp& op) {
  constexpr double kWorthTwoLaunches = 1e9;  // Products.
  GemmShape s = op.shape;
  s.lda = s.a_ld();
  s.ldb = s.b_ld();
  s.ldc = s.c_ld();
  const int64_t pack = 16 / SizeOf(op.a.dtype());
  const bool is_product = op.bias.empty() && op.addend.empty() && op.device_scalars == nullptr &&
                          op.activation.kind == Activation::Kind::kIdentity;
  if (!is_product || s.batch > 1 || (s.lda | s.ldb | s.ldc) % pack != 0 ||
      static_cast<double>(s.m * s.n) * static_cast<double>(s.k) < kWorthTwoLaunches)
    return GemmInCublas(op);
  // An extent, and the stride that it has in A, B and C.
  struct Extent {
    int64_t& size;
    int64_t a, b, c;
  };
  for (const Extent& extent : {Extent{s.n, 0, s.transpose_b ? s.ldb : 1, 1},
                               Extent{s.k, s.transpose_a ? s.lda : 1, s.transpose_b ? 1 : s.ldb, 0},
                               Extent{s.m, s.transpose_a ? 1 : s.lda, 0, s.ldc}}) {
    const int64_t rest = extent.size % pack;
    const int64_t whole = extent.size - rest;
    const bool along_rows = extent.a == 1 || extent.b == 1 || extent.c == 1;
    if (rest == 0 || whole == 0 || !along_rows) continue;
    extent.size = whole;
    GemmInWholePacks({s, op.a, op.b, op.c, op.math, op.beta, op.alpha});
    extent.size = rest;
    return GemmInCublas({s, ElementsFrom(op.a, whole * extent.a),
                         ElementsFrom(op.b, whole * extent.b), ElementsFrom(op.c, whole * extent.c),
                         op.math, extent.c == 0 ? 1 : op.beta, op.alpha});
  }
  GemmInCublas(op);
}

bool SuitsCublas(const GemmOp& op) {
  return op.shape.k > 0 && op.a.device().Computes(op.a.dtype());
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel({"cuBLASLt", DeviceKind::kGpu, 1}, GemmInWholePacks, SuitsCublas);
}

}  // namespace lamina::cuda
