#include "layers/neuron/recurrent.h"

#include <cmath>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace lamina {
namespace {

enum RecurrentBuffer { kGates, kMemory, kRecurrent, kCarry, kInputGrads, kHiddenGrads };

// Ours are r, z, n and i, f, g, o. ONNX's are z, r, n and i, o, f, g.
void AppendGates(const Blob& param, bool gru, std::vector<float>& values) {
  const std::vector<int> order = gru ? std::vector{1, 0, 2} : std::vector{0, 3, 1, 2};
  const size_t each = param.size() / order.size();
  for (const int gate : order)
    std::ranges::copy(param.span<float>().subspan(gate * each, each), std::back_inserter(values));
}

}  // namespace

void RecurrentLayer::Setup(const LayerProto& conf, SetupContext& net) {
  has_initial_ = net.num_sources() > 1;
  net.ExpectSources(has_initial_ ? 2 : 1);
  const Shape& x = FeatureShape(net, 0);
  if (x.rank() != 2 && x.rank() != 3)
    Fail("it needs sequences, as [batch, time, features]; use kEmbedding or kReshape");
  cell_ = conf.type() == kGRU || conf.type() == kCudnnGRU ? Cell::kGru : Cell::kLstm;
  const RecurrentProto& own = cell_ == Cell::kGru ? conf.gru_conf() : conf.lstm_conf();
  if (!own.has_dim_hidden())
    Fail("it needs {}_conf {{ dim_hidden: N }}", cell_ == Cell::kGru ? "gru" : "lstm");
  rows_ = x[0];
  steps_ = x.rank() == 3 ? x[1] : 1;
  in_ = x[-1];
  hidden_ = own.dim_hidden();
  has_bias_ = own.bias_term();
  math_ = GemmMathFor(net, {rows_, gate_width(), hidden_});
  if (std::max({rows_ * steps_, steps_ * gate_width(), in_}) > INT32_MAX) {
    Fail("a batch may have at most 2^31 - 1 steps, and a row as many gates");
  }

  if (has_initial_ && FeatureShape(net, 1) != Shape{rows_, hidden_})
    Fail("its second source is its first state, and must be [{}, {}]", rows_, hidden_);

  const auto init = DefaultInit::Uniform(1 / std::sqrt(static_cast<double>(hidden_)));
  net.AddParam("weight_ih_l0", {gate_width(), in_}, init);
  net.AddParam("weight_hh_l0", {gate_width(), hidden_}, init);
  if (has_bias_) net.AddParam("bias_ih_l0", {gate_width()}, init);
  if (has_bias_) net.AddParam("bias_hh_l0", {gate_width()}, init);
  const BlobSpec y{{rows_, steps_, hidden_}, net.dtype()};
  net.AddOutput(own.last_step() || x.rank() == 2 ? Shape{rows_, hidden_} : y.shape);
  Prepare(net);
  if (!own.last_step()) return;
  all_steps_ = net.AddSaved(y);
  if (net.phase() == Phase::kTrain) all_step_grads_ = net.AddScratch(y);
}

void RecurrentLayer::ComputeFeature(Phase, const Pass& pass) {
  if (all_steps_ < 0) return Forward(pass, AllSteps(pass.output(0)));
  const Blob& y = pass.buffer(all_steps_);
  Forward(pass, y);
  RunOp(CopyRunsOp{{rows_, hidden_, steps_ * hidden_, hidden_},
                   ElementsFrom(y, (steps_ - 1) * hidden_),
                   pass.output(0)});
}

void RecurrentLayer::ComputeGradient(const Pass& pass) {
  if (all_steps_ < 0) return Backward(pass, AllSteps(pass.output(0)), pass.output_grad(0));
  const Blob& dy = pass.buffer(all_step_grads_);
  dy.Zero();
  RunOp(CopyRunsOp{{rows_, hidden_, hidden_, steps_ * hidden_},
                   pass.output_grad(0),
                   ElementsFrom(dy, (steps_ - 1) * hidden_)});
  Backward(pass, pass.buffer(all_steps_), dy);
}

void RecurrentLayer::Prepare(SetupContext& net) {
  const BlobSpec gates{{rows_, steps_, gate_width()}, net.dtype()};
  net.AddSaved(gates);
  net.AddSaved({{rows_, steps_, hidden_}, MasterType(net.dtype())});
  net.AddScratch({{rows_, gate_width()}, net.dtype()});
  if (net.phase() != Phase::kTrain) return;
  net.AddScratch({{rows_, hidden_}, MasterType(net.dtype())});
  net.AddScratch(gates);
  if (cell_ == Cell::kGru) net.AddScratch(gates);
}

void RecurrentLayer::Forward(const Pass& pass, const Blob& y) {
  const CellBlobs blobs{pass.buffer(kGates),
                        pass.buffer(kMemory),
                        y,
                        pass.buffer(kRecurrent),
                        has_bias_ ? pass.param(kInputBias) : Blob(),
                        has_bias_ ? pass.param(kHiddenBias) : Blob(),
                        initial(pass)};
  RunOp(GemmOp{{.m = rows_ * steps_, .n = gate_width(), .k = in_, .transpose_b = true},
               pass.source(0),
               pass.param(kInputWeight),
               blobs.gates,
               math_});
  RunSteps(pass, blobs);
}

void RecurrentLayer::RunSteps(const Pass& pass, const CellBlobs& blobs) const {
  const GemmShape recurrence{
      .m = rows_, .n = gate_width(), .k = hidden_, .transpose_b = true, .lda = steps_ * hidden_};
  if (has_initial_) {
    RunOp(GemmOp{{.m = rows_, .n = gate_width(), .k = hidden_, .transpose_b = true},
                 blobs.initial,
                 pass.param(kHiddenWeight),
                 blobs.recurrent,
                 math_});
  }
  for (int64_t t = 0; t < steps_; ++t) {
    if (t > 0)
      RunOp(GemmOp{recurrence, ElementsFrom(blobs.y, (t - 1) * hidden_), pass.param(kHiddenWeight),
                   blobs.recurrent, math_});
    RunOp(CellOp{cell_, blobs, t});
  }
}

void RecurrentLayer::Backward(const Pass& pass, const Blob& y, const Blob& dy) {
  const CellBlobs blobs{
      .gates = pass.buffer(kGates),
      .memory = pass.buffer(kMemory),
      .y = y,
      .recurrent = pass.buffer(kRecurrent),
      .initial = initial(pass),
      .dy = dy,
      .input_grads = pass.buffer(kInputGrads),
      .hidden_grads = pass.buffer(cell_ == Cell::kGru ? kHiddenGrads : kInputGrads),
      .carry = pass.buffer(kCarry)};
  RunStepGradients(pass, blobs);
  if (pass.wants_source_grad(0)) {
    RunOp(GemmOp{{rows_ * steps_, in_, gate_width()},
                 blobs.input_grads,
                 pass.param(kInputWeight),
                 pass.source_grad(0),
                 math_});
  }
  if (has_initial_ && pass.wants_source_grad(1)) ComputeInitialGradient(pass, blobs);
  ComputeParamGradients(pass, blobs);
}

void RecurrentLayer::RunStepGradients(const Pass& pass, const CellBlobs& blobs) const {
  const GemmShape recurrence{
      .m = rows_, .n = hidden_, .k = gate_width(), .lda = steps_ * gate_width()};
  for (int64_t t = steps_ - 1; t >= 0; --t) {
    RunOp(CellGradientOp{cell_, blobs, t});
    if (t > 0)
      RunOp(GemmOp{recurrence, ElementsFrom(blobs.hidden_grads, t * gate_width()),
                   pass.param(kHiddenWeight), blobs.recurrent, math_});
  }
}

void RecurrentLayer::ComputeInitialGradient(const Pass& pass, const CellBlobs& blobs) const {
  const bool carries = cell_ == Cell::kGru;
  if (carries) RunOp(ConvertOp{blobs.carry, pass.source_grad(1)});
  RunOp(GemmOp{{.m = rows_, .n = hidden_, .k = gate_width(), .lda = steps_ * gate_width()},
               blobs.hidden_grads,
               pass.param(kHiddenWeight),
               pass.source_grad(1),
               math_,
               /*beta=*/carries ? 1.0 : 0.0});
}

void RecurrentLayer::ComputeParamGradients(const Pass& pass, const CellBlobs& blobs) const {
  if (has_bias_ && pass.wants_param_grad(kInputBias))
    RunOp(SumRowsOp{blobs.input_grads, pass.param_grad(kInputBias)});
  if (has_bias_ && pass.wants_param_grad(kHiddenBias))
    RunOp(SumRowsOp{blobs.hidden_grads, pass.param_grad(kHiddenBias)});
  if (pass.wants_param_grad(kInputWeight)) {
    RunOp(GemmOp{{gate_width(), in_, rows_ * steps_, true},
                 blobs.input_grads,
                 pass.source(0),
                 pass.param_grad(kInputWeight),
                 math_});
  }
  if (!pass.wants_param_grad(kHiddenWeight)) return;
  const Blob& grad = pass.param_grad(kHiddenWeight);
  if (has_initial_) {
    RunOp(GemmOp{{.m = gate_width(),
                  .n = hidden_,
                  .k = rows_,
                  .transpose_a = true,
                  .lda = steps_ * gate_width()},
                 blobs.hidden_grads,
                 blobs.initial,
                 grad,
                 math_});
  }
  if (steps_ == 1) return has_initial_ ? void() : grad.Zero();
  // W_hh's gradient pairs each step's gradient with the previous step's state. Once the first
  // steps' gradients are zeroed, that is a single GEMM of the two blobs, shifted by one step.
  RunOp(CopyRunsOp{{rows_, gate_width(), 0, steps_ * gate_width()}, NoBlob(), blobs.hidden_grads});
  RunOp(GemmOp{{gate_width(), hidden_, rows_ * steps_ - 1, true},
               ElementsFrom(blobs.hidden_grads, gate_width()),
               blobs.y,
               grad,
               math_,
               /*beta=*/has_initial_ ? 1.0 : 0.0});
}

Exportable::Values RecurrentLayer::Export(GraphBuilder& graph, const Context& layer) const {
  const bool gru = cell_ == Cell::kGru;
  const auto swap_first_axes = [&](const Value& value) {
    return graph.Op("Transpose", {value}, {{"perm", Ints{1, 0, 2}}});
  };

  std::vector<Value> operands{swap_first_axes(graph.Reshape(layer.sources[0], {steps_, in_}))};
  for (int i = 0; i < 2; ++i) {
    std::vector<float> weights;
    AppendGates(layer.params[i], gru, weights);
    operands.push_back(graph.Constant(Blob::From(layer.params[i].shape().Batched(1), weights)));
  }
  std::vector<float> biases;
  for (size_t i = 2; i < layer.params.size(); ++i) AppendGates(layer.params[i], gru, biases);
  operands.push_back(biases.empty() ? ""
                                    : graph.Constant(Blob::From({1, std::ssize(biases)}, biases)));
  if (layer.sources.size() > 1)
    operands.insert(operands.end(),
                    {"", graph.Op("Unsqueeze", {layer.sources[1], graph.List({0})})});

  GraphBuilder::Attributes attributes{{"hidden_size", hidden_}};
  if (gru) attributes["linear_before_reset"] = int64_t{1};
  Value y = swap_first_axes(
      graph.Op("Squeeze", {graph.Op(gru ? "GRU" : "LSTM", operands, attributes), graph.List({1})}));
  return {layer.out().rank() == 3
              ? y
              : graph.Reshape(graph.Slice(y, 1, steps_ - 1, steps_), {hidden_})};
}

LAMINA_REGISTER(registry) {
  const auto add = AddForEveryDevice<RecurrentLayer>;
  add(registry, "kGRU",
      {.summary = "A gated recurrent unit over [batch, time, features]", .settings = {"gru_conf"}});
  add(registry, "kLSTM",
      {.summary = "A long short-term memory over [batch, time, features]",
       .settings = {"lstm_conf"}});
  AddCudnnType<RecurrentLayer>(
      registry, "kCudnnGRU",
      {.summary = "The same as kGRU; on a GPU, by cuDNN", .settings = {"gru_conf"}});
  AddCudnnType<RecurrentLayer>(
      registry, "kCudnnLSTM",
      {.summary = "The same as kLSTM; on a GPU, by cuDNN", .settings = {"lstm_conf"}});
}

}  // namespace lamina
