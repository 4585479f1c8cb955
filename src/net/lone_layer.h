#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "lamina/job.pb.h"
#include "net/variant.h"
#include "runtime/declaration.h"

namespace lamina {

// One layer outside any net, with memory of its own for every blob: for checking it.
class LoneLayer {
 public:
  // Floating-point sources take the setting's type. A layer with no GPU variant runs on the CPU.
  LoneLayer(const LayerProto& conf, std::vector<BlobSpec> sources, const Setting& setting);

  const Layer& layer() const { return *variant_.layer; }
  const std::string& class_name() const { return variant_.class_name; }
  const Declaration& declared() const { return declared_; }
  // All are there, but for the gradients of integers, states, views and of a loss's outputs.
  const Bindings& blobs() const { return blobs_; }

  // The default is the whole batch.
  void SetRealRows(int64_t rows) const;
  void SkipSourceGradient(int source) { blobs_.wants_source_grads.at(source) = false; }
  // Each first fills what the layer must write with `poison`.
  void Forward(float poison = NAN) const;
  void Backward(float poison = NAN) const;
  // Only the layer's own work, for timing it.
  void Enqueue(bool gradient) const;
  // Of the last Forward. Nothing if the layer has no such metric.
  std::optional<double> Mean(const std::string& metric) const;

 private:
  Variant variant_;
  Declaration declared_;
  Bindings blobs_;
  Blob step_;
};

// A layer as a job file has it. It needs no name.
LayerProto ParseLayer(const std::string& text);

}  // namespace lamina
