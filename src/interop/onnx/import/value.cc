#include "interop/onnx/import/value.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "interop/onnx/import/expression.h"

namespace lamina::importing {
namespace {

[[noreturn]] void FailAcrossRows() { Fail("it works across the rows of a batch"); }

// Another view of the layer that has x.
Value Viewed(const Term& x, const View& view, const Shape& shape, std::optional<BatchAxis> batch) {
  return std::make_shared<Term>(Term{shape, batch, x.integer, x.shared, std::nullopt,
                                     LayerView{x.stored->layer, view, x.stored->scale}});
}

// Runs `change` on the value's view, or else on a whole view of a layer that is added for it.
Value ChangeView(NetBuilder& net, Value x, const Shape& shape, std::optional<BatchAxis> batch,
                 const std::function<std::optional<View>(const View&)>& change) {
  if (!change(Store(net, x).view)) {
    const int layer = LayerOf(net, x, RowOf(*x));
    x = std::make_shared<Term>(*x);
    x->stored = {layer, View(x->shape.size())};
  }
  return Viewed(*x, change(x->stored->view).value(), shape, batch);
}

// One example's part of a constant that has been repeated for each.
Constant WithoutBatch(const Constant& constant, int64_t rows, BatchAxis batch) {
  const Shape& shape = constant.shape();
  if (shape[batch.axis] == 1) return constant;
  if (shape[batch.axis] % (batch.outer * rows) != 0) FailAcrossRows();
  const int64_t outer = shape.Count(0, batch.axis) * batch.outer;
  const Constant by_row = constant.Reshaped({outer, rows, shape.size() / outer / rows});
  const Constant first = by_row.Selected(1, {0});
  if (first.Expanded(by_row.shape()).values() != by_row.values()) FailAcrossRows();
  return first.Reshaped(WithExtent(shape, batch.axis, shape[batch.axis] / rows));
}

Value JoinConstants(const Values& parts, int axis, const Shape& shape) {
  std::vector<double> values;
  for (int64_t i = 0; i < shape.Count(0, axis) && shape.size() > 0; ++i) {
    for (const Value& part : parts) {
      const int64_t run = part->shape.Count(axis, shape.rank());
      const auto first = part->constant->values().begin() + i * run;
      values.insert(values.end(), first, first + run);
    }
  }
  return ValueOf({shape, std::move(values), parts[0]->constant->name()}, parts[0]->integer);
}

}  // namespace

Value ValueOf(Constant constant, bool integer) {
  Term term{constant.shape(), std::nullopt, integer};
  term.constant = std::move(constant);
  return std::make_shared<Term>(std::move(term));
}

Value OutputOf(int layer, const Shape& shape, std::optional<BatchAxis> batch) {
  Term term{shape, batch};
  term.stored = {layer, View(shape.size())};
  return std::make_shared<Term>(std::move(term));
}

Shape GraphShape(const NetBuilder& net, const Term& x) {
  return x.batch ? WithExtent(x.shape, x.batch->axis, x.shape[x.batch->axis] * net.batch())
                 : x.shape;
}

int ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) Fail("it names axis {} of a tensor that has {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void RequireNoBatch(const Term& x, int begin, int end) {
  if (x.batch && x.batch->axis >= begin && x.batch->axis < end) FailAcrossRows();
}

std::optional<int> UnitAxis(const Shape& shape, std::optional<BatchAxis> batch) {
  if (shape.rank() < 2) return std::nullopt;
  if (batch) return shape[batch->axis] == 1 ? std::optional(batch->axis) : std::nullopt;
  if (shape[0] == 1) return 0;
  return shape.rank() > 2 && shape[1] == 1 ? std::optional(1) : std::nullopt;  // [time, batch, ...]
}

Shape RowOf(const Shape& shape, std::optional<int> unit_axis) {
  Dims dims = WithRank(shape, 1).dims();
  if (unit_axis) dims.erase(dims.begin() + *unit_axis);
  return Shape(dims);
}

Shape ImageRow(const Term& x, int least, int most) {
  if (x.rank() < 2 + least || x.rank() > 2 + most) {
    Fail("its input has {} axes after the channels, and Lamina supports from {} to {}",
         x.rank() - 2, least, most);
  }
  RequireNoBatch(x, 1, x.rank());
  if (x.shape[0] != 1) Fail("it takes {} images for each row, and Lamina supports one", x.shape[0]);
  return x.shape.Row();
}

std::optional<BatchAxis> LineUp(const NetBuilder& net, Values& values) {
  int rank = 0;
  for (const Value& x : values) rank = std::max(rank, x->rank());
  std::optional<BatchAxis> batch;
  for (const Value& x : values) {
    if (!x->batch) continue;
    const BatchAxis own{x->batch->axis + rank - x->rank(), x->batch->outer};
    if (batch && own != batch) FailAcrossRows();
    batch = own;
  }
  for (Value& x : values) {
    if (!x->constant || !batch) continue;
    const Constant wide = x->constant->Reshaped(WithRank(x->shape, rank));
    x = ValueOf(WithoutBatch(wide, net.batch(), *batch), x->integer);
  }
  return batch;
}

const LayerView& Store(NetBuilder& net, const Value& x) {
  if (x->stored) return *x->stored;
  if (x->constant) {
    const Shape row = RowOf(*x);
    const int layer = net.Add(kParameter, {0}, row,
                              fmt::format("parameter_conf {{ shape: {} }} {}", row.ToString(),
                                          IsLearned(*x) ? "" : "param { lr_scale: 0 }"));
    net.AddParam(layer, "weight", x->constant->Reshaped(row));
    x->stored = {layer, View(row.size())};
  } else {
    x->stored =
        x->make ? Store(net, x->make()) : LayerView{AddLayersFor(net, x), View(x->shape.size())};
  }
  x->function = nullptr;
  x->arguments.clear();
  return *x->stored;
}

int LayerOf(NetBuilder& net, const Value& x, const Shape& row) {
  return net.Materialize(Store(net, x), row);
}

Value Reshape(NetBuilder& net, const Value& x, const Shape& shape) {
  if (x->constant) return ValueOf(x->constant->Reshaped(shape), x->integer);
  if (const Shape own = GraphShape(net, *x); own.size() != shape.size())
    Fail("a tensor of {} cannot have the shape {}", own.ToString(), shape.ToString());
  const View& view = Store(net, x).view;
  if (!x->batch) return Viewed(*x, view, shape, std::nullopt);
  const int64_t before = x->shape.Count(0, x->batch->axis) * x->batch->outer;
  for (int axis = 0; axis < shape.rank() && before % shape.Count(0, axis) == 0; ++axis) {
    const int64_t outer = before / shape.Count(0, axis);
    if (shape[axis] % (outer * net.batch()) == 0)
      return Viewed(*x, view, WithExtent(shape, axis, shape[axis] / net.batch()),
                    BatchAxis{axis, outer});
  }
  FailAcrossRows();
}

Value Transpose(NetBuilder& net, const Value& x, const Dims& order) {
  const Shape shape = Permuted(x->shape, order);
  if (x->constant) return ValueOf(x->constant->Transposed(order), x->integer);
  std::optional<BatchAxis> batch = x->batch;
  if (batch) batch->axis = static_cast<int>(std::ranges::find(order, batch->axis) - order.begin());
  return ChangeView(net, x, shape, batch,
                    [&](const View& view) { return view.Transposed(x->shape, order); });
}

Value Select(NetBuilder& net, const Value& x, int axis, const Dims& positions) {
  const int64_t extent = GraphShape(net, *x)[axis];
  const int64_t count = std::ssize(positions);
  for (const int64_t position : positions) {
    if (position < 0 || position >= extent)
      Fail("it takes position {} of an axis of {}", position, extent);
  }
  if (x->constant) return ValueOf(x->constant->Selected(axis, positions), x->integer);
  if (count == 0) return ValueOf({WithExtent(GraphShape(net, *x), axis, 0), {}}, x->integer);
  const bool is_range = positions == Sequence(count, positions[0]);
  if (is_range && count == extent) return x;
  RequireNoBatch(*x, axis, axis + 1);
  const Shape shape = WithExtent(x->shape, axis, count);
  if (is_range) {
    return ChangeView(net, x, shape, x->batch, [&](const View& view) {
      return view.Sliced(x->shape, axis, positions[0], count);
    });
  }
  std::optional<int> unit = UnitAxis(x->shape, x->batch);
  if (unit == axis) unit.reset();
  const int64_t step = positions[1] - positions[0];
  const std::string taken =
      step > 0 && positions == Sequence(count, positions[0], step)
          ? fmt::format("begin: {} end: {} step: {}", positions[0], positions.back() + 1, step)
          : fmt::format("index: {}", positions);
  const int layer =
      net.Add(kSelect, {LayerOf(net, x, RowOf(x->shape, unit))}, RowOf(shape, unit),
              fmt::format("select_conf {{ axis: {} {} }}", LayerAxis(axis, unit), taken));
  Value result = OutputOf(layer, shape, x->batch);
  result->integer = x->integer;
  return result;
}

Value Expand(NetBuilder& net, const Value& x, const Shape& shape) {
  const Shape own = GraphShape(net, *x);
  const Shape whole = Broadcast(own, shape);
  if (x->constant) return ValueOf(x->constant->Expanded(whole), x->integer);
  const Shape wide = WithRank(own, whole.rank());
  Value result = Reshape(net, x, wide);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (wide[axis] != whole[axis]) result = Select(net, result, axis, Sequence(whole[axis], 0, 0));
  }
  return result;
}

Value Concatenate(NetBuilder& net, Values parts, int axis) {
  const Value first = parts[0];
  std::erase_if(parts, [](const Value& part) { return part->shape.size() == 0; });
  if (parts.size() < 2) return parts.empty() ? first : parts[0];
  const std::optional<BatchAxis> batch = LineUp(net, parts);
  int64_t extent = 0;
  for (const Value& part : parts) {
    RequireNoBatch(*part, axis, axis + 1);
    if (part->rank() != first->rank() ||
        WithExtent(part->shape, axis, 1) != WithExtent(parts[0]->shape, axis, 1))
      Fail("tensors of {} and {} cannot be joined", parts[0]->shape.ToString(),
           part->shape.ToString());
    extent += part->shape[axis];
  }
  const Shape shape = WithExtent(parts[0]->shape, axis, extent);
  if (std::ranges::all_of(parts, [](const Value& part) { return part->constant.has_value(); }))
    return JoinConstants(parts, axis, shape);
  const std::optional<int> unit = UnitAxis(shape, batch);
  std::vector<int> sources;
  for (const Value& part : parts) sources.push_back(LayerOf(net, part, RowOf(part->shape, unit)));
  const int layer =
      net.Add(kConcate, sources, RowOf(shape, unit),
              fmt::format("concate_conf {{ concate_dim: {} }}", LayerAxis(axis, unit)));
  Value result = OutputOf(layer, shape, batch);
  result->integer = first->integer;
  return result;
}

Value Scale(NetBuilder& net, const Value& x, double factor) {
  Value result = Viewed(*x, Store(net, x).view, x->shape, x->batch);
  result->stored->scale *= factor;
  return result;
}

}  // namespace lamina::importing
