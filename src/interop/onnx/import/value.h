// The tensors of a graph, while it is traced.
//
// A Lamina row is one example. So a value has the shape that it would have in a batch of one, and
// knows where the batch lies in the graph's own shape. An operator that works along that axis
// fails. Layers are added only when a value is needed whole, so that several operators can become
// one.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>

#include "interop/onnx/import/net_builder.h"

namespace lamina::importing {

struct Term;
using Value = std::shared_ptr<Term>;
using Values = std::vector<Value>;

// That axis of the graph's tensor is `outer` x the batch x the rest.
struct BatchAxis {
  int axis = 0;
  int64_t outer = 1;

  bool operator==(const BatchAxis&) const = default;
};

// An element-wise function, or a reduction that keeps its axes.
struct Function {
  // In the formula language, with $0, $1 and so on for the arguments, and $a for a reduction's
  // axes.
  std::string_view text;
  // A reduction is given all the numbers that it reduces.
  double (*compute)(std::span<const double> x) = nullptr;
};

// The product of queries and keys, on its way to becoming attention.
struct AttentionScores {
  Value queries, transposed_keys;
  double scale = 1;
  bool causal = false;
  bool normalized = false;  // By a softmax.
};

struct Term {
  Shape shape;
  std::optional<BatchAxis> batch{};
  bool integer = false;
  bool shared = false;  // Several nodes read it, or the value of which it is a view.

  // It is a constant,
  std::optional<Constant> constant{};
  // or a layer has it,
  std::optional<LayerView> stored{};
  // or it is a function of other values,
  const Function* function = nullptr;
  Values arguments{};
  std::set<int> reduced{};  // Axes, counted from -1 at the end.
  // or it is attention's scores, which `make` gives their layers if the rest does not follow.
  std::optional<AttentionScores> scores{};
  std::function<Value()> make{};

  int rank() const { return shape.rank(); }
  bool is_number() const { return constant && shape.size() == 1; }
};

Value ValueOf(Constant constant, bool integer = false);
// The whole output of a layer, as a tensor of that shape.
Value OutputOf(int layer, const Shape& shape, std::optional<BatchAxis> batch);

// The shape that the graph gives it.
Shape GraphShape(const NetBuilder& net, const Term& x);
// Counts a negative axis from the end. Throws Error if there is no such axis.
int ResolveAxis(int64_t axis, int rank);
// Throws Error if the batch lies in one of the axes [begin, end).
void RequireNoBatch(const Term& x, int begin, int end);
// The axis of the size 1 that stands for the batch, if there is one. A layer's row lacks it.
std::optional<int> UnitAxis(const Shape& shape, std::optional<BatchAxis> batch);
Shape RowOf(const Shape& shape, std::optional<int> unit_axis);
inline Shape RowOf(const Term& x) { return RowOf(x.shape, UnitAxis(x.shape, x.batch)); }
// The number by which a layer's settings name that axis of a tensor. Their axis 0 is the batch.
inline int LayerAxis(int axis, std::optional<int> unit_axis) {
  return unit_axis && *unit_axis < axis ? axis : axis + 1;
}
// Of [1, channels, ...], with from `least` to `most` more axes. Throws Error for any other shape.
Shape ImageRow(const Term& x, int least, int most);

// Gives the values one rank, and takes the batch out of the constants among them. Returns where it
// lies. Throws Error if they disagree on that.
std::optional<BatchAxis> LineUp(const NetBuilder& net, Values& values);

// Adds the layers that the value still lacks. A constant becomes a kParameter.
const LayerView& Store(NetBuilder& net, const Value& x);
// A layer whose output row is the value, in that shape.
int LayerOf(NetBuilder& net, const Value& x, const Shape& row);

// These work on constants too. Shapes are the graph's.
Value Reshape(NetBuilder& net, const Value& x, const Shape& shape);
Value Transpose(NetBuilder& net, const Value& x, const Dims& order);
Value Select(NetBuilder& net, const Value& x, int axis, const Dims& positions);
Value Expand(NetBuilder& net, const Value& x, const Shape& shape);
Value Concatenate(NetBuilder& net, Values parts, int axis);
Value Scale(NetBuilder& net, const Value& x, double factor);

}  // namespace lamina::importing
