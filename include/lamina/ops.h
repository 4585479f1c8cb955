// The operations from which layers are built. Each runs on the device that its blobs are on, so a
// layer that uses only these can be registered for both devices. docs/ops.md has examples.
//
// An op writes into blobs that the caller gives it. It allocates no blob and does not wait for the
// device, so it may be called in ComputeFeature and ComputeGradient. Its blobs lie on one device
// and have one floating-point type, except where it says "master dtype": that is fp64 for fp64, and
// otherwise fp32, as a param's gradient is. A negative axis counts from the end. Anything wrong
// throws Error. A CPU computes in fp32 and fp64, and a GPU also in fp16 and bf16.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "lamina/blob.h"
#include "lamina/layer.h"
#include "lamina/step.h"

namespace lamina::ops {

// Activation functions. The output may be the same blob as an input.

struct Activation {
  // The two soft-ReLUs differ only in their gradients; see docs/operators.md.
  enum class Kind {
    kIdentity,
    kRelu,
    kLeakyRelu,
    kSigmoid,
    kTanh,
    kScaledTanh,
    kSoftRelu,
    kSoftReluByOutput,
    kGelu
  };

  Kind kind = Kind::kIdentity;
  double parameter = 0;  // The slope of kLeakyRelu, or the threshold of a soft-ReLU.

  // Whether its gradient is a function of the input. Otherwise it is one of the output.
  constexpr bool gradient_reads_input() const {
    return kind == Kind::kGelu || kind == Kind::kSoftRelu ||
           (kind == Kind::kLeakyRelu && parameter < 0);
  }
};

void Activate(const Activation& f, const Blob& x, const Blob& y);
// `kept` is the input or the output, as f.gradient_reads_input() says.
void ActivationGradient(const Activation& f, const Blob& kept, const Blob& dy, const Blob& dx);

// GEMM: C = f(alpha A B + beta C + bias), where A is [m, k], B is [k, n] and C is [m, n].

// Which kernels a job allows. A layer gets them in Setup, from MathOptionsOf.
struct MathOptions {
  bool tf32 = false;        // On a GPU, fp32 operands may be rounded to TF32.
  bool microkernel = true;  // On a CPU, Lamina's own microkernel may run in place of OpenBLAS.
};
MathOptions MathOptionsOf(const SetupContext& net);

struct GemmOptions {
  MathOptions math{};
  double alpha = 1;
  double beta = 0;  // If it is 0, C is not read.
  // The epilogue. It needs a C that has the type of A, and no gaps between its rows or matrices.
  Blob bias{};  // If it is not empty, its n numbers are added to each row.
  Activation activation{};
};

// Where the row-major matrices lie in their blobs, whose own shapes then do not matter.
struct GemmShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;  // A is stored as [k, m].
  bool transpose_b = false;  // B is stored as [n, k].
  // Leading dimensions: the elements from one stored row to the next. 0 means the row's length.
  int64_t lda = 0;
  int64_t ldb = 0;
  int64_t ldc = 0;
  // A batch of GEMMs, and the elements from one matrix to the next. With a stride of 0, all of them
  // read the same A or B.
  int64_t batch = 1;
  int64_t stride_a = 0;
  int64_t stride_b = 0;
  int64_t stride_c = 0;

  int64_t a_ld() const { return lda > 0 ? lda : transpose_a ? m : k; }
  int64_t b_ld() const { return ldb > 0 ? ldb : transpose_b ? k : n; }
  int64_t c_ld() const { return ldc > 0 ? ldc : n; }
  auto operator<=>(const GemmShape&) const = default;
};

// C may have the master dtype. It must not overlap A or B.
void Gemm(const GemmShape& shape, const Blob& a, const Blob& b, const Blob& c,
          const GemmOptions& options = {});

// The same, with the sizes taken from the blobs: the last two axes are the matrices, and any before
// them are the batch. An A or a B of two axes serves the whole batch.
enum class Transpose { kNone, kA, kB, kBoth };
void MatMul(const Blob& a, const Blob& b, const Blob& c, Transpose transpose = Transpose::kNone,
            const GemmOptions& options = {});

// Element-wise operations. The inputs are broadcast to the shape of y as in NumPy, from the last
// axis. y may be the same blob as an input of its own shape. A comparison gives 1 or 0.

enum class Unary { kCopy, kNegate, kAbs, kSquare, kSqrt, kRsqrt, kReciprocal, kExp, kLog };
enum class Binary {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMinimum,
  kMaximum,
  kPower,
  kGreater,
  kEqual
};

void Apply(Unary function, const Blob& x, const Blob& y);
void Apply(Binary function, const Blob& a, const Blob& b, const Blob& y);
void Apply(Binary function, const Blob& a, double b, const Blob& y);

// Reduces over the axes along which y would be broadcast to the shape of x: an x of [B, T, C] and a
// y of [C] or [1, 1, C] give a number for each channel. So kSum is the gradient of broadcasting. y
// may have the master dtype.
enum class Reduction { kSum, kMean, kMax, kMin };
void Reduce(Reduction reduction, const Blob& x, const Blob& y);

// Axis i of y is axis axes[i] of x.
void Permute(const Blob& x, const std::vector<int>& axes, const Blob& y);

// Softmax along one axis. The output may be the same blob as an input.

void Softmax(const Blob& x, int axis, const Blob& y);
void SoftmaxGradient(const Blob& y, const Blob& dy, int axis, const Blob& dx);
void LogSoftmax(const Blob& x, int axis, const Blob& y);
void LogSoftmaxGradient(const Blob& y, const Blob& dy, int axis, const Blob& dx);

// Sums the elements at [i, i + offset] of the two axes, which y lacks. It also takes int32 and
// int64.
void Trace(const Blob& x, int64_t offset, int axis1, int axis2, const Blob& y);
void TraceGradient(const Blob& dy, int64_t offset, int axis1, int axis2, const Blob& dx);

// Norms and convolution take a `buffer`, in which the forward op leaves what its gradient needs.
// Give its spec to SetupContext::AddSaved, and run the gradient once after each forward call. A
// gradient that is not wanted may be an empty blob.

// The gradients of an op's source and of its two params. The last two have the master dtype.
struct Gradients {
  Blob x{}, weight{}, bias{};
};

// Normalises over the last axes of x, whose shape the weight and the bias have. Those two have the
// master dtype. The gradient for x must be given.
BlobSpec LayerNormBuffer(const BlobSpec& x, const Shape& weight);
void LayerNorm(const Blob& x, const Blob& weight, const Blob& bias, double epsilon,
               const Blob& buffer, const Blob& y);
void LayerNormGradient(const Blob& x, const Blob& weight, const Blob& buffer, const Blob& dy,
                       const Gradients& gradients);

// Batch norm and convolution take blobs whose shapes are [N, C, ...] and whose channels are stored
// last; see SetupContext::UseLayouts.

struct BatchNormParams {
  Blob weight, bias, running_mean, running_var;  // Each is [C], of the master dtype.
  double epsilon = 1e-5;
  double momentum = 0.1;
  // It uses the statistics of the batch's real rows, and moves the running ones towards them.
  bool training = true;
};

// `step` is Pass::step(). All three gradients must be given.
BlobSpec BatchNormBuffer(const BlobSpec& x);
void BatchNorm(const Blob& x, const BatchNormParams& params, const StepInfo* step,
               const Blob& buffer, const Blob& y);
void BatchNormGradient(const Blob& x, const BatchNormParams& params, const StepInfo* step,
                       const Blob& buffer, const Blob& dy, const Gradients& gradients);

// PyTorch's conv2d, with a weight of [filters, C / groups, height, width]. Each pair is (y, x).
struct ConvolutionOptions {
  std::array<int64_t, 2> stride{1, 1};
  std::array<int64_t, 2> pad{0, 0};
  std::array<int64_t, 2> dilation{1, 1};
  int64_t groups = 1;
  MathOptions math{};
};

Shape ConvolutionShape(const Shape& x, const Shape& weight, const ConvolutionOptions& options);
BlobSpec ConvolutionBuffer(const BlobSpec& x, const Shape& weight,
                           const ConvolutionOptions& options, const Device& device);
// The bias may be empty.
void Convolution(const Blob& x, const Blob& weight, const Blob& bias,
                 const ConvolutionOptions& options, const Blob& buffer, const Blob& y);
void ConvolutionGradient(const Blob& x, const Blob& weight, const ConvolutionOptions& options,
                         const Blob& buffer, const Blob& dy, const Gradients& gradients);

}  // namespace lamina::ops
