// ONNX lines the last axes up, and a formula lines up the batch too. So every input first gets as
// many axes as the longest.
#include "layers/formula/export.h"

#include <algorithm>

namespace lamina {
namespace {

using OnnxValues = Exportable::Values;

GraphBuilder::Value ExportFunction(formula::Function function, const OnnxValues& x,
                                   GraphBuilder& graph) {
  const auto op = [&](const char* type) { return graph.Op(type, x); };
  const auto truth = [&](const GraphBuilder::Value& flag) {
    return graph.Cast(flag, DType::kFloat32);
  };
  using formula::Function;
  switch (function) {
    // clang-format off
    case Function::kCopy: return x[0];
    case Function::kNegate: return op("Neg");
    case Function::kAbs: return op("Abs");
    case Function::kSign: return op("Sign");
    case Function::kFloor: return op("Floor");
    case Function::kExp: return op("Exp");
    case Function::kExpm1: return graph.Op("Sub", {op("Exp"), graph.Float(1)});
    case Function::kLog: return op("Log");
    case Function::kLog1p: return graph.Op("Log", {graph.Op("Add", {x[0], graph.Float(1)})});
    case Function::kSqrt: return op("Sqrt");
    case Function::kRsqrt: return graph.Op("Reciprocal", {op("Sqrt")});
    case Function::kSin: return op("Sin");
    case Function::kCos: return op("Cos");
    case Function::kTanh: return op("Tanh");
    case Function::kErf: return op("Erf");
    case Function::kSigmoid: return op("Sigmoid");
    case Function::kSoftplus: return op("Softplus");
    case Function::kAdd: return op("Add");
    case Function::kSubtract: return op("Sub");
    case Function::kMultiply: return op("Mul");
    case Function::kDivide: return op("Div");
    case Function::kPow: return op("Pow");
    case Function::kMin: return op("Min");
    case Function::kMax: return op("Max");
    case Function::kLess: return truth(op("Less"));
    case Function::kLessEqual: return truth(op("LessOrEqual"));
    case Function::kEqual: return truth(op("Equal"));
    case Function::kNotEqual: return truth(graph.Op("Not", {op("Equal")}));
    case Function::kWhere: return graph.Op("Where", {graph.Op("Equal", {x[0], graph.Float(0)}), x[2], x[1]});
    case Function::kClamp: return graph.Op("Min", {graph.Op("Max", {x[0], x[1]}), x[2]});
      // clang-format on
  }
  return {};
}

class FormulaExporter {
 public:
  FormulaExporter(const BoundFormula& bound, GraphBuilder& graph, const Exportable::Context& layer)
      : bound_(bound), graph_(graph), layer_(layer) {
    for (int id = 0; id < bound.graph.size(); ++id) rank_ = std::max(rank_, bound.graph[id].rank);
  }

  GraphBuilder::Value Run() {
    const std::vector<bool> needed = formula::NodesUnder({bound_.result});
    OnnxValues tensors(needed.size());
    for (int id = 0; id <= bound_.result.id; ++id) {
      if (!needed[id]) continue;
      OnnxValues arguments;
      for (const int argument : bound_.graph[id].arguments) arguments.push_back(tensors[argument]);
      tensors[id] = ExportNode(bound_.graph[id], arguments);
    }
    return InShape(tensors[bound_.result.id], RowOf(bound_.result.node()), layer_.out().Row());
  }

 private:
  Shape RowOf(const formula::Node& node) const { return formula::RowOf(node.extents, rank_); }

  GraphBuilder::Value InShape(const GraphBuilder::Value& rows, const Shape& from, const Shape& to) {
    return from == to ? rows : graph_.Reshape(rows, to);
  }

  GraphBuilder::Value ExportNode(const formula::Node& node, const OnnxValues& arguments) {
    using Kind = formula::Node::Kind;
    switch (node.kind) {
      case Kind::kNumber:
        return graph_.Float(node.number());
      case Kind::kInput:
        return ExportInput(node);
      case Kind::kFunction:
        return ExportFunction(node.function, arguments, graph_);
      case Kind::kBroadcast: {
        const GraphBuilder::Value batch =
            graph_.Slice(graph_.Op("Shape", {layer_.sources[0]}), 0, 0, 1);
        const GraphBuilder::Value shape =
            rank_ == 0 ? batch
                       : graph_.Op("Concat", {batch, graph_.List(RowOf(node).dims())},
                                   {{"axis", int64_t{0}}});
        return graph_.Op("Expand", {arguments[0], shape});
      }
      case Kind::kSum:
        return graph_.Op("ReduceSum", {arguments[0], graph_.List(ReducedAxes(node))});
      case Kind::kMax:
        return graph_.Op("ReduceMax", arguments, {{"axes", ReducedAxes(node)}});
      case Kind::kDetach:
      case Kind::kRealRows:  // Only a gradient has it.
        break;
    }
    return arguments.at(0);
  }

  GraphBuilder::Value ExportInput(const formula::Node& node) {
    auto index = static_cast<size_t>(node.payload);
    if (index < bound_.sources.size())
      return InShape(layer_.sources[index], layer_.source_shapes[index].Row(), RowOf(node));
    index -= bound_.sources.size();
    const Shape shape = RowOf(node).Batched(1);
    if (index < layer_.params.size()) return graph_.Constant(layer_.params[index].Reshaped(shape));
    const Formula::Table& table = *bound_.tables.at(index - layer_.params.size());
    return graph_.Constant(Blob::From(shape, table.values).As(DType::kFloat32));
  }

  GraphBuilder::Ints ReducedAxes(const formula::Node& node) const {
    const Shape whole = RowOf(bound_.graph[node.arguments[0]]);
    GraphBuilder::Ints axes;
    for (int axis = 0; axis < rank_; ++axis) {
      if (whole[axis] != RowOf(node)[axis]) axes.push_back(axis + 1);
    }
    return axes;
  }

  const BoundFormula& bound_;
  GraphBuilder& graph_;
  const Exportable::Context& layer_;
  int rank_ = 0;
};

}  // namespace

GraphBuilder::Value ExportFormula(const BoundFormula& bound, GraphBuilder& graph,
                                  const Exportable::Context& layer) {
  return FormulaExporter(bound, graph, layer).Run();
}

}  // namespace lamina
