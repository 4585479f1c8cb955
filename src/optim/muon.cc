#include "optim/muon.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lamina/job.pb.h"
#include "lamina/ops.h"

namespace lamina {
namespace {

// Scales `x` to that Frobenius norm.
void ScaleToNorm(const Blob& x, double norm, const Blob& scratch, const Blob& scalar) {
  constexpr double kLeastNorm = 1e-7;
  ops::Apply(ops::Unary::kSquare, x, scratch);
  ops::Reduce(ops::Reduction::kSum, scratch, scalar);
  ops::Apply(ops::Unary::kSqrt, scalar, scalar);
  ops::Apply(ops::Binary::kMaximum, scalar, kLeastNorm, scalar);
  ops::Apply(ops::Binary::kDivide, scalar, norm, scalar);
  ops::Apply(ops::Binary::kDivide, x, scalar, x);
}

}  // namespace

DeviceUpdater::Needs Muon::Configure(const UpdaterProto& conf) {
  constexpr double kUsualMomentum = 0.95;
  momentum_ = conf.has_momentum() ? conf.momentum() : kUsualMomentum;
  steps_ = conf.muon_conf().steps();
  nesterov_ = conf.muon_conf().nesterov();
  normalize_ = conf.muon_conf().normalize();
  return {.states = {"momentum"}, .scratch = 3, .scalars = 1};
}

Blob Muon::Orthogonalize(const DeviceParamUpdate& param) const {
  // x becomes a x + b (x x') x + c (x x')^2 x, whose slope at 0 is as steep as may be.
  constexpr double kA = 3.4445, kB = -4.775, kC = 2.0315;
  const ops::MathOptions math{.tf32 = allows_tf32_};
  const Shape matrix{param.grad.shape()[0], param.grad.shape().row_size()};
  const bool tall = matrix[0] > matrix[1];
  const int64_t side = std::min(matrix[0], matrix[1]);
  Blob x = param.grad.Reshaped(matrix);
  Blob next = param.scratch[0].Reshaped(matrix);
  const Blob gram = param.scratch[1].View({{side, side}, x.dtype()}, 0);
  const Blob polynomial = param.scratch[2].View(gram.spec(), 0);
  ScaleToNorm(x, 1, next, param.scalars[0]);
  for (int step = 0; step < steps_; ++step, std::swap(x, next)) {
    ops::MatMul(x, x, gram, tall ? ops::Transpose::kA : ops::Transpose::kB, {math});
    ops::Apply(ops::Unary::kCopy, gram, polynomial);
    ops::MatMul(gram, gram, polynomial, ops::Transpose::kNone, {math, kC, kB});
    ops::Apply(ops::Unary::kCopy, x, next);
    ops::MatMul(tall ? x : polynomial, tall ? polynomial : x, next, ops::Transpose::kNone,
                {math, 1, kA});
  }
  return x.Reshaped(param.grad.shape());
}

void Muon::Enqueue(const DeviceParamUpdate& param) const {
  using enum ops::Binary;
  const Blob& momentum = param.states[0];
  const Blob& scratch = param.scratch[0];
  const Blob& scalar = param.scalars[0];
  const auto rows = static_cast<double>(param.value.shape()[0]);
  const auto columns = static_cast<double>(param.value.shape().row_size());

  ops::Apply(kMultiply, param.grad, 1 - momentum_, param.grad);
  ops::Apply(kMultiply, momentum, momentum_, momentum);
  ops::Apply(kAdd, momentum, param.grad, momentum);
  if (nesterov_) {
    ops::Apply(kMultiply, momentum, momentum_, scratch);
    ops::Apply(kAdd, param.grad, scratch, param.grad);
  } else {
    ops::Apply(ops::Unary::kCopy, momentum, param.grad);
  }
  if (normalize_) ScaleToNorm(param.value, std::sqrt(rows), scratch, scalar);
  if (param.weight_decay > 0) {
    ops::Apply(kMultiply, param.learning_rate, -param.weight_decay, scalar);
    ops::Apply(kAdd, scalar, 1, scalar);
    ops::Apply(kMultiply, param.value, scalar, param.value);
  }
  const Blob update = Orthogonalize(param);
  ops::Apply(kMultiply, param.learning_rate, std::sqrt(std::max(1.0, rows / columns)), scalar);
  ops::Apply(kMultiply, update, scalar, update);
  ops::Apply(kSubtract, param.value, update, param.value);
}

}  // namespace lamina
