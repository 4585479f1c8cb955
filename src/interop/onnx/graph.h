// Builds an ONNX graph, a node at a time.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "lamina/blob.h"

namespace lamina::exporting {

using Value = std::string;  // A tensor's name.
using Ints = std::vector<int64_t>;
using Attributes =
    std::map<std::string, std::variant<int64_t, double, std::string, Ints, std::vector<float>,
                                       std::vector<std::string>>>;

class Graph {
 public:
  using Type = onnx::TensorProto::DataType;
  static constexpr Type kFloat = onnx::TensorProto::FLOAT;
  static constexpr Type kDouble = onnx::TensorProto::DOUBLE;
  static constexpr Type kInt64 = onnx::TensorProto::INT64;
  static constexpr Type kString = onnx::TensorProto::STRING;

  explicit Graph(const std::string& name);

  // Both have a free batch axis, and then that of a row.
  Value Input(const std::string& name, Type type, const Shape& row);
  void Output(const Value& value, const std::string& name, const Shape& row);
  void Describe(const std::string& key, const std::string& text);

  // What the next values are named after.
  void set_scope(std::string scope) { scope_ = std::move(scope); }
  Value Op(const std::string& type, const std::vector<Value>& inputs,
           const Attributes& attributes = {});
  Value Constant(const Blob& blob);  // fp32, fp64 or int64.
  Value Floats(const Blob& blob) { return Constant(blob.As(DType::kFloat32)); }
  Value Float(double number) {
    return Constant(Blob::From<float>({}, {static_cast<float>(number)}));
  }
  Value Double(double number) { return Constant(Blob::From<double>({}, {number})); }
  Value List(const Ints& numbers) { return Constant(Blob::From({std::ssize(numbers)}, numbers)); }

  Value Cast(const Value& value, Type type) { return Op("Cast", {value}, {{"to", int64_t{type}}}); }
  Value Reshape(const Value& value, const Shape& row);
  Value Slice(const Value& value, int64_t axis, int64_t begin, int64_t end);

  // Throws Error if it is too large for the format.
  std::string Serialize() const;

 private:
  Value Unique(const std::string& wanted);

  onnx::ModelProto model_;
  std::string scope_;
  std::map<std::string, int> uses_;
};

}  // namespace lamina::exporting
