// The operators that make constants, or that only move elements.
#include <cmath>

#include "base/fail.h"
#include "interop/onnx/import/operators.h"

namespace lamina::importing {
namespace {

Value IntegersValue(const Dims& numbers) { return ValueOf(Constant::List(numbers), true); }

Value TensorValue(const Node& node, const onnx::TensorProto& tensor) {
  const Constant read = node.file.Read(tensor);
  return ValueOf({read.shape(), read.values()}, IsIntegerType(tensor.data_type()));
}

Value ImportConstant(const Node& node) {
  if (node.proto.attribute_size() != 1) Fail("it must have one value");
  const onnx::AttributeProto& own = node.proto.attribute(0);
  if (own.name() == "value") return TensorValue(node, own.t());
  if (own.name() == "value_float") return ValueOf(Constant(own.f()));
  if (own.name() == "value_int") return ValueOf(Constant(static_cast<double>(own.i())), true);
  if (own.name() == "value_ints") return IntegersValue({own.ints().begin(), own.ints().end()});
  return ValueOf({{own.floats_size()}, {own.floats().begin(), own.floats().end()}});
}

Value ImportConstantOfShape(const Node& node) {
  const onnx::AttributeProto* given = node.Attribute("value");
  const Value fill = given != nullptr ? TensorValue(node, given->t()) : ValueOf(Constant(0));
  return ValueOf(Constant(fill->constant->Number()).Expanded(Shape(node.ConstantAt(0).Integers())),
                 fill->integer);
}

Value ImportRange(const Node& node) {
  const double start = node.ConstantAt(0).Number(), step = node.ConstantAt(2).Number();
  const Constant count(std::fmax(std::ceil((node.ConstantAt(1).Number() - start) / step), 0));
  const auto element = [&](int64_t i) { return start + static_cast<double>(i) * step; };
  return ValueOf(Constant::Make(Shape(count.Integers()), 0, element), node.Input(0)->integer);
}

Value ImportTrilu(const Node& node) {
  const Shape shape = node.ShapeAt(0);
  ResolveAxis(-2, shape.rank());
  const double diagonal = node.Has(1) ? node.ConstantAt(1).Number() : 0;
  const bool upper = node.Int("upper", 1) != 0;
  const Constant kept = Constant::Make({shape[-2], shape[-1]}, 0, [&](int64_t i) {
    const int64_t above = i % shape[-1] - i / shape[-1];
    return (upper ? static_cast<double>(above) >= diagonal : static_cast<double>(above) <= diagonal)
               ? 1
               : 0;
  });
  static constexpr Function kKept{"where($0, $1, 0)",
                                  [](std::span<const double> x) { return x[0] != 0 ? x[1] : 0; }};
  return Apply(node.net, kKept, {ValueOf(kept, true), node.Input(0)});
}

// As Python's begin:end:step.
Dims SlicePositions(int64_t extent, int64_t begin, int64_t end, int64_t step) {
  if (step == 0) Fail("its step is 0");
  const auto clamped = [&](int64_t at, int64_t least) {
    return std::max(std::min(at < 0 ? at + extent : at, step > 0 ? extent : extent - 1), least);
  };
  const int64_t first = clamped(begin, 0);
  const int64_t distance = (clamped(end, step > 0 ? 0 : -1) - first) * (step > 0 ? 1 : -1);
  return Sequence(extent == 0 ? 0 : (distance + std::abs(step) - 1) / std::abs(step), first, step);
}

Value ImportShape(const Node& node) {
  const Dims dims = node.ShapeAt(0).dims();
  const int64_t rank = std::ssize(dims);
  return ValueOf(Constant::List(dims).Selected(
                     0, SlicePositions(rank, node.Int("start", 0), node.Int("end", rank), 1)),
                 true);
}

Value ImportReshape(const Node& node) {
  const Shape own = node.ShapeAt(0);
  Dims dims = node.ConstantAt(1).Integers();
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 0 && node.Int("allowzero", 0) == 0)
      dims[axis] = own[ResolveAxis(axis, own.rank())];
  }
  if (const auto free = std::ranges::find(dims, -1); free != dims.end()) {
    *free = 1;
    *free = own.size() / std::max<int64_t>(Shape(dims).size(), 1);
  }
  return Reshape(node.net, node.Input(0), Shape(dims));
}

Value ImportFlatten(const Node& node) {
  const Shape own = node.ShapeAt(0);
  const int axis = node.Int("axis", 1) == own.rank() ? own.rank() : node.Axis(1);
  return Reshape(node.net, node.Input(0), {own.Count(0, axis), own.Count(axis, own.rank())});
}

std::set<int> NamedAxes(const Dims& named, int rank) {
  std::set<int> axes;
  for (const int64_t axis : named) axes.insert(ResolveAxis(axis, rank));
  return axes;
}

Value ImportSqueeze(const Node& node) {
  const Shape own = node.ShapeAt(0);
  const std::set<int> axes = NamedAxes(node.IntsOrInput("axes", 1), own.rank());
  Dims dims;
  for (int axis = 0; axis < own.rank(); ++axis) {
    if (axes.empty() ? own[axis] != 1 : !axes.contains(axis)) dims.push_back(own[axis]);
  }
  return Reshape(node.net, node.Input(0), Shape(dims));
}

Value ImportUnsqueeze(const Node& node) {
  Dims dims = node.ShapeAt(0).dims();
  const Dims named = node.IntsOrInput("axes", 1);
  const std::set<int> axes = NamedAxes(named, static_cast<int>(dims.size() + named.size()));
  if (axes.size() != named.size()) Fail("it names an axis twice");
  for (const int axis : axes) dims.insert(dims.begin() + axis, 1);
  return Reshape(node.net, node.Input(0), Shape(dims));
}

Value ImportTranspose(const Node& node) {
  const int rank = node.Input(0)->rank();
  return Transpose(node.net, node.Input(0), node.Ints("perm", Sequence(rank, rank - 1, -1)));
}

Value ImportSlice(const Node& node) {
  const Dims begins = node.IntsOrInput("starts", 1), ends = node.IntsOrInput("ends", 2);
  const Dims axes = node.IntsOrInput("axes", 3, Sequence(std::ssize(begins)));
  const Dims steps = node.IntsOrInput("steps", 4, Dims(begins.size(), 1));
  if (ends.size() != begins.size() || axes.size() != begins.size() || steps.size() != begins.size())
    Fail("its starts, ends, axes and steps are not as many");
  Value x = node.Input(0);
  for (size_t i = 0; i < begins.size(); ++i) {
    const int axis = ResolveAxis(axes[i], x->rank());
    x = Select(node.net, x, axis,
               SlicePositions(GraphShape(node.net, *x)[axis], begins[i], ends[i], steps[i]));
  }
  return x;
}

Values ImportSplit(const Node& node) {
  const int axis = node.Axis(0);
  const int64_t extent = node.ShapeAt(0)[axis];
  const int64_t count = std::max(node.proto.output_size(), 1);
  Values parts;
  int64_t begin = 0;
  for (const int64_t size :
       node.IntsOrInput("split", 1, Dims(count, (extent + count - 1) / count))) {
    const Dims positions = Sequence(std::min(size, extent - begin), begin);
    parts.push_back(Select(node.net, node.Input(0), axis, positions));
    begin += std::ssize(positions);
  }
  return parts;
}

Value ImportEmbedding(const Node& node) {
  const Constant& table = node.ConstantAt(0);
  const Value& ids = node.Input(1);
  if (node.Axis(0) != 0)
    Fail("its indices depend on the data, and Lamina supports that only along axis 0");
  const int64_t rows = table.shape()[0], width = table.shape().row_size();
  const Shape source = RowOf(*ids);
  Dims row = source.size() == 1 ? Dims() : source.dims();
  row.push_back(width);
  const int layer =
      node.net.Add(kEmbedding, {LayerOf(node.net, ids, source)}, Shape(row),
                   fmt::format("embedding_conf {{ vocab_size: {} feature_dim: {} }}", rows, width));
  node.net.AddParam(layer, "weight", table.Reshaped({rows, width}));
  Dims dims = ids->shape.dims();
  dims.insert(dims.end(), table.shape().dims().begin() + 1, table.shape().dims().end());
  return OutputOf(layer, Shape(dims), ids->batch);
}

Value ImportGather(const Node& node) {
  if (node.Input(0)->constant && !node.Input(1)->constant) return ImportEmbedding(node);
  const int axis = node.Axis(0);
  Dims dims = node.ShapeAt(0).dims();
  Dims positions = node.ConstantAt(1).Integers();
  for (int64_t& position : positions) position += position < 0 ? dims[axis] : 0;
  const Dims& own = node.Input(1)->shape.dims();
  dims.insert(dims.erase(dims.begin() + axis), own.begin(), own.end());
  return Reshape(node.net, Select(node.net, node.Input(0), axis, positions), Shape(dims));
}

Value ImportOneHot(const Node& node) {
  const Constant& pair = node.ConstantAt(2);
  const Dims depth = node.ConstantAt(1).Integers();
  if (pair.shape().size() != 2 || depth.size() != 1) Fail("it needs one depth and two values");
  Dims dims = node.ShapeAt(0).dims();
  const int axis = ResolveAxis(node.Int("axis", -1), static_cast<int>(dims.size()) + 1);
  dims.insert(dims.begin() + axis, 1);
  const Constant classes = Constant::List(Sequence(depth[0]))
                               .Reshaped(WithExtent(Shape(Dims(dims.size(), 1)), axis, depth[0]));
  static constexpr Function kHot{
      "where(floor($0) + ($0 < 0) * $2 == $1, $4, $3)", [](std::span<const double> x) {
        return std::floor(x[0]) + (x[0] < 0 ? x[2] : 0) == x[1] ? x[4] : x[3];
      }};
  return Apply(node.net, kHot,
               {Reshape(node.net, node.Input(0), Shape(dims)), ValueOf(classes, true),
                ValueOf(Constant(static_cast<double>(depth[0]))), ValueOf(Constant(pair[0])),
                ValueOf(Constant(pair[1]))});
}

Value ImportConcat(const Node& node) {
  Values parts;
  for (size_t i = 0; i < node.inputs.size(); ++i) parts.push_back(node.Input(i));
  const int axis = node.Axis(0);
  return Concatenate(node.net, parts, axis);
}

Value ImportTile(const Node& node) {
  Value x = node.Input(0);
  const Shape shape = node.ShapeAt(0);
  const Dims repeats = node.ConstantAt(1).Integers();
  if (std::ssize(repeats) != shape.rank()) Fail("it needs a number of repeats for each axis");
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Dims positions = Sequence(Shape{shape[axis], repeats[axis]}.size());
    for (int64_t& position : positions) position %= shape[axis];
    x = Select(node.net, x, axis, positions);
  }
  return x;
}

// DepthToSpace, or its inverse.
Value MoveBlocks(const Node& node, bool to_space) {
  const Shape x = node.ShapeAt(0);
  const int64_t side = node.Int("blocksize", 0);
  if (x.rank() != 4 || side < 1) Fail("it needs images, and a blocksize");
  const int64_t depth = to_space ? x[1] / side / side : x[1];
  const int64_t height = to_space ? x[2] : x[2] / side, width = to_space ? x[3] : x[3] / side;
  const bool depth_first = node.Text("mode", "DCR") == "CRD";
  const Shape stacked = depth_first ? Shape{x[0], depth, side, side, height, width}
                                    : Shape{x[0], side, side, depth, height, width};
  const Dims spreading = depth_first ? Dims{0, 1, 4, 2, 5, 3} : Dims{0, 3, 4, 1, 5, 2};
  const auto moved = [&](const Shape& before, const Dims& order, const Shape& after) {
    return Reshape(node.net, Transpose(node.net, Reshape(node.net, node.Input(0), before), order),
                   after);
  };
  if (to_space) return moved(stacked, spreading, {x[0], depth, height * side, width * side});
  return moved(Permuted(stacked, spreading),
               depth_first ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4},
               {x[0], Shape{depth, side, side}.size(), height, width});
}

// PyTorch stores equal params once, and gives the others their names in this way.
Value ImportIdentity(const Node& node) {
  const Value& x = node.Input(0);
  if (!x->constant || x->constant->name().empty() || IsGeneratedName(node.proto.output(0)))
    return x;
  return ValueOf({x->shape, x->constant->values(), node.proto.output(0)}, x->integer);
}

Value ImportDropout(const Node& node) {
  if (node.Has(2) && !node.ConstantAt(2).IsAll(0))
    Fail("it is in training mode; export the net for inference");
  return node.Input(0);
}

}  // namespace

void AddShapeOperators(Operators& all) {
  const auto add = [&](const char* name, Value (*import)(const Node&),
                       std::vector<std::string_view> attributes = {}) {
    all[name] = {[import](const Node& node) { return Values{import(node)}; },
                 std::move(attributes)};
  };
  add("Constant", ImportConstant,
      {"value", "value_float", "value_floats", "value_int", "value_ints"});
  add("ConstantOfShape", ImportConstantOfShape, {"value"});
  add("Range", ImportRange);
  add("Trilu", ImportTrilu, {"upper"});
  add("Shape", ImportShape, {"start", "end"});
  add("Size", [](const Node& node) {
    return ValueOf(Constant(static_cast<double>(node.ShapeAt(0).size())), true);
  });
  add("Identity", ImportIdentity);
  add("Dropout", ImportDropout, {"ratio", "seed"});
  add("Reshape", ImportReshape, {"allowzero"});
  add("Flatten", ImportFlatten, {"axis"});
  add("Squeeze", ImportSqueeze, {"axes"});
  add("Unsqueeze", ImportUnsqueeze, {"axes"});
  add("Transpose", ImportTranspose, {"perm"});
  add("Slice", ImportSlice, {"starts", "ends", "axes"});
  add("Gather", ImportGather, {"axis"});
  add("OneHot", ImportOneHot, {"axis"});
  add("Concat", ImportConcat, {"axis"});
  add("Expand", [](const Node& node) {
    return Expand(node.net, node.Input(0), Shape(node.ConstantAt(1).Integers()));
  });
  add("Tile", ImportTile);
  add("DepthToSpace", [](const Node& node) { return MoveBlocks(node, true); },
      {"blocksize", "mode=DCR|CRD"});
  add("SpaceToDepth", [](const Node& node) { return MoveBlocks(node, false); },
      {"blocksize", "mode=DCR|CRD"});
  all["Split"] = {ImportSplit, {"axis", "split", "num_outputs"}, false, SIZE_MAX};
}

}  // namespace lamina::importing
