// In training, a chain of inner products becomes one layer, with the activation and the dropout
// after each, and with a softmax loss at its end. See mlp/kernels.h.
#include <map>
#include <optional>
#include <utility>

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/mlp/kernels.h"
#include "lamina/job.pb.h"
#include "layers/fusion.h"
#include "layers/loss/softmax_loss.h"
#include "layers/neuron/activation.h"
#include "layers/neuron/dropout.h"
#include "layers/neuron/inner_product.h"

namespace lamina::cuda::mlp {
namespace {

// What MlpFusion has matched in a chain.
struct Design {
  int rows = 0;
  std::vector<Stage> stages{};
  std::vector<bool> has_bias{};
  LinkedFormulas formulas{};
  std::map<int, std::vector<Formula::Param>> formula_params{};  // By stage.
  int params = 0;
  std::optional<ClassScores> loss{};
  int head = 0;    // The number of stages in the fused head and loss.
  Shape output{};  // The shape of the last replaced layer's output.
};

class MlpLayer : public Layer, public FusedUpdateLayer {
 public:
  explicit MlpLayer(Design design) : design_(std::move(design)) {}

  void Setup(const LayerProto&, SetupContext& net) override {
    for (int i = 0; i < std::ssize(design_.stages); ++i) {
      Stage& stage = design_.stages[i];
      net.AddParam("weight", {stage.out, stage.in});
      if (design_.has_bias[i]) net.AddParam("bias", {stage.out});
      for (const Formula::Param& param : design_.formula_params[i])
        net.AddParam(param.name, param.shape);
      stage.formula.plane = design_.rows * stage.dz_ld();
      stage.formula.has_padding = net.has_padding();
    }
    chunks_.resize(design_.params);
    net.AddOutput(design_.output);
    if (design_.loss) {
      net.DeclareClassLabels(design_.loss->labels());
      net.AddMetric("loss");
      net.AddMetric("accuracy");
    }
    for (const Stage& stage : design_.stages) {
      net.AddSaved({{stage.planes(), design_.rows, stage.dz_ld()}, DType::kFloat32});
      if (IsOutput(stage)) break;
      net.AddSaved({{design_.rows, stage.out}, DType::kFloat32});
    }
    net.GradientReads(Reads::kSources);
    tf32x3_ = !net.allows_tf32();
  }

  void FuseUpdate(int param, const UpdateTask& task, const UpdateChunk& chunk) override {
    update_ = &task;
    chunks_[param] = chunk;
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    Bind(pass);
    if (!design_.loss) design_.stages.back().y = pass.output(0).data<float>();
    for (int i = 0; i < body(); ++i) Forward(BatchOf(pass), design_.stages[i]);
  }

  void ComputeGradient(const Pass& pass) override {
    Bind(pass);
    const Batch batch = BatchOf(pass);
    const std::span<const Stage> stages = design_.stages;
    if (design_.loss) {
      CrossEntropyOp loss = design_.loss->TaskOf(pass);
      loss.loss = pass.metric(0);
      loss.accuracy = pass.metric(1);
      RunHeadAndLoss(batch, stages.last(design_.head), loss, SourceGradientOf(pass, body()));
    } else {
      StartBackward(batch, stages.back(), pass.output_grad(0).data<float>());
    }
    for (int i = body() - 1; i >= 0; --i) Backward(batch, stages[i], SourceGradientOf(pass, i));
    std::vector<Target> targets(chunks_.size());
    for (int i = 0; i < std::ssize(targets); ++i) {
      const std::optional<UpdateChunk>& chunk = chunks_[i];
      targets[i] = chunk ? Target{nullptr, *chunk} : Target{pass.param_grad(i).data<float>()};
    }
    GradientsAndUpdate(batch, stages, targets, update_);
  }

 private:
  // The number of stages before the head, each of which has its own kernels.
  int body() const { return static_cast<int>(design_.stages.size()) - design_.head; }
  bool IsOutput(const Stage& stage) const {
    return !design_.loss && &stage == &design_.stages.back();
  }

  Batch BatchOf(const Pass& pass) const {
    return {&pass.device(), design_.rows, tf32x3_, static_cast<const StepRecord*>(pass.step()),
            &design_.formulas};
  }

  SourceGradient SourceGradientOf(const Pass& pass, int stage) const {
    if (stage > 0) return design_.stages[stage - 1].derivatives();
    return {pass.wants_source_grad(0) ? pass.source_grad(0).data<float>() : nullptr,
            design_.stages[0].in};
  }

  void Bind(const Pass& pass) {
    const float* x = pass.source(0).data<float>();
    for (int i = 0, param = 0; i < std::ssize(design_.stages); ++i) {
      Stage& stage = design_.stages[i];
      stage.x = x;
      stage.weight = pass.param(param++).data<float>();
      if (design_.has_bias[i]) stage.bias = pass.param(param++).data<float>();
      for (int p = 0; p < stage.formula.param_count; ++p)
        stage.formula.params[p] = pass.param(param++).data<float>();
      stage.dz = pass.buffer(2 * i).data<float>();
      if (!IsOutput(stage)) x = stage.y = pass.buffer(2 * i + 1).data<float>();
    }
  }

  Design design_;
  bool tf32x3_ = false;
  const UpdateTask* update_ = nullptr;
  std::vector<std::optional<UpdateChunk>> chunks_;  // Set for the params that it updates.
};

class MlpFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    if (chain.dtype != DType::kFloat32 || !RunsOn(SpecOf(*chain.device))) return {};
    Design design;
    int count = 0;
    while (const int taken = AddStage(chain, count, design)) count += taken;
    if (count == 0) return {};
    if (AddLoss(chain, count, design)) ++count;
    design.output = chain.entries[count - 1].output;
    return {count, std::make_unique<MlpLayer>(std::move(design)), true};
  }

 private:
  // A larger GEMM is bound by arithmetic, and there cuBLASLt is faster.
  static bool IsSmall(const GemmShape& gemm) {
    constexpr int64_t kFewRows = 128;
    constexpr int64_t kMostWidth = 1 << 20;
    constexpr int64_t kMostWork = 1 << 29;
    return gemm.m <= kMostRows && std::max(gemm.n, gemm.k) <= kMostWidth &&
           gemm.n * gemm.k * (gemm.m <= kFewRows ? 1 : gemm.m) <= kMostWork;
  }

  // Returns how many layers the stage takes, or 0 if none starts there.
  static int AddStage(const Chain& chain, int first, Design& design) {
    const auto* layer = chain.At<InnerProductLayer>(first);
    if (layer == nullptr || !chain.entries[first].learns || design.stages.size() == kMostStages)
      return 0;
    const GemmShape& gemm = layer->output_gemm();
    if (!gemm.transpose_b || !IsSmall(gemm) || (first > 0 && gemm.m != design.rows)) return 0;
    const bool has_bias = chain.entries[first].conf->innerproduct_conf().bias_term();
    if (design.params + (has_bias ? 2 : 1) > kMostParams) return 0;
    design.params += has_bias ? 2 : 1;
    design.rows = static_cast<int>(gemm.m);
    design.has_bias.push_back(has_bias);
    Stage& stage =
        design.stages.emplace_back(Stage{static_cast<int>(gemm.k), static_cast<int>(gemm.n)});
    stage.row_size = chain.entries[first].output.row_size();
    int next = first + 1;
    if (const int taken = AddFormula(chain, next, design)) {
      next += taken;
    } else if (const auto* activation = chain.At<ActivationLayer>(next)) {
      stage.activation = activation->activation();
      ++next;
    }
    if (const auto* dropout = chain.At<DropoutLayer>(next)) {
      stage.drop_ratio = static_cast<float>(dropout->ratio());
      stage.kept_scale = static_cast<float>(1 / (1 - dropout->ratio()));
      stage.random = dropout->random();
      ++next;
    }
    return next - first;
  }

  // Takes the element-wise layers from `first` on as the last stage's activation, if one of them is
  // a formula. Returns how many it takes.
  static int AddFormula(const Chain& chain, int first, Design& design) {
    std::vector<FormulaPart> parts;
    std::vector<Formula::Param> params;
    bool has_formula = false;
    for (int i = first; const auto* layer = chain.At<HasFormula>(i); ++i) {
      const Formula* formula = layer->formula();
      if (formula == nullptr || formula->inputs.size() != 1 || formula->has_views() ||
          !formula->metrics.empty() || formula->draws || !chain.entries[i].learns)
        break;
      parts.push_back({*formula, {{std::max(i - first - 1, 0), i > first}}});
      params.insert(params.end(), formula->params.begin(), formula->params.end());
      has_formula = has_formula || layer->runs_formula();
    }
    if (!has_formula || design.params + params.size() > kMostParams) return 0;
    const std::optional<int> number =
        design.formulas.Add(*chain.device, parts, chain.entries[first - 1].output.Row());
    if (!number) return 0;
    StageFormula& formula = design.stages.back().formula;
    formula.number = *number;
    for (const Formula::Param& param : params)
      formula.param_sizes[formula.param_count++] = static_cast<int>(param.shape.size());
    design.params += formula.param_count;
    design.formula_params[static_cast<int>(design.stages.size()) - 1] = params;
    return static_cast<int>(parts.size());
  }

  // With several ranks or micro-batches, a loss's gradient is weighted before it is propagated, so
  // the loss then stays a separate layer.
  static bool AddLoss(const Chain& chain, int position, Design& design) {
    const auto* loss = chain.At<SoftmaxLossLayer>(position);
    if (loss == nullptr || loss->is_general() ||
        chain.At<InnerProductLayer>(position - 1) == nullptr)
      return false;
    const Chain::Entry& entry = chain.entries[position];
    if (entry.output_is_read || !chain.whole_batch || !loss->classes().has_one_label() ||
        chain.entries[position - 1].output[0] != design.rows)
      return false;
    design.head = HeadLength(*chain.device, design.stages);
    if (design.head > 0) design.loss = loss->classes();
    return design.head > 0;
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<MlpFusion>(kMlpFusion, {.device = DeviceKind::kGpu}); }

}  // namespace lamina::cuda::mlp
