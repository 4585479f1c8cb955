// Builds an ONNX graph, a node at a time.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>
#include <vector>

#include "lamina/export.h"

namespace lamina::exporting {

using Value = GraphBuilder::Value;
using Ints = GraphBuilder::Ints;

class Graph final : public GraphBuilder {
 public:
  explicit Graph(const std::string& name);

  // Both have a free batch axis, and then that of a row.
  Value Input(const std::string& name, const Shape& row,
              onnx::TensorProto::DataType type = onnx::TensorProto::FLOAT);
  void Output(const Value& value, const std::string& name, const Shape& row);
  void Describe(const std::string& key, const std::string& text);

  // What the next values are named after.
  void set_scope(std::string scope) { scope_ = std::move(scope); }
  Value Constant(const Blob& blob) override;
  Value Cast(const Value& value, DType dtype) override;
  Value Floats(const Blob& blob) { return Constant(blob.As(DType::kFloat32)); }
  Value Double(double number) { return Constant(Blob::From<double>({}, {number})); }

  // How much the graph holds, and a model of only what has been added since it held that much.
  struct Size {
    int nodes, constants;
  };
  Size size() const { return {model_.graph().node_size(), model_.graph().initializer_size()}; }
  onnx::ModelProto AddedSince(Size before) const;

  // Throws Error if it is too large for the format.
  std::string Serialize() const;

 private:
  Value AddNode(const std::string& type, const std::vector<Value>& inputs,
                const Attributes& attributes) override;
  Value Unique(const std::string& wanted);

  onnx::ModelProto model_;
  std::string scope_;
  std::map<std::string, int> uses_;
};

}  // namespace lamina::exporting
