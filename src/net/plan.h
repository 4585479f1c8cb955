// What the planning passes work on. Each pass has a file, and they run in the order of this one.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/batches.h"
#include "job/net_spec.h"
#include "lamina/data_reader.h"
#include "net/params.h"
#include "ops/update.h"
#include "persistent/program.h"
#include "runtime/declaration.h"

namespace lamina {

// The optimising passes. Fusions go by the names under which they are registered.
inline constexpr const char* kFusePass = "fuse";  // Every fusion, and the next four.
inline constexpr const char* kPersistentPass = "persistent";
inline constexpr const char* kFuseFormulaPass = "fuse_formula";
inline constexpr const char* kFuseUpdatePass = "fuse_update";
inline constexpr const char* kFuseSumPass = "fuse_sum";
inline constexpr const char* kBranchPass = "branch";
inline constexpr const char* kReuseMemoryPass = "reuse_memory";
inline constexpr const char* kCapturePass = "capture";
inline constexpr const char* kLibrariesPass = "libraries";  // See Setting.
inline constexpr const char* kMicrokernelPass = "tiles";

struct PlanOptions {
  Setting setting;
  std::set<std::string> disabled{};
  // This is the train net: it owns the params, and its gradients go to the updater.
  bool learns = false;
  std::optional<BuiltInUpdate> update{};  // Set if a fused kernel may do it.
  // The outputs that the caller reads when the net has run.
  std::vector<Link> results{};
  std::set<int> streamed{};   // The inputs whose data comes a batch at a time.
  bool once_through = false;  // The net scores each row once, so its batches do not wrap.
  int members = 1;            // The nets, with this one, that will run side by side on the device.
  // The steps of the length buckets of the net's one input, in rising order. The net is planned for
  // the last, and has a copy of itself for each of the others.
  std::vector<int64_t> buckets{};
  bool is_copy = false;  // It is one of those copies, and so owns no param.

  bool Enabled(const std::string& pass) const { return !disabled.contains(pass); }
};

// All that `disable_pass` may name, with the rules of the plugins that are loaded.
std::vector<std::string> PassNames();
// The options that a job asks for on `device`. Throws Error if it names an unknown pass.
PlanOptions OptionsFor(const Job& job, Device& device);

inline constexpr int kNoTensor = -1;

struct Tensor {
  enum class Home { kArena, kData, kParam, kParamGrad };

  BlobSpec spec;
  Home home = Home::kArena;
  int root = kNoTensor;  // The tensor whose memory this is: itself, unless it is a view.
  const Param* param = nullptr;
  Layout layout = Layout::kPlanar;
  // For kData, for what an input layer puts out, and for slices of that: which input, which of its
  // arrays, and which numbers of a row if not all.
  int input = -1;
  bool labels = false;
  std::vector<int64_t> cells{};
  int64_t offset = 0;  // In the arena.

  // Features that travel as int32. A layer sees them as floating point, unless it asks for
  // integers.
  bool is_integer_features() const { return spec.dtype == DType::kInt32 && input >= 0 && !labels; }
};

struct Node {
  enum class State { kLive, kUnused, kAbsorbed };

  const LayerSpec* spec = nullptr;
  std::string name;     // With those of the layers that it absorbed: "fc1+relu1".
  std::string variant;  // Its class.
  std::string fusion;   // The rule that made it, if one did.
  State state = State::kLive;
  bool on_host = false;  // It has no variant for the net's GPU.
  std::unique_ptr<Layer> layer;
  Declaration declared;
  std::vector<int> sources, outputs;  // Tensors.
  std::vector<Param*> params;
  int first_metric = 0;

  bool live() const { return state == State::kLive; }
  bool computes() const;  // False if it only declares views.
  bool starts_gradient() const;
  bool writes_rows() const { return declared.Has(Trait::kWritesRows); }
};

// One thing that a step does.
struct Call {
  enum class Kind {
    kFeature,
    kGradient,
    kZero,        // Of outputs[0].
    kAccumulate,  // outputs[0] += sources[0]
    kJoin,  // Waits for the side stream, and keeps its last call's operands in place until then.
  };

  enum class Part { kAll, kPackParams, kRecomputeOutput };  // See layers/fusion.h.

  Kind kind;
  const Node* node;  // On whose behalf.
  Operands<int> operands{};
  std::vector<bool> wants_source_grads{}, wants_param_grads{};
  bool adds = false;            // To its source's gradient; see AccumulatingLayer.
  Part part = Part::kAll;       // Of a kFeature call.
  bool on_side_stream = false;  // It may run beside the calls that follow it.

  bool wants_a_source() const { return std::ranges::count(wants_source_grads, true) > 0; }
  bool wants_a_param() const { return std::ranges::count(wants_param_grads, true) > 0; }
};

// What `check` shows of a layer: how it was before any fusion.
struct LayerSummary {
  const LayerSpec* spec = nullptr;
  std::vector<Shape> shapes{};
  int64_t params = 0;  // Those that it owns.
  int node = 0;        // The node that does its work.
};

struct PersistentPlan {
  persistent::Program program;
  std::map<int, const Param*> params;  // By their place in the program.
};

struct Plan {
  NetSpec spec;
  std::vector<DataSpec> inputs;  // Of each input layer, in order.
  PlanOptions options;

  std::vector<Tensor> tensors{};
  std::deque<LayerSpec> inserted{};  // The layers that change a tensor's layout.
  std::deque<Node> nodes{};          // One for each of those, and for each layer of `spec`.
  std::vector<LayerSummary> summaries{};
  std::vector<Call> calls{};
  std::vector<int> results{};  // Tensors.
  bool changes_batch = false;  // A layer so far cuts or joins along axis 0.
  int num_metrics = 0;
  int64_t arena_bytes = 0;
  // It has only the kinds of layer that the persistent kernel knows, and all its data is in memory.
  bool is_mlp = false;
  // If it is set, it runs the steps. The calls then serve those who look at a layer at a time.
  std::optional<PersistentPlan> persistent{};

  int Add(Tensor tensor);
  int AddView(int of, const Shape& shape);
  int Root(int tensor) const { return tensors[tensor].root; }
};

// Makes each layer's variant for the device, and runs its Setup. Changes the layout of the
// sources that it wants in another. Finds the params.
void SetUpLayers(Plan& plan, ParamStore& params);
// Checks that the layers can work on a part of the batch, and finds the states that ranks must
// share.
void SplitBatch(Plan& plan, const Batches& batches);
// Marks the layers on which no metric, output layer or result depends.
void DropUnused(Plan& plan);
// Makes the program of the persistent kernel, if the device has one and it suits the net.
void PlanPersistent(Plan& plan, const Batches& batches);
// Applies the registered fusions.
void Fuse(Plan& plan);
// Merges each formula with the element-wise layers around it.
void FuseFormulas(Plan& plan);
// Lists the calls: forward, and for a train net backward, with gradients added up where they meet.
void ListCalls(Plan& plan);
// Lets layers update their params without storing the gradient.
void FuseUpdates(Plan& plan);
// Lets layers add their source's gradient to another without storing it.
void FuseSums(Plan& plan);
// Repeats the forward calls of the layers that ask for it, where the backward pass needs them.
void Recompute(Plan& plan);
// On a GPU, moves the gradients of params to a side stream, since only the update waits for them,
// and the packing of params, which waits for nothing.
void Branch(Plan& plan);
// Gives each tensor of the arena its offset, reusing the memory of those that are no longer needed.
void PlaceTensors(Plan& plan);
// Drops the persistent program if replaying the calls should be faster.
void ChooseExecutor(Plan& plan, const Batches& batches);

// "64 rows a batch: 22 or 21 for each of 3 ranks"
std::string DescribeShards(const Batches& batches);
// "2 ranks", "an accumulation of 4", or both.
std::string DescribeParts(const BatchSplit& split);
// Which tensors, by root, depend on a param that may change.
std::vector<bool> FindTrainable(const Plan& plan);
// Puts one layer in the place of the last of `members`, where all of its sources are ready. It has
// their params in order, and the last one's outputs, and is set up with the first one's settings.
void ReplaceNodes(Plan& plan, const std::vector<int>& members, std::vector<int> sources,
                  std::unique_ptr<Layer> layer, const std::string& rule);
// Runs `node.layer`'s Setup on `node.sources`.
void Declare(const Plan& plan, Node& node, const LayerSpec& spec);

}  // namespace lamina
