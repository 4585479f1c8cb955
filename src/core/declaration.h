// The engine's side of SetupContext and Pass.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/layer.h"

namespace lamina {

// What a layer's Setup is told.
struct Setting {
  Phase phase = Phase::kTrain;
  Device* device = &Cpu();
  DType dtype = DType::kFloat32;
  bool allows_tf32 = false;
  uint64_t seed = 0;
};

// That, and all that it declared.
struct Declaration {
  struct Output {
    BlobSpec spec;
    std::optional<int> view_of{};
  };
  struct Param {
    std::string name;
    Shape shape;
    DefaultInit init;
  };
  struct Buffer {
    BlobSpec spec;
    bool saved;
  };
  struct ClassLabels {
    int source;
    int64_t classes;
  };

  Setting setting;
  std::string layer_name;
  std::vector<BlobSpec> sources;

  std::vector<Output> outputs{};
  std::vector<Param> params{};
  std::vector<Buffer> buffers{};
  std::vector<std::string> metrics{};
  std::vector<ClassLabels> class_labels{};
  Reads reads = Reads::kSourcesAndOutputs;

  bool reads_sources() const { return reads == Reads::kSources || reads_both(); }
  bool reads_outputs() const { return reads == Reads::kOutputs || reads_both(); }
  bool reads_both() const { return reads == Reads::kSourcesAndOutputs; }
};

// The operands of one call of a layer, by role: tensor numbers in a plan, blobs when it runs.
template <class Operand>
struct Operands {
  std::vector<Operand> sources{}, outputs{}, params{}, buffers{};
  std::vector<Operand> output_grads{}, source_grads{}, param_grads{};
};

// Calls `visit` on each role's lists, in step, of any number of Operands.
template <class Visit, class... Each>
void ForEachRole(const Visit& visit, Each&... each) {
  visit(each.sources...);
  visit(each.outputs...);
  visit(each.params...);
  visit(each.buffers...);
  visit(each.output_grads...);
  visit(each.source_grads...);
  visit(each.param_grads...);
}

// An operand that the call may not touch is empty.
struct Bindings : Operands<std::optional<Blob>> {
  Device* device = nullptr;
  Blob metrics;  // [metrics, kMetricSlots, 2] of fp64.
  std::vector<bool> wants_source_grads, wants_param_grads;
};

inline BlobSpec MetricsSpec(int64_t metrics) {
  return {{metrics, kMetricSlots, 2}, DType::kFloat64};
}

// What one metric's slots, on the CPU, stand for. A metric named "rmse" sums squared errors.
double MeanOf(const std::string& name, const Blob& slots);

}  // namespace lamina
