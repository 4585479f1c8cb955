// Matrix products: inner products, attention, and products of two tensors.
#include <cmath>

#include "base/fail.h"
#include "interop/onnx/import/operators.h"

namespace lamina::importing {
namespace {

Value SwapLastAxes(NetBuilder& net, const Value& x) {
  Dims order = Sequence(x->rank());
  std::swap(order[ResolveAxis(-2, x->rank())], order.back());
  return Transpose(net, x, order);
}

// The axes before the matrices.
Shape LeadingAxes(const Shape& shape) {
  return Shape(Dims(shape.dims().begin(), shape.dims().end() - 2));
}

Shape WithMatrix(const Shape& leading, int64_t rows, int64_t columns) {
  Dims dims = leading.dims();
  dims.insert(dims.end(), {rows, columns});
  return Shape(dims);
}

// `weight` is [out, in].
Value InnerProduct(NetBuilder& net, const Value& x, const Constant& weight) {
  RequireNoBatch(*x, x->rank() - 1, x->rank());
  const Shape source = RowOf(*x);
  const int64_t outputs = weight.shape()[0];
  const int layer =
      net.Add(kInnerProduct, {LayerOf(net, x, source)}, WithExtent(source, -1, outputs),
              fmt::format("innerproduct_conf {{ num_output: {} {} }}", outputs,
                          source.rank() > 1 ? "axis: -1" : ""));
  net.AddParam(layer, "weight", weight);
  net.layer(layer).channel_axis = source.rank() - 1;
  return OutputOf(layer, WithExtent(x->shape, -1, outputs), x->batch);
}

// Both have the same leading axes.
Value ProductOfTensors(NetBuilder& net, Values factors) {
  const std::optional<BatchAxis> batch = LineUp(net, factors);
  const Shape leading = LeadingAxes(factors[0]->shape);
  const auto row = [&](int64_t rows, int64_t columns) {
    return leading.size() == 1 ? Shape{rows, columns} : Shape{leading.size(), rows, columns};
  };
  std::vector<int> sources;
  for (const Value& factor : factors) {
    RequireNoBatch(*factor, leading.rank(), leading.rank() + 2);
    sources.push_back(LayerOf(net, factor, row(factor->shape[-2], factor->shape[-1])));
  }
  const int64_t rows = factors[0]->shape[-2], columns = factors[1]->shape[-1];
  return OutputOf(net.Add(kMatMul, sources, row(rows, columns)), WithMatrix(leading, rows, columns),
                  batch);
}

Value BroadcastProduct(NetBuilder& net, const Value& a, const Value& b) {
  const Shape leading =
      Broadcast(LeadingAxes(GraphShape(net, *a)), LeadingAxes(GraphShape(net, *b)));
  const auto expanded = [&](const Value& x) { return Expand(net, x, WithMatrix(leading, 1, 1)); };
  return ProductOfTensors(net, {expanded(a), expanded(b)});
}

// Each head of the keys serves a run of the queries' heads, and the batch lies among the heads.
bool SharesHeads(const Term& queries, const Term& keys) {
  if (keys.constant || keys.rank() != queries.rank() || keys.batch != queries.batch ||
      (keys.batch && keys.batch->axis >= keys.rank() - 2))
    return false;
  int same = 0;
  while (same < keys.rank() - 2 && keys.shape[same] == queries.shape[same]) ++same;
  return keys.shape.Count(same, keys.rank() - 2) == 1 && (!keys.batch || keys.batch->axis < same);
}

// [..., steps, features] as [steps, ..., features]
Dims StepsFirst(int rank) {
  Dims order = Sequence(rank);
  std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

// Whether the parts lie side by side in each step of one layer's output.
bool AreJoined(const std::vector<LayerView>& parts, const std::vector<Shape>& rows,
               const Shape& whole) {
  int64_t offset = 0;
  for (size_t i = 0; i < parts.size(); offset += rows[i++][1]) {
    if (parts[i].layer != parts[0].layer || parts[i].scale != 1 || rows[i][0] != whole[0] ||
        View(whole.size()).Sliced(whole, 1, offset, rows[i][1]) != parts[i].view)
      return false;
  }
  return true;
}

// Null if they are no queries, keys and values of one attention layer.
Value Attention(NetBuilder& net, const Term& weights, const Value& values) {
  const AttentionScores& scores = *weights.scores;
  const Value keys = SwapLastAxes(net, scores.transposed_keys);
  const Term& queries = *scores.queries;
  if (values->constant || values->shape != keys->shape || values->batch != keys->batch)
    return nullptr;
  const int rank = queries.rank();
  std::vector<LayerView> parts;
  std::vector<Shape> rows;
  double scale = scores.scale;
  for (const Value& part : {scores.queries, keys, values}) {
    parts.push_back(Store(net, Transpose(net, part, StepsFirst(rank))));
    rows.push_back({part->shape[-2], part->shape.size() / part->shape[-2]});
    if (parts.size() < 3) scale *= std::exchange(parts.back().scale, 1);
  }
  std::vector<int> sources;
  if (const Shape whole{rows[0][0], rows[0][1] + 2 * rows[1][1]}; AreJoined(parts, rows, whole)) {
    sources = {net.Materialize({parts[0].layer, View(whole.size())}, whole)};
  } else {
    for (size_t i = 0; i < parts.size(); ++i) sources.push_back(net.Materialize(parts[i], rows[i]));
  }

  const int64_t width = queries.shape[-1];
  std::string settings = fmt::format("heads: {}", rows[0][1] / width);
  if (rows[1][1] != rows[0][1]) settings += fmt::format(" kv_heads: {}", rows[1][1] / width);
  if (scores.causal) settings += " causal: true";
  if (std::abs(scale * std::sqrt(static_cast<double>(width)) - 1) > 1e-6)
    settings += " scale: " + NumberText(scale);
  const int layer = net.Add(kAttention, sources, rows[0], "attention_conf { " + settings + " }");
  std::optional<BatchAxis> batch = queries.batch;
  if (batch) ++batch->axis;
  Dims back = Sequence(rank);
  std::rotate(back.begin(), back.begin() + 1, back.end() - 1);
  return Transpose(net, OutputOf(layer, Permuted(queries.shape, StepsFirst(rank)), batch), back);
}

Value ProductOfConstants(const Constant& a, const Constant& b) {
  constexpr int64_t kMostTerms = 1 << 30;
  const Shape leading = Broadcast(LeadingAxes(a.shape()), LeadingAxes(b.shape()));
  const int64_t m = a.shape()[-2], k = a.shape()[-1], n = b.shape()[-1];
  if (Shape{leading.size(), m, k, n}.size() > kMostTerms)
    Fail("its constants are too large to multiply");
  const Constant left = a.Expanded(WithMatrix(leading, m, k)),
                 right = b.Expanded(WithMatrix(leading, k, n));
  return ValueOf(Constant::Make(WithMatrix(leading, m, n), 0, [&](int64_t i) {
    double sum = 0;
    for (int64_t j = 0; j < k; ++j)
      sum += left[i / n * k + j] * right[(i / n / m * k + j) * n + i % n];
    return sum;
  }));
}

// Both have two axes or more.
Value MatrixProduct(NetBuilder& net, const Value& a, const Value& b) {
  const Shape left = GraphShape(net, *a), right = GraphShape(net, *b);
  if (left[-1] != right[-2])
    Fail("matrices of {} and {} cannot be multiplied", left.ToString(), right.ToString());
  if (a->constant && b->constant) return ProductOfConstants(*a->constant, *b->constant);
  const auto is_weight = [](const Term& x, const Term& other) {
    return x.constant && LeadingAxes(x.shape).size() == 1 && x.rank() <= other.rank();
  };
  if (is_weight(*b, *a))
    return InnerProduct(net, a, b->constant->Reshaped({right[-2], right[-1]}).Transposed({1, 0}));
  if (is_weight(*a, *b))
    return SwapLastAxes(
        net, InnerProduct(net, SwapLastAxes(net, b), a->constant->Reshaped({left[-2], left[-1]})));
  if (a->scores && a->scores->normalized) {
    if (Value attended = Attention(net, *a, b)) return attended;
  }
  const auto make = [&net, a, b] { return BroadcastProduct(net, a, b); };
  if (a->constant || a->scores || b->scores || !SharesHeads(*a, *b)) return make();
  return WithScores({WithExtent(a->shape, -1, right[-1]), a->batch}, {a, b}, make);
}

Values ImportMatMul(const Node& node) {
  NetBuilder& net = node.net;
  const Shape left = node.ShapeAt(0), right = node.ShapeAt(1);
  if (left.rank() == 0 || right.rank() == 0) Fail("it cannot multiply a lone number");
  const Value y = MatrixProduct(
      net, left.rank() > 1 ? node.Input(0) : Reshape(net, node.Input(0), {1, left[0]}),
      right.rank() > 1 ? node.Input(1) : Reshape(net, node.Input(1), {right[0], 1}));
  if (left.rank() > 1 && right.rank() > 1) return {y};
  Dims dims = GraphShape(net, *y).dims();
  if (left.rank() == 1) dims.erase(dims.end() - 2);
  if (right.rank() == 1) dims.pop_back();
  return {Reshape(net, y, Shape(dims))};
}

Values ImportGemm(const Node& node) {
  NetBuilder& net = node.net;
  const auto matrix = [&](size_t i, const char* swaps) {
    if (node.Input(i)->rank() != 2)
      Fail("its input {} is {}, and no matrix", i, node.ShapeAt(i).ToString());
    return node.Int(swaps, 0) != 0 ? SwapLastAxes(net, node.Input(i)) : node.Input(i);
  };
  const auto times = [&](const Value& x, const char* factor) {
    return node.Real(factor, 1) == 1
               ? x
               : Apply(net, kProduct, {x, ValueOf(Constant(node.Real(factor, 1)))});
  };
  const Value a = matrix(0, "transA");
  const Value y = MatrixProduct(net, a, times(matrix(1, "transB"), "alpha"));
  if (!node.Has(2)) return {y};
  const Value addend = times(node.Input(2), "beta");
  return {FoldIntoLayer(net, y, addend, "bias") ? y : Apply(net, kSum, {y, addend})};
}

}  // namespace

void AddProductOperators(Operators& all) {
  all["MatMul"] = {ImportMatMul};
  all["Gemm"] = {ImportGemm, {"alpha", "beta", "transA", "transB"}};
}

}  // namespace lamina::importing
