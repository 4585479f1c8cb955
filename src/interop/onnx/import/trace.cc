#include "interop/onnx/import/trace.h"

#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "interop/onnx/import/operators.h"

namespace lamina::importing {
namespace {

// The nodes that the outputs need, and who reads each tensor.
class LiveGraph {
 public:
  explicit LiveGraph(const onnx::GraphProto& graph) {
    for (const onnx::ValueInfoProto& output : graph.output())
      readers_[output.name()].push_back(nullptr);
    for (auto node = graph.node().rbegin(); node != graph.node().rend(); ++node) {
      if (std::ranges::none_of(node->output(), std::bind_front(&LiveGraph::IsRead, this))) continue;
      nodes_.push_back(&*node);
      FindFormula(*node);
      for (const std::string& input : node->input()) {
        std::vector<const onnx::NodeProto*>& readers = readers_[input];
        if (node->op_type() != "Shape") readers.push_back(&*node);
      }
    }
    std::ranges::reverse(nodes_);
  }

  const std::vector<const onnx::NodeProto*>& nodes() const { return nodes_; }
  bool IsRead(const std::string& tensor) const {
    return !tensor.empty() && readers_.contains(tensor);
  }
  // Of its elements. The graph's outputs count as null.
  const std::vector<const onnx::NodeProto*>& ReadersOf(const std::string& tensor) const {
    return readers_.at(tensor);
  }
  // Whether all that reads the node's output ends up in one later formula.
  bool IsInsideFormula(const onnx::NodeProto& node) const {
    return ends_.contains(&node) && ends_.at(&node) != &node;
  }

  void RefuseUnsupported() const {
    std::map<std::string, int64_t> counts;
    for (const onnx::NodeProto* node : nodes_) {
      for (const std::string& part :
           UnsupportedParts(*node, std::bind_front(&LiveGraph::IsRead, this)))
        ++counts[MendUtf8(part)];
    }
    std::string list;
    for (const auto& [part, count] : counts)
      list += fmt::format("\n  {} ({})", part, Plural(count, "node"));
    if (!list.empty()) Fail("Lamina does not support these operators and attributes:{}", list);
  }

 private:
  void FindFormula(const onnx::NodeProto& node) {
    const auto known = AllOperators().find(node.op_type());
    if (known == AllOperators().end() || !known->second.is_elementwise || !IsRead(node.output(0)))
      return;
    std::set<const onnx::NodeProto*> ends;
    for (const onnx::NodeProto* reader : ReadersOf(node.output(0)))
      ends.insert(ends_.contains(reader) ? ends_[reader] : &node);
    ends_[&node] = ends.size() == 1 ? *ends.begin() : &node;
  }

  std::vector<const onnx::NodeProto*> nodes_;
  std::map<std::string, std::vector<const onnx::NodeProto*>> readers_;
  std::map<const onnx::NodeProto*, const onnx::NodeProto*>
      ends_;  // The last node of each one's formula.
};

struct GraphInput {
  std::string name;
  Dims dims;  // The first is -1 if the batch is free.
  bool integer;
};

GraphInput ReadInput(const onnx::ValueInfoProto& info, const Shape* row) {
  const onnx::TypeProto::Tensor& tensor = info.type().tensor_type();
  if (!info.type().has_tensor_type()) Fail("it is no tensor");
  GraphInput input{info.name(), {}, IsIntegerType(tensor.elem_type())};
  for (const auto& dim : tensor.shape().dim())
    input.dims.push_back(dim.dim_value() > 0 ? dim.dim_value() : -1);
  if (!tensor.has_shape()) input.dims.assign(row != nullptr ? row->rank() + 1 : 2, -1);
  const Dims declared = input.dims;
  for (int axis = 1; axis < std::ssize(declared); ++axis) {
    if (row == nullptr && declared[axis] < 0)
      Fail("its axis {} has no fixed size; give the shape of a row, as in --shape 3,224,224", axis);
    if (row == nullptr) continue;
    if (row->rank() + 1 != std::ssize(declared) ||
        (declared[axis] > 0 && declared[axis] != (*row)[axis - 1]))
      Fail("--shape is {}, and the file gives it the shape {}, where -1 is free", row->ToString(),
           declared);
    input.dims[axis] = (*row)[axis - 1];
  }
  return input;
}

// "/layer1/layer1.0/conv1/Conv", as PyTorch names a node, becomes "layer1.0.conv1".
std::string ScopeOf(const std::string& name) {
  if (!name.starts_with('/')) return "";
  std::vector<std::string> modules;
  for (const std::filesystem::path& part :
       std::filesystem::path(name).parent_path().relative_path()) {
    if (!modules.empty() && part.native().starts_with(modules.back() + ".")) modules.pop_back();
    modules.push_back(part);
  }
  return fmt::format("{}", fmt::join(modules, "."));
}

class Tracer {
 public:
  // With a batch of 1, no value has a batch axis, and one row is all that the graph takes.
  Tracer(const OnnxFile& file, const LiveGraph& graph, int64_t batch)
      : file_(file), graph_(graph), net_(batch) {
    for (const onnx::TensorProto& tensor : file.graph().initializer())
      initializers_[tensor.name()] = &tensor;
    for (const onnx::NodeProto* node : graph.nodes()) {
      for (const std::string& input : node->input()) ++reads_left_[input];
    }
    for (const onnx::ValueInfoProto& output : file.graph().output()) ++reads_left_[output.name()];
  }

  TracedNet Run(const std::vector<GraphInput>& inputs) {
    for (const GraphInput& input : inputs) AddInput(input);
    for (const onnx::NodeProto* node : graph_.nodes()) {
      const std::string& name = node->has_name() ? node->name() : node->output(0);
      At(fmt::format("node \"{}\" ({})", MendUtf8(name), node->op_type()), [&] { AddNode(*node); });
    }
    net_.set_scope("");
    std::vector<int> layers;
    std::vector<Shape> rows;
    for (const onnx::ValueInfoProto& output : file_.graph().output()) {
      At(fmt::format("output \"{}\"", MendUtf8(output.name())), [&] {
        const Value y = Take(output.name());
        if (y->constant) Fail("it does not depend on the data");
        const bool is_one = y->rank() > 1 && y->shape[0] == 1;
        rows.push_back(y->batch ? RowOf(*y)
                                : RowOf(y->shape, is_one ? std::optional(0) : std::nullopt));
        const int layer = LayerOf(net_, y, rows.back());
        // An output needs a layer of its own.
        const bool is_taken =
            net_.layer(layer).sources.empty() || std::ranges::count(layers, layer) > 0;
        layers.push_back(is_taken ? net_.Add(kScale, {layer}, rows.back()) : layer);
      });
    }
    NetBuilder::Net net = net_.Finish(layers);
    return {std::move(net.conf), std::move(net.params), rows};
  }

 private:
  void AddInput(const GraphInput& input) {
    Dims dims = input.dims;
    if (!dims.empty() && (dims[0] < 0 || net_.batch() > 1)) dims[0] = 1;
    const Shape shape(dims);
    const Shape row =
        RowOf(shape, shape.rank() > 1 && shape[0] == 1 ? std::optional(0) : std::nullopt);
    const int layer = net_.Add(kArrayInput, {}, row,
                               fmt::format("store_conf {{ shape: {} {} }}", row.ToString(),
                                           input.integer ? "integers: true" : ""));
    net_.layer(layer).name = layer == 0 ? "data" : input.name;
    const Value x =
        OutputOf(layer, shape, net_.batch() > 1 ? std::optional(BatchAxis()) : std::nullopt);
    x->integer = input.integer;
    values_[input.name] = x;
  }

  // A tensor is forgotten after its last reader, so that weights are not kept twice.
  Value Take(const std::string& name) {
    if (!values_.contains(name)) {
      if (!initializers_.contains(name))
        Fail("nothing before it makes the tensor \"{}\"", MendUtf8(name));
      const onnx::TensorProto& tensor = *initializers_[name];
      const Constant constant = file_.Read(tensor);
      values_[name] = ValueOf(constant, IsIntegerType(tensor.data_type()));
      allowance_ += kCopiesOfWeights * constant.shape().size();
    }
    Value value = values_[name];
    if (--reads_left_[name] == 0) values_.erase(name);
    return value;
  }

  void AddNode(const onnx::NodeProto& proto) {
    net_.set_scope(ScopeOf(proto.name()));
    Node node{net_, file_, proto, {}, {}};
    for (const std::string& input : proto.input())
      node.inputs.push_back(input.empty() ? nullptr : Take(input));
    if (graph_.IsRead(proto.output(0))) {
      const auto& readers = graph_.ReadersOf(proto.output(0));
      if (readers.size() == 1 && readers[0] != nullptr) node.reader = readers[0]->op_type();
    }
    const Values outputs = AllOperators().find(proto.op_type())->second.import(node);
    for (size_t i = 0; const std::string& name : proto.output()) {
      if (++i, !graph_.IsRead(name)) continue;
      if (i > outputs.size()) Fail("it has more outputs than it makes");
      const Value& y = values_[name] = outputs[i - 1];
      y->shared = y->shared || outputs.size() > 1 || graph_.ReadersOf(name).size() > 1;
      if (y->function != nullptr && !graph_.IsInsideFormula(proto)) Store(net_, y);
      if (y->constant && proto.op_type() != "Constant") allowance_ -= y->shape.size();
    }
    if (allowance_ < 0)
      Fail("the graph computes far more constants than its file holds, and is too large");
  }

  static constexpr int64_t kCopiesOfWeights = 64;

  const OnnxFile& file_;
  const LiveGraph& graph_;
  NetBuilder net_;
  std::map<std::string, const onnx::TensorProto*> initializers_;
  std::map<std::string, Value> values_;
  std::map<std::string, int64_t> reads_left_;
  int64_t allowance_ = 1 << 28;  // The elements of constants that it may still compute.
};

std::vector<GraphInput> ReadInputs(const OnnxFile& file, const LiveGraph& graph,
                                   const std::vector<Shape>& rows) {
  std::set<std::string> stored;
  for (const onnx::TensorProto& tensor : file.graph().initializer()) stored.insert(tensor.name());
  std::vector<const onnx::ValueInfoProto*> fed;
  for (const onnx::ValueInfoProto& info : file.graph().input()) {
    if (!stored.contains(info.name()) && graph.IsRead(info.name())) fed.push_back(&info);
  }
  if (fed.empty()) Fail("its outputs depend on no input");
  if (rows.size() > 1 && rows.size() != fed.size())
    Fail("it has {}, and --shape is given {} times", Plural(std::ssize(fed), "input"), rows.size());
  std::vector<GraphInput> inputs;
  for (const onnx::ValueInfoProto* info : fed) {
    const Shape* row = rows.empty() ? nullptr : &rows[std::min(inputs.size(), rows.size() - 1)];
    inputs.push_back(At(fmt::format("input \"{}\"", MendUtf8(info->name())),
                        [&] { return ReadInput(*info, row); }));
  }
  return inputs;
}

}  // namespace

TracedNet Trace(const OnnxFile& file, const std::vector<Shape>& rows) {
  const LiveGraph graph(file.graph());
  graph.RefuseUnsupported();
  const std::vector<GraphInput> inputs = ReadInputs(file, graph, rows);
  std::set<int64_t> batches;
  for (const GraphInput& input : inputs) batches.insert(input.dims.empty() ? 0 : input.dims[0]);
  const int64_t batch = batches.size() == 1 ? *batches.begin() : 0;
  if (batch == 1) return Tracer(file, graph, 1).Run(inputs);
  std::string why = "its inputs have no batch axis in common";
  if (batch != 0) {
    // A free batch is traced with two rows, which shows whether the graph keeps them apart.
    try {
      return Tracer(file, graph, batch < 0 ? 2 : batch).Run(inputs);
    } catch (const Error& error) {
      why = error.what();
    }
  }
  TracedNet net = Tracer(file, graph, 1).Run(inputs);
  Warn("{}. So the net runs the graph on each row alone, {}", why,
       batch < 0 ? "as a batch of one" : "and a row is a whole input of the graph");
  return net;
}

}  // namespace lamina::importing
