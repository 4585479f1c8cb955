// The public ops that work element by element, reduce, or move elements.
#include "ops/elementwise.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ops/activation.h"
#include "ops/api/check.h"
#include "ops/axes.h"
#include "ops/copy.h"
#include "ops/reduce.h"

namespace lamina::ops {
namespace {

// Checks the two inputs, and walks y.
Strides Broadcast(const Blob& a, const Blob& b, const Blob& y) {
  ExpectFloating(y);
  const auto strides_of = [&](const Blob& input) {
    ExpectShape("an input", input, input.shape(), y);
    if (input.raw() == y.raw() && input.size() != y.size())
      Fail("y is the same blob as an input that is broadcast");
    return BroadcastStrides(input.shape(), y.shape());
  };
  const std::vector<int64_t> of_a = strides_of(a);
  const std::vector<int64_t> of_b = strides_of(b);
  std::vector<Strides::Axis> axes;
  for (int axis = 0; axis < y.shape().rank(); ++axis)
    axes.push_back({y.shape()[axis], of_a[axis], of_b[axis]});
  return Strides(axes);
}

}  // namespace

void Activate(const Activation& f, const Blob& x, const Blob& y) {
  At(__func__, [&] {
    ExpectFloating(x);
    ExpectLike("y", y, x);
    RunOp(ActivationOp{f, x, y});
  });
}

void ActivationGradient(const Activation& f, const Blob& kept, const Blob& dy, const Blob& dx) {
  At(__func__, [&] {
    ExpectFloating(kept);
    ExpectLike("dy", dy, kept);
    ExpectLike("dx", dx, kept);
    RunOp(ActivationGradientOp{f, kept, dy, dx});
  });
}

void Apply(Unary function, const Blob& x, const Blob& y) {
  At(__func__, [&] {
    const Strides strides = Broadcast(x, x, y);
    if (!y.empty()) RunOp(UnaryOp{function, strides, x, y});
  });
}

void Apply(Binary function, const Blob& a, const Blob& b, const Blob& y) {
  At(__func__, [&] {
    const Strides strides = Broadcast(a, b, y);
    if (y.empty()) return;
    const bool whole_sum = function == Binary::kAdd && a.size() == y.size() && b.size() == y.size();
    whole_sum ? RunOp(AddOp{a, b, y}) : RunOp(BinaryOp{function, strides, a, b, y});
  });
}

void Apply(Binary function, const Blob& a, double b, const Blob& y) {
  At(__func__, [&] {
    const Strides strides = Broadcast(a, a, y);
    if (!y.empty()) RunOp(BinaryOp{function, strides, a, NoBlob(), y, b});
  });
}

void Reduce(Reduction reduction, const Blob& x, const Blob& y) {
  At(__func__, [&] {
    ExpectFloating(x);
    ExpectResult("y", y, x);
    const Shape& shape = x.shape();
    const std::vector<int64_t> in_y = BroadcastStrides(y.shape(), shape);
    if (y.empty()) return;
    if (x.empty()) Fail("x is {}, and has nothing to reduce", shape.ToString());
    std::vector<Strides::Axis> kept;
    std::vector<Strides::Axis> reduced;
    for (int axis = 0; axis < shape.rank(); ++axis)
      (in_y[axis] != 0 ? kept : reduced)
          .push_back({shape[axis], shape.Count(axis + 1, shape.rank()), 0});
    const Strides outputs(kept);
    const bool sums_rows = reduction == Reduction::kSum && outputs.rank == 1 &&
                           outputs.axes[0].a == 1 && y.dtype() == MasterType(x.dtype()) &&
                           IsAligned(x);
    sums_rows ? RunOp(SumRowsOp{x, y})
              : RunOp(ReduceOp{reduction, outputs, Strides(reduced), x, y});
  });
}

void Permute(const Blob& x, const std::vector<int>& axes, const Blob& y) {
  At(__func__, [&] {
    ExpectFloating(x);
    const Shape& shape = x.shape();
    std::vector<bool> taken(shape.rank());
    std::vector<int64_t> extents;
    std::vector<Strides::Axis> walk;
    for (const int asked : axes) {
      const int axis = ResolveAxis(shape, asked, "an axis");
      taken[axis] = true;
      extents.push_back(shape[axis]);
      walk.push_back({shape[axis], shape.Count(axis + 1, shape.rank()), 0});
    }
    if (std::ssize(axes) != shape.rank() || std::ranges::count(taken, false) > 0)
      Fail("axes is [{}], and must name each axis of {} once", fmt::join(axes, ", "),
           shape.ToString());
    ExpectShape("y", y, Shape(extents), x);
    if (y.empty()) return;
    if (y.raw() == x.raw()) Fail("y must not be the same blob as x");
    const Strides strides(walk);
    // With its axes merged, a permutation often just transposes a batch of matrices.
    const Strides::Axis* last = strides.axes + strides.rank - 1;
    const bool transposes =
        (strides.rank == 2 || strides.rank == 3) && last[-1].a == 1 && last->a == last[-1].extent;
    transposes ? RunOp(TransposeOp{x, last->extent, last[-1].extent, y})
               : RunOp(UnaryOp{Unary::kCopy, strides, x, y});
  });
}

}  // namespace lamina::ops
