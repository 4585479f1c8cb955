#include "ops/gemm.h"

#include <algorithm>

#include "ops/api/check.h"

namespace lamina::ops {
namespace {

// Checks a blob that stores a batch of matrices of [rows, columns].
void CheckMatrices(const char* name, const Blob& blob, int64_t rows, int64_t columns, int64_t ld,
                   int64_t batch, int64_t stride) {
  if (ld < columns)
    Fail("the leading dimension of {} is {}, and its rows have {} elements", name, ld, columns);
  if (rows == 0 || columns == 0) return;
  const double span =
      static_cast<double>(batch - 1) * stride + static_cast<double>(rows - 1) * ld + columns;
  if (span > static_cast<double>(blob.size()))
    Fail("{} is {}, and the GEMM reaches {:.0f} elements into it", name, blob.shape().ToString(),
         span);
}

void CheckEpilogue(const GemmShape& s, const Blob& a, const Blob& c, const GemmOptions& options) {
  if (options.bias.empty() && options.activation.kind == Activation::Kind::kIdentity) return;
  if (!options.bias.empty()) ExpectShape("the bias", options.bias, {s.n}, a);
  if (c.dtype() != a.dtype() || s.c_ld() != s.n || (s.batch > 1 && s.stride_c != s.m * s.n))
    Fail(
        "a bias or an activation needs a C of the type of A, with no gaps between its rows or "
        "matrices");
}

void CheckedGemm(const GemmShape& s, const Blob& a, const Blob& b, const Blob& c,
                 const GemmOptions& options) {
  ExpectFloating(a);
  ExpectShape("B", b, b.shape(), a);
  ExpectResult("C", c, a);
  const auto [least, most] = std::minmax({s.m, s.n, s.k, s.lda, s.ldb, s.ldc, s.batch});
  if (std::min({least, s.stride_a, s.stride_b, s.stride_c}) < 0 || most > INT32_MAX)
    Fail(
        "no size or stride may be negative, and no size or leading dimension may be over 2^31 - 1");
  if (s.m == 0 || s.n == 0 || s.batch == 0) return;
  CheckMatrices("A", a, s.transpose_a ? s.k : s.m, s.transpose_a ? s.m : s.k, s.a_ld(), s.batch,
                s.stride_a);
  CheckMatrices("B", b, s.transpose_b ? s.n : s.k, s.transpose_b ? s.k : s.n, s.b_ld(), s.batch,
                s.stride_b);
  CheckMatrices("C", c, s.m, s.n, s.c_ld(), s.batch, s.stride_c);
  // The matrices of C lie one after another, or side by side in wider rows.
  const bool side_by_side = s.stride_c >= s.n && (s.batch - 1) * s.stride_c + s.n <= s.c_ld();
  if (s.batch > 1 && !side_by_side && s.stride_c < (s.m - 1) * s.c_ld() + s.n)
    Fail("stride_c is {}, so the matrices of C overlap", s.stride_c);
  if (c.raw() == a.raw() || c.raw() == b.raw()) Fail("C must not be the same blob as A or B");
  CheckEpilogue(s, a, c, options);
  RunOp(GemmOp{.shape = s,
               .a = a,
               .b = b,
               .c = c,
               .math = GemmMath::From(options.math),
               .beta = options.beta,
               .alpha = options.alpha,
               .bias = options.bias,
               .activation = options.activation});
}

// The elements from one of an operand's matrices to the next.
int64_t BatchStride(const char* name, const Shape& operand, const Shape& c) {
  if (operand.rank() == 2) return 0;
  if (operand.rank() != c.rank() ||
      !std::equal(c.dims().begin(), c.dims().end() - 2, operand.dims().begin()))
    Fail("{} is {}, and must have two axes, or the batch axes of C, which is {}", name,
         operand.ToString(), c.ToString());
  return operand[-2] * operand[-1];
}

}  // namespace

MathOptions MathOptionsOf(const SetupContext& net) {
  return {net.allows_tf32(), net.allows_microkernel()};
}

void Gemm(const GemmShape& shape, const Blob& a, const Blob& b, const Blob& c,
          const GemmOptions& options) {
  At(__func__, [&] { CheckedGemm(shape, a, b, c, options); });
}

void MatMul(const Blob& a, const Blob& b, const Blob& c, Transpose transpose,
            const GemmOptions& options) {
  At(__func__, [&] {
    const Shape& left = a.shape();
    const Shape& right = b.shape();
    const Shape& result = c.shape();
    GemmShape s{.transpose_a = transpose == Transpose::kA || transpose == Transpose::kBoth,
                .transpose_b = transpose == Transpose::kB || transpose == Transpose::kBoth};
    const bool matrices = std::min({left.rank(), right.rank(), result.rank()}) >= 2;
    if (matrices) {
      s.m = left[s.transpose_a ? -1 : -2];
      s.k = left[s.transpose_a ? -2 : -1];
      s.n = right[s.transpose_b ? -2 : -1];
    }
    if (!matrices || right[s.transpose_b ? -1 : -2] != s.k || result[-2] != s.m ||
        result[-1] != s.n) {
      Fail("{}{} times {}{} does not give {}", left.ToString(), s.transpose_a ? " transposed" : "",
           right.ToString(), s.transpose_b ? " transposed" : "", result.ToString());
    }
    s.batch = result.Count(0, result.rank() - 2);
    s.stride_a = BatchStride("A", left, result);
    s.stride_b = BatchStride("B", right, result);
    s.stride_c = s.m * s.n;
    // Against one B, a batch of matrices is one tall matrix, which is faster.
    if (left.rank() > 2 && right.rank() == 2 && !s.transpose_a)
      s = {.m = s.batch * s.m, .n = s.n, .k = s.k, .transpose_b = s.transpose_b};
    if (s.batch == 1) s.stride_a = s.stride_b = s.stride_c = 0;
    CheckedGemm(s, a, b, c, options);
  });
}

}  // namespace lamina::ops
