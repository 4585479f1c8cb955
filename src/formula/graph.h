// A formula as a graph of element-wise functions, broadcasts and reductions, with their shapes.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formula/functions.h"
#include "lamina/shape.h"

namespace lamina::formula {

// Every value has all of these axes. The first is the batch, and a row's axes are the last ones, so
// that shapes which broadcast are already lined up. The rest have the extent 1.
inline constexpr int kAxes = 8;
using Extents = std::array<int64_t, kAxes>;
// The extent of the batch axis, whose true size is known only to the kernel.
inline constexpr int64_t kBatch = INT64_MAX;

// Throws Error if the row has too many axes.
Extents ExtentsOf(const Shape& row, bool batched);
// The last `rank` axes.
Shape RowOf(const Extents& extents, int rank = kAxes - 1);

struct Node {
  enum class Kind : uint8_t {
    kNumber,
    kInput,     // An operand: a source, a param, a table, or random numbers.
    kRealRows,  // The number of rows that are not padding.
    kFunction,
    kDetach,     // Its argument, with no gradient.
    kBroadcast,  // Its argument, repeated to fill `extents`.
    // Over the axes in which `extents` are less than the argument's.
    kSum,
    kMax,
  };

  Kind kind;
  Function function = Function::kCopy;
  std::vector<int> arguments{};
  int64_t payload = 0;  // An input's index, or a number's bits.
  Extents extents{1, 1, 1, 1, 1, 1, 1, 1};
  int rank = 0;  // Of a row, as the formula's author sees it.

  bool reduces() const { return kind == Kind::kSum || kind == Kind::kMax; }
  bool batched() const { return extents[0] == kBatch; }
  double number() const;
  auto operator<=>(const Node&) const = default;
};

class Graph;

// A node of a graph. The operators below add more.
struct Value {
  const Node& node() const;
  const Extents& extents() const { return node().extents; }
  Shape row() const { return RowOf(extents(), node().rank); }
  std::optional<double> number() const;
  std::string ShapeText() const;  // "[batch, 3, 4]"

  Graph* graph = nullptr;
  int id = -1;
};

// A node comes after its arguments, and no two are equal, so a common subexpression is computed
// once.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;  // Values point to it.
  Graph& operator=(const Graph&) = delete;

  Value Number(double number);
  Value Input(int index, const Shape& row, bool batched);
  Value RealRows() { return Add({Node::Kind::kRealRows}); }
  Value Add(const Node& node);

  const Node& operator[](int id) const { return *nodes_[id]; }
  int size() const { return static_cast<int>(nodes_.size()); }

 private:
  std::map<Node, int> ids_;
  std::vector<const Node*> nodes_;
};

// Throws Error unless the arguments' shapes broadcast. It folds constants, but keeps a product with
// zero, which is NaN for an infinity.
Value Apply(Function function, const std::vector<Value>& arguments);
Value Detach(Value x);
Value BroadcastTo(Value x, const Extents& extents);
// `kind` is kSum or kMax. It reduces the axes in which `extents` have 1.
Value ReduceTo(Node::Kind kind, Value x, const Extents& extents);

// For each node of the graph, whether one of these values is computed from it.
std::vector<bool> NodesUnder(const std::vector<Value>& values);

inline Value operator-(Value a) { return Apply(Function::kNegate, {a}); }
inline Value operator+(Value a, Value b) { return Apply(Function::kAdd, {a, b}); }
inline Value operator-(Value a, Value b) { return Apply(Function::kSubtract, {a, b}); }
inline Value operator*(Value a, Value b) { return Apply(Function::kMultiply, {a, b}); }
inline Value operator/(Value a, Value b) { return Apply(Function::kDivide, {a, b}); }
inline Value operator+(double a, Value b) { return b.graph->Number(a) + b; }
inline Value operator-(double a, Value b) { return b.graph->Number(a) - b; }
inline Value operator*(double a, Value b) { return b.graph->Number(a) * b; }
inline Value operator/(double a, Value b) { return b.graph->Number(a) / b; }
inline Value Less(Value a, Value b) { return Apply(Function::kLess, {a, b}); }
inline Value LessEqual(Value a, Value b) { return Apply(Function::kLessEqual, {a, b}); }
inline Value Equal(Value a, Value b) { return Apply(Function::kEqual, {a, b}); }
inline Value Where(Value condition, Value a, Value b) {
  return Apply(Function::kWhere, {condition, a, b});
}

}  // namespace lamina::formula
