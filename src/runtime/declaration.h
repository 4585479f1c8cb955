// The engine's side of SetupContext and Pass.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lamina/layer.h"
#include "runtime/batch_split.h"
#include "runtime/dispatch.h"
#include "runtime/layer_traits.h"

namespace lamina {

class Ranks;

// What a layer's Setup is told.
struct Setting {
  Phase phase = Phase::kTrain;
  Device* device = &Cpu();
  DType dtype = DType::kFloat32;
  bool allows_tf32 = false;
  bool allows_bf16 = false;
  uint64_t seed = 0;
  bool libraries = true;    // Whether a plain type may be computed by cuDNN or oneDNN.
  bool microkernel = true;  // As in ops::MathOptions.
  bool autotune = false;
  BatchSplit split{};
  Ranks* ranks = nullptr;  // Set if the batch is split among several ranks.
};

// Whether the two layouts differ for this shape.
inline bool LayoutMatters(const Shape& shape) {
  return shape.rank() > 2 && shape[1] > 1 && shape.Count(2, shape.rank()) > 1;
}

// A layer's Setting, and everything that its Setup declared.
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
    int sharers = 1;  // What it adds to the count by which the updater divides a shared gradient.
    bool normal = false;  // Its default is the standard normal distribution, in place of `init`.
    bool agreed = false;  // A state that all ranks change in the same way.
  };
  struct Buffer {
    BlobSpec spec;
    bool saved;
  };
  using ClassLabels = SetupContext::ClassLabels;

  Setting setting;
  std::string layer_name;
  std::vector<BlobSpec> sources;
  Layout offered_layout = Layout::kPlanar;  // The layout in which the first source is produced.
  bool streamed = false;                    // For an input layer; see Stream.
  bool offered_integers = false;  // The first source is made as int32, and shown as floating point.
  bool may_have_padding = true;
  std::vector<DType> made_as{};  // The type of each source before any conversion, if it is known.

  std::vector<Output> outputs{};
  std::vector<Param> params{};
  std::vector<Buffer> buffers{};
  std::vector<std::string> metrics{};
  std::vector<ClassLabels> class_labels{};
  Reads reads = Reads::kSourcesAndOutputs;
  Layout source_layout = Layout::kPlanar;
  Layout output_layout = Layout::kPlanar;
  std::map<int, int64_t> integer_limits{};  // By source; see ExpectIntegers.
  std::map<int, int32_t> padding_ids{};     // By source.
  std::map<int, SetupContext::ValueRange> ranges{};
  std::string note{};  // For `check`, beside the variant.
  std::set<SetupContext::Trait> traits{};
  std::optional<int> slice_axis{};
  std::set<int> passed_gradients{};     // Sources.
  std::set<int> ignored_in_gradient{};  // Sources.
  std::optional<int> constant_source{};
  double loss_fraction = 1;

  bool Has(SetupContext::Trait trait) const { return traits.contains(trait); }

  std::optional<int32_t> PaddingOf(int source) const {
    return padding_ids.contains(source) ? std::optional(padding_ids.at(source)) : std::nullopt;
  }

  DType ParamType(size_t index) const {
    return params[index].full_precision ? MasterType(setting.dtype) : setting.dtype;
  }

  bool reads_source(size_t source) const {
    return (reads == Reads::kSources || reads_both()) &&
           !ignored_in_gradient.contains(static_cast<int>(source));
  }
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
  std::function<void(const Blob&)> all_reduce;  // Set if there are several ranks.
  Blob metrics;                                 // [metrics, kMetricSlots, 2] of fp64.
  std::vector<bool> wants_source_grads, wants_param_grads;
};

inline BlobSpec MetricsSpec(int64_t metrics) {
  return {{metrics, kMetricSlots, 2}, DType::kFloat64};
}

// The value of a metric, from its slots on the CPU. A metric named "rmse" sums squared errors.
double MeanOf(const std::string& name, const Blob& slots);

}  // namespace lamina
