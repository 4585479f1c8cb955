// How a layer writes itself into an ONNX graph. Nothing here needs ONNX's headers.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "lamina/blob.h"

namespace lamina {

class LayerProto;  // In lamina/job.pb.h.

// Adds nodes to a graph of opset 17. Its tensors are planar and fp32, and their batch axis is free.
class GraphBuilder {
 public:
  using Value = std::string;  // A tensor's name. An empty one leaves an optional input out.
  using Ints = std::vector<int64_t>;
  using Attributes =
      std::map<std::string, std::variant<int64_t, double, std::string, Ints, std::vector<float>,
                                         std::vector<std::string>>>;

  // Adds a node of one output, such as Op("LeakyRelu", {x}, {{"alpha", 0.1}}).
  Value Op(const std::string& type, const std::vector<Value>& inputs,
           const Attributes& attributes = {}) {
    return AddNode(type, inputs, attributes);
  }
  // The blob is on the CPU. This and Cast take fp32, fp64 or int64.
  virtual Value Constant(const Blob& blob) = 0;
  virtual Value Cast(const Value& value, DType dtype) = 0;

  Value Float(double number) {
    return Constant(Blob::From<float>({}, {static_cast<float>(number)}));
  }
  Value List(const Ints& numbers) { return Constant(Blob::From({std::ssize(numbers)}, numbers)); }
  // Keeps the batch axis, and gives each row this shape.
  Value Reshape(const Value& value, const Shape& row) {
    Ints dims = row.dims();
    dims.insert(dims.begin(), 0);
    return Op("Reshape", {value, List(dims)});
  }
  Value Slice(const Value& value, int64_t axis, int64_t begin, int64_t end) {
    return Op("Slice", {value, List({begin}), List({end}), List({axis})});
  }

 protected:
  ~GraphBuilder() = default;
  virtual Value AddNode(const std::string& type, const std::vector<Value>& inputs,
                        const Attributes& attributes) = 0;
};

// A layer that also derives from this can be exported. One whose outputs are all views need not.
class Exportable {
 public:
  using Value = GraphBuilder::Value;
  using Values = std::vector<Value>;
  using Ints = GraphBuilder::Ints;

  struct Context {
    const LayerProto& conf;
    Values sources{};            // int64 where the layer gets integers, else fp32.
    std::vector<Blob> params{};  // In fp32, on the CPU.
    // As in Setup. Their batch size is not the graph's.
    std::vector<Shape> source_shapes{}, output_shapes{};

    const Shape& in() const { return source_shapes.at(0); }
    const Shape& out() const { return output_shapes.at(0); }
    // The inputs of a node that takes `x`, and then each param.
    Values WithParams(GraphBuilder& graph, const Value& x) const {
      Values inputs{x};
      for (const Blob& param : params) inputs.push_back(graph.Constant(param));
      return inputs;
    }
  };

  // It is called after Setup, in the test phase, and returns a value for each output.
  virtual Values Export(GraphBuilder& graph, const Context& layer) const = 0;

 protected:
  ~Exportable() = default;
};

}  // namespace lamina
