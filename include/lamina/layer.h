// What a layer's author needs. A layer declares its blobs in Setup and computes on the views that a
// Pass hands it. The planner owns all memory, and adds up gradients where the net fans out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/blob.h"
#include "lamina/random.h"
#include "lamina/registry.h"
#include "lamina/step.h"

namespace lamina {

class LayerProto;  // In lamina/job.pb.h.
struct Bindings;
struct Declaration;

enum class Phase { kTrain, kVal, kTest };

// How a param starts when the job gives it no `init`: uniform in [low, high].
struct DefaultInit {
  double low = 1;
  double high = 1;

  static DefaultInit Constant(double value) { return {value, value}; }
  static DefaultInit Uniform(double bound) { return {-bound, bound}; }
};

// Which of the forward pass's blobs ComputeGradient reads. The memory of the rest is reused.
enum class Reads { kNothing, kSources, kOutputs, kSourcesAndOutputs };

// What Setup may ask, and what it may declare. Each Add returns the index to give to the Pass.
class SetupContext {
 public:
  // How a blob of three axes or more is stored. Its shape is the same either way: [N, C, H, W] lies
  // in memory as [N, H, W, C] if its channels are last.
  enum class Layout { kPlanar, kChannelsLast };

  // What the planner must know of a layer, beyond its blobs.
  enum class Trait {
    kChangesBatch,   // It cuts or joins along axis 0.
    kKeepsRowState,  // It keeps something of each row for the next step.
    kWritesRows,     // It writes its rows to a file or to standard output.
    kMakesIndices,   // Its outputs are whole numbers, which a 16-bit type would round.
    // ComputeGradient may be called once for the sources and once for the params, at the same time.
    kSeparableGradient,
    kDetaches,  // It holds a part of the gradient back by design, so finite differences differ.
  };

  enum class ParamTrait {
    kFullPrecision,   // It stays fp32 in a 16-bit job.
    kNormalInit,      // It starts as standard normal numbers, unless the job gives it an `init`.
    kHalvedGradient,  // The updater halves its gradient, as it would if two layers shared it.
    kSameOnAllRanks,  // It is a state that all ranks change alike, so none needs another's.
  };

  // Class labels in general: one for each row, time step or pixel.
  struct ClassLabels {
    int source;
    int64_t classes;
    std::optional<int32_t> ignored{};  // A label that counts in nothing.
    int axis = 0;                      // Of the scores' classes, if a row has several labels.
    std::vector<double> weights{};     // Of the classes, in the mean. Empty if all are 1.
  };

  // The numbers that make sense in a source of targets or weights.
  struct ValueRange {
    double least;
    double most;
    bool sums_to_one = false;  // In each row.
  };

  explicit SetupContext(Declaration& declaration) : declaration_(&declaration) {}

  Phase phase() const;
  Device& device() const;
  DType dtype() const;       // Of the floating-point blobs that this layer sees and makes.
  bool allows_tf32() const;  // Whether fp32 GEMMs may round their operands to TF32.
  Random random() const;     // This layer's own stream. Fork it by the step.
  int num_sources() const;
  const BlobSpec& source(int index) const;
  const std::string& layer_name() const;
  bool allows_microkernel() const;  // See ops::MathOptions.
  bool allows_bf16() const;  // Whether a CPU's fp32 products may round their operands to bf16.
  // Whether the layer may choose its kernels by timing them, which can change a result's last bits.
  bool allows_autotuning() const;

  // A batch is split into micro-batches that run in turn, and each of those among the ranks.
  int ranks() const;
  int micro_batches() const;
  int64_t ShardRows(int64_t batch_size) const;  // The rows of one such part.
  // Whether StepInfo::rows counts this layer's real rows. After a layer that cuts or joins the
  // batch it does not, and all rows are real.
  bool has_padding() const;
  bool streams() const;  // For an input layer: its sources hold only the next batches.

  // By default a layer gets and gives planar blobs. The planner converts where two layers differ.
  void UseLayouts(Layout sources, Layout outputs);
  // Uses the layout in which the first source is made, and returns it.
  Layout KeepLayout();

  // Throws Error unless there are `count` sources.
  void ExpectSources(int count) const;
  // Throws Error unless that source holds one class label for each row. The engine then checks
  // that every label in the data lies in [0, classes).
  void ExpectClassLabels(int source, int64_t classes);
  // The same check of the data, for labels of any shape. The caller has checked the source itself.
  void DeclareClassLabels(ClassLabels labels);
  // If that source is an input's labels or a named array, the engine warns of a row out of range.
  void DeclareRange(int source, ValueRange range);
  // That source holds ids or lengths: whole numbers in [0, limit), which the engine checks in the
  // training data. The layer gets them as int32, no layer before it rounds them to 16 bits, and
  // they have no gradient. In data to predict on, a number that is not whole comes as -1.
  // Features that a layer has not asked for in this way always come as floating-point numbers.
  void ExpectIntegers(int source, int64_t limit = INT32_MAX);
  // After ExpectIntegers: that source may also hold this id, which marks padding.
  void AllowPadding(int source, int32_t id);
  // That source then comes as int32 or fp32 if it is made so, in place of being rounded to dtype().
  void KeepSourcePrecision(int source);

  int AddOutput(const Shape& shape);
  int AddOutput(const BlobSpec& spec);
  // An output that is a source's memory under another shape. There is nothing to compute for it.
  int AddView(int source, const Shape& shape);
  int AddParam(const std::string& name, const Shape& shape, DefaultInit init = {});
  // A param that has no gradient, and that ComputeFeature may change in training: a running mean,
  // say. It is saved with the others, and is never of a 16-bit type.
  int AddState(const std::string& name, const Shape& shape, double initial);
  // Buffers. Scratch lasts for one call; a saved one from ComputeFeature to ComputeGradient.
  int AddScratch(const BlobSpec& spec);
  int AddSaved(const BlobSpec& spec);
  // A mean to report. Those named "loss" add up to what training minimises. Of several with
  // another name, the mean of those that have counted anything is reported.
  int AddMetric(const std::string& name);
  void GradientReads(Reads reads);         // The default is kSourcesAndOutputs.
  void GradientIgnoresSource(int source);  // One that it does not read, though it reads others.

  void Declare(Trait trait);
  void Declare(int param, ParamTrait trait);
  // The outputs are consecutive parts of the one source, along this axis. Ids and labels in them
  // are then checked in the data, and a source of integers comes as int32.
  void DeclareSlices(int axis);
  // That source's gradient equals the first output's. The planner may then use the one for the
  // other, and wants_source_grad is false where it does.
  void DeclarePassedGradient(int source);
  // For the gradient checker: this source gets no gradient by design; and the gradient is that of
  // this fraction of the loss that the layer reports.
  void DeclareConstantSource(int source);
  void DeclareLossFraction(double fraction);
  // `lamina check` shows it beside the layer's class.
  void AddNote(const std::string& note);

 private:
  Declaration* declaration_;
};

// The blobs of one call, on the layer's device.
class Pass {
 public:
  Pass(const Bindings& bindings, const StepInfo* step) : bindings_(&bindings), step_(step) {}

  int num_sources() const;
  const Blob& source(int index) const;
  const Blob& output(int index) const;
  const Blob& param(int index) const;
  const Blob& buffer(int index) const;
  Metric* metric(int index) const;
  const StepInfo* step() const { return step_; }
  Device& device() const;
  // Adds an fp32 or fp64 blob up over the ranks of a train net, in place. All must call it.
  void AllReduce(const Blob& blob) const;

  // In ComputeGradient. Overwrite the gradients; never add to them.
  const Blob& output_grad(int index) const;
  const Blob& source_grad(int index) const;
  const Blob& param_grad(int index) const;
  // False where nothing will read that gradient. Writing it anyway is harmless.
  bool wants_source_grad(int index) const;
  bool wants_param_grad(int index) const;

 private:
  friend class PartOfPass;

  const Bindings* bindings_;
  const StepInfo* step_;
};

class Layer : public Component {
 public:
  static constexpr std::string_view kFamily = "layer type";

  // Checks the settings and the sources' shapes, throwing Error, and declares the layer's blobs.
  virtual void Setup(const LayerProto& conf, SetupContext& net) = 0;
  // The two compute methods only enqueue work: on a GPU they are captured, and then replayed.
  virtual void ComputeFeature(Phase phase, const Pass& pass) = 0;
  virtual void ComputeGradient(const Pass& pass) = 0;

  // Whether the layer can compute in this floating-point type. In a 16-bit job, one that cannot
  // gets fp32 blobs; one that can gets 16-bit ones, params too, but writes their gradients in fp32.
  virtual bool Supports(DType dtype) const { return dtype == DType::kFloat32; }
};

// Makes a batch. Its sources are the whole data set: the features, then the labels if there are
// any.
class InputLayer : public Layer {
 public:
  void ComputeGradient(const Pass&) final {}
};

// Transforms features.
class NeuronLayer : public Layer {};

// Joins, splits or reshapes features.
class ConnectionLayer : public Layer {};

// Compares source 0 with the labels or targets in source 1. It adds to a metric named "loss", and
// its gradient is that of the batch's mean loss. No gradient comes back through its outputs.
class LossLayer : public Layer {
 public:
  // What source 0 holds, which tells `predict` what to make of it.
  enum class Scores { kValues, kLogits, kLogProbabilities, kSigmoidLogits };
  virtual Scores scores() const { return Scores::kValues; }
};

// Reports on features, and takes no part in learning.
class OutputLayer : public Layer {
 public:
  void ComputeGradient(const Pass&) final {}
};

}  // namespace lamina
