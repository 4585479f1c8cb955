#include "interop/onnx/graph.h"

#include "base/fail.h"
#include "base/text.h"
#include "lamina/version.h"

namespace lamina::exporting {
namespace {

constexpr int kOpset = 17;
constexpr int kIrVersion = 8;
constexpr const char* kMlDomain = "ai.onnx.ml";

using OnnxDataType = onnx::TensorProto::DataType;

OnnxDataType OnnxType(DType dtype) {
  if (dtype == DType::kInt64) return onnx::TensorProto::INT64;
  if (dtype == DType::kFloat64) return onnx::TensorProto::DOUBLE;
  if (dtype != DType::kFloat32)
    Fail("a graph takes fp32, fp64 or int64, and was given {}", NameOf(dtype));
  return onnx::TensorProto::FLOAT;
}

void Declare(onnx::ValueInfoProto& info, const std::string& name, OnnxDataType type,
             const Shape& row) {
  info.set_name(name);
  onnx::TypeProto::Tensor& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type);
  tensor.mutable_shape()->add_dim()->set_dim_param("batch");
  for (const int64_t extent : row.dims()) tensor.mutable_shape()->add_dim()->set_dim_value(extent);
}

struct AttributeSetter {
  using Proto = onnx::AttributeProto;
  Proto& attribute;

  void operator()(int64_t number) const {
    attribute.set_type(Proto::INT);
    attribute.set_i(number);
  }
  void operator()(double number) const {
    attribute.set_type(Proto::FLOAT);
    attribute.set_f(static_cast<float>(number));
  }
  void operator()(const std::string& text) const {
    attribute.set_type(Proto::STRING);
    attribute.set_s(text);
  }
  void operator()(const Ints& numbers) const {
    attribute.set_type(Proto::INTS);
    attribute.mutable_ints()->Add(numbers.begin(), numbers.end());
  }
  void operator()(const std::vector<float>& numbers) const {
    attribute.set_type(Proto::FLOATS);
    attribute.mutable_floats()->Add(numbers.begin(), numbers.end());
  }
  void operator()(const std::vector<std::string>& texts) const {
    attribute.set_type(Proto::STRINGS);
    attribute.mutable_strings()->Add(texts.begin(), texts.end());
  }
};

}  // namespace

Graph::Graph(const std::string& name) {
  model_.set_ir_version(kIrVersion);
  model_.set_producer_name("lamina");
  model_.set_producer_version(LAMINA_VERSION);
  model_.add_opset_import()->set_version(kOpset);
  model_.mutable_graph()->set_name(name.empty() ? "lamina" : name);
}

Value Graph::Unique(const std::string& wanted) {
  Value name = wanted;
  while (!uses_.emplace(name, 0).second) name = fmt::format("{}_{}", wanted, ++uses_[wanted]);
  return name;
}

Value Graph::Input(const std::string& name, const Shape& row, OnnxDataType type) {
  Value value = Unique(name);
  Declare(*model_.mutable_graph()->add_input(), value, type, row);
  return value;
}

void Graph::Output(const Value& value, const std::string& name, const Shape& row) {
  Op("Identity", {value});
  const Value output = Unique(name);
  model_.mutable_graph()->mutable_node()->rbegin()->set_output(0, output);
  Declare(*model_.mutable_graph()->add_output(), output, onnx::TensorProto::FLOAT, row);
}

void Graph::Describe(const std::string& key, const std::string& text) {
  onnx::StringStringEntryProto& entry = *model_.add_metadata_props();
  entry.set_key(key);
  entry.set_value(text);
}

Value Graph::AddNode(const std::string& type, const std::vector<Value>& inputs,
                     const Attributes& attributes) {
  onnx::NodeProto& node = *model_.mutable_graph()->add_node();
  node.set_op_type(type);
  node.set_name(Unique(scope_ + "/" + type));
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.add_output(node.name());
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    std::visit(AttributeSetter{attribute}, value);
  }
  if (type != "LabelEncoder") return node.name();
  node.set_domain(kMlDomain);
  if (model_.opset_import_size() == 1) {
    onnx::OperatorSetIdProto& set = *model_.add_opset_import();
    set.set_domain(kMlDomain);
    set.set_version(3);
  }
  return node.name();
}

Value Graph::Constant(const Blob& blob) {
  onnx::TensorProto& tensor = *model_.mutable_graph()->add_initializer();
  tensor.set_name(Unique(scope_ + "/constant"));
  tensor.set_data_type(OnnxType(blob.dtype()));
  tensor.mutable_dims()->Add(blob.shape().dims().begin(), blob.shape().dims().end());
  tensor.set_raw_data(blob.raw(), blob.bytes());
  return tensor.name();
}

Value Graph::Cast(const Value& value, DType dtype) {
  return Op("Cast", {value}, {{"to", int64_t{OnnxType(dtype)}}});
}

onnx::ModelProto Graph::AddedSince(Size before) const {
  const onnx::GraphProto& whole = model_.graph();
  onnx::ModelProto part;
  part.set_ir_version(model_.ir_version());
  *part.mutable_opset_import() = model_.opset_import();
  onnx::GraphProto& graph = *part.mutable_graph();
  graph.mutable_node()->Add(whole.node().begin() + before.nodes, whole.node().end());
  graph.mutable_initializer()->Add(whole.initializer().begin() + before.constants,
                                   whole.initializer().end());
  return part;
}

std::string Graph::Serialize() const {
  if (model_.ByteSizeLong() > INT32_MAX) {
    Fail("the model is {}, and one ONNX file holds at most 2 GB",
         FormatBytes(static_cast<int64_t>(model_.ByteSizeLong())));
  }
  return model_.SerializeAsString();
}

}  // namespace lamina::exporting
