// How a layer describes itself for the persistent kernel, as Exportable does for ONNX.
#pragma once

#include <optional>
#include <vector>

#include "lamina/blob.h"
#include "persistent/builder.h"

namespace lamina {

class Lowerable {
 public:
  using Builder = persistent::Builder;

  struct Operands {
    std::vector<persistent::Value> sources{};  // Each row flattened. An input layer has none.
    std::vector<persistent::Param> params{};
    std::vector<BlobSpec> source_specs{};
    int first_metric = 0;
    int first_array =
        0;  // For an input layer: the number of its features. Its labels have the next.
  };
  // The outputs, or nothing if the kernel cannot do this layer's work with its settings. A loss
  // gives no outputs.
  using Lowered = std::optional<std::vector<persistent::Value>>;

  // After Setup.
  virtual Lowered Lower(Builder& net, const Operands& layer) const = 0;

 protected:
  ~Lowerable() = default;

  static Lowered One(persistent::Value output) { return std::vector{output}; }
};

}  // namespace lamina
