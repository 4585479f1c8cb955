// The engine's side of SetupContext and Pass.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/layer.h"
#include "runtime/batch_split.h"
#include "runtime/dispatch.h"

namespace lamina {

class Ranks;

// What a layer's Setup is told.
struct Setting {
  Phase phase = Phase::kTrain;
  Device* device = &Cpu();
  DType dtype = DType::kFloat32;
  bool allows_tf32 = false;
  uint64_t seed = 0;
  bool libraries = true;    // Whether a plain type may be computed by cuDNN or oneDNN.
  bool microkernel = true;  // As in GemmOptions.
  BatchSplit split{};
  Ranks* ranks = nullptr;  // Set if the division has several.
};

// How a blob of rank 3 or more is stored. Its shape is logical either way: [N, C, H, W] lies in
// memory as [N, H, W, C] if its channels are last.
enum class Layout { kPlanar, kChannelsLast };

// Whether the two layouts differ for this shape.
inline bool LayoutMatters(const Shape& shape) {
  return shape.rank() > 2 && shape[1] > 1 && shape.Count(2, shape.rank()) > 1;
}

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
    bool state = false;
    bool full_precision = false;  // It stays fp32 in a 16-bit job.
    int sharers = 1;              // What it adds to the number that the updater divides by.
    bool normal = false;  // Its default is the standard normal distribution, in place of `init`.
    bool agreed = false;  // A state that all ranks change alike.
  };
  struct Buffer {
    BlobSpec spec;
    bool saved;
  };
  struct ClassLabels {
    int source;
    int64_t classes;
    std::optional<int32_t> ignored{};
    int axis = 0;                   // Of the scores' classes, if a row has several labels.
    std::vector<double> weights{};  // Of the classes, in the mean. Empty if all are 1.
  };

  Setting setting;
  std::string layer_name;
  std::vector<BlobSpec> sources;
  Layout offered_layout = Layout::kPlanar;  // That in which the first source is made.
  bool streamed = false;                    // For an input layer; see Stream.

  std::vector<Output> outputs{};
  std::vector<Param> params{};
  std::vector<Buffer> buffers{};
  std::vector<std::string> metrics{};
  std::vector<ClassLabels> class_labels{};
  Reads reads = Reads::kSourcesAndOutputs;
  Layout source_layout = Layout::kPlanar;
  Layout output_layout = Layout::kPlanar;
  int64_t ids = 0;              // If it is not 0, the first source holds whole numbers below it.
  std::string note{};           // For `check`, beside the variant.
  bool changes_batch = false;   // It cuts or joins along axis 0.
  bool remembers_rows = false;  // It keeps something of each row for the next step.
  std::optional<int> constant_source{};  // One to which it gives no gradient, by design.
  // ComputeGradient may be called once for the sources and once for the params, at the same time.
  bool parts_gradient = false;
  double optimised_share = 1;  // Of the loss that it reports.

  DType ParamType(size_t index) const {
    return params[index].full_precision ? MasterType(setting.dtype) : setting.dtype;
  }

  bool reads_sources() const { return reads == Reads::kSources || reads_both(); }
  bool reads_outputs() const { return reads == Reads::kOutputs || reads_both(); }
  bool reads_both() const { return reads == Reads::kSourcesAndOutputs; }
};

// For the built-in layers, which declare more than a plugin's can.
Declaration& DeclarationOf(const SetupContext& net);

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
