// The ONNX operators that Lamina imports.
#pragma once

#include <map>
#include <string>

#include "interop/onnx/import/expression.h"
#include "interop/onnx/import/onnx_file.h"

namespace lamina::importing {

// One node of the graph, with the values of its inputs.
struct Node {
  NetBuilder& net;
  const OnnxFile& file;
  const onnx::NodeProto& proto;
  Values inputs;       // One that is left out is null.
  std::string reader;  // The operator that reads its output, if only one does.

  bool Has(size_t i) const { return i < inputs.size() && inputs[i] != nullptr; }
  // These throw Error if the input is missing, or is no constant.
  const Value& Input(size_t i) const;
  const Constant& ConstantAt(size_t i) const;
  Shape ShapeAt(size_t i) const { return GraphShape(net, *Input(i)); }

  const onnx::AttributeProto* Attribute(std::string_view name) const;  // Null if there is none.
  int64_t Int(std::string_view name, int64_t usual) const;
  double Real(std::string_view name, double usual) const;
  std::string Text(std::string_view name, const std::string& usual) const;
  Dims Ints(std::string_view name, const Dims& usual = {}) const;
  // An attribute that later opsets take as input i.
  Dims IntsOrInput(std::string_view name, size_t i, const Dims& usual = {}) const;
  // The attribute "axis", of input 0.
  int Axis(int64_t usual) const { return ResolveAxis(Int("axis", usual), Input(0)->rank()); }
};

struct Operator {
  std::function<Values(const Node&)> import;
  // Those that it knows. "mode=a|b" allows only those values, in each element of a list.
  std::vector<std::string_view> attributes{};
  bool is_elementwise = false;  // It may be a part of a formula.
  size_t outputs = 1;           // No node may read a later one.
};
using Operators = std::map<std::string, Operator, std::less<>>;

const Operators& AllOperators();
// What keeps the node from being imported, whatever its inputs are, such as "Resize with antialias
// = 1". `is_read` tells whether anything reads a tensor.
std::vector<std::string> UnsupportedParts(const onnx::NodeProto& node,
                                          const std::function<bool(const std::string&)>& is_read);

// The parts of AllOperators.
void AddElementwiseOperators(Operators& all);
void AddShapeOperators(Operators& all);
void AddProductOperators(Operators& all);
void AddWindowOperators(Operators& all);
void AddResizeOperators(Operators& all);
void AddNormOperators(Operators& all);
void AddRecurrentOperators(Operators& all);

// A step on the way from scores to attention. `make` does the same with layers.
Value WithScores(const Term& before, const AttentionScores& scores, std::function<Value()> make);

}  // namespace lamina::importing
