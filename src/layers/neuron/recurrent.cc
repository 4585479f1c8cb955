#include "layers/neuron/recurrent.h"

#include <cmath>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/sequence.h"
#include "runtime/part_of_pass.h"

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

  directions_ = own.bidirectional() ? 2 : 1;
  last_step_ = own.last_step() || (x.rank() == 2 && directions_ == 2);
  // With one feature, a first state has the shape of lengths.
  if (x.rank() == 3 && (hidden_ > 1 || net.num_sources() > 2 ||
                        !IsFloating(net.source(net.num_sources() - 1).dtype)))
    lengths_.Setup(net, steps_);
  const int further = net.num_sources() - (lengths_.given() ? 2 : 1);
  if (further > 1)
    Fail("it takes a sequence, and then perhaps a first state and one length for each row");
  has_initial_ = further > 0;
  if (has_initial_ && directions_ == 2) Fail("a bidirectional layer takes no first state");
  if (has_initial_ && FeatureShape(net, 1) != Shape{rows_, hidden_})
    Fail("its second source is its first state, and must be [{}, {}]", rows_, hidden_);

  AddParams(net, "");
  if (directions_ == 2) AddParams(net, "_reverse");
  const bool one_step = last_step_ || x.rank() == 2;
  const auto with_width = [&](int64_t width) {
    return one_step ? Shape{rows_, width} : Shape{rows_, steps_, width};
  };
  net.AddOutput(with_width(directions_ * hidden_));
  for (int direction = 0; direction < directions_; ++direction) Prepare(net);
  if (!is_direct()) AddBuffers(net, with_width(hidden_));
}

void RecurrentLayer::AddParams(SetupContext& net, const std::string& suffix) const {
  const auto init = DefaultInit::Uniform(1 / std::sqrt(static_cast<double>(hidden_)));
  net.AddParam("weight_ih_l0" + suffix, {gate_width(), in_}, init);
  net.AddParam("weight_hh_l0" + suffix, {gate_width(), hidden_}, init);
  if (has_bias_) net.AddParam("bias_ih_l0" + suffix, {gate_width()}, init);
  if (has_bias_) net.AddParam("bias_hh_l0" + suffix, {gate_width()}, init);
}

// `output` is that of one direction.
void RecurrentLayer::AddBuffers(SetupContext& net, const Shape& output) {
  const BlobSpec x{{rows_, steps_, in_}, net.dtype()};
  const BlobSpec y{{rows_, steps_, hidden_}, net.dtype()};
  const bool trains = net.phase() == Phase::kTrain;
  all_steps_ = net.AddSaved(y);
  if (directions_ == 2) {
    net.AddSaved(y);
    reversed_source_ = net.AddSaved(x);
    one_direction_ = net.AddScratch({output, net.dtype()});
    if (trains) reversed_source_grad_ = net.AddScratch(x);
    if (trains) source_grad_part_ = net.AddScratch(x);
  }
  if (trains) all_step_grads_ = net.AddScratch(y);
}

PartOfPass RecurrentLayer::Reversed(const Pass& pass) const {
  PartOfPass part(pass);
  part.SetSource(0, pass.buffer(reversed_source_));
  part.SkipParams(has_bias_ ? 4 : 2);
  part.SwapBuffers(all_steps_ / 2);  // Each direction's Prepare added as many.
  return part;
}

Runs RecurrentLayer::RunsOf(const Blob& output, bool into_output) const {
  return {output.size() / (2 * hidden_), hidden_, (into_output ? 1 : 2) * hidden_,
          (into_output ? 2 : 1) * hidden_};
}

void RecurrentLayer::ComputeFeature(Phase, const Pass& pass) {
  const Blob& output = pass.output(0);
  if (is_direct()) return Forward(pass, AllSteps(output));
  const Blob& lengths = lengths_.Of(pass);
  for (int direction = 0; direction < directions_; ++direction) {
    const Blob& y = pass.buffer(all_steps_ + direction);
    if (direction == 1)
      RunOp(RealStepsOp{true, pass.source(0), lengths, pass.buffer(reversed_source_)});
    direction == 1 ? Forward(Reversed(pass).pass(), y) : Forward(pass, y);
    const Blob& own = directions_ == 1 ? output : pass.buffer(one_direction_);
    last_step_ ? RunOp(TimePoolingOp{TimePooling::kLast, y, lengths, own})
               : RunOp(RealStepsOp{direction == 1, y, lengths, own});
    if (directions_ == 2)
      RunOp(CopyRunsOp{RunsOf(output, true), own, ElementsFrom(output, direction * hidden_)});
  }
}

void RecurrentLayer::ComputeGradient(const Pass& pass) {
  const Blob& output_grad = pass.output_grad(0);
  if (is_direct()) return Backward(pass, AllSteps(pass.output(0)), output_grad);
  const Blob& lengths = lengths_.Of(pass);
  const Blob& dy = pass.buffer(all_step_grads_);
  for (int direction = 0; direction < directions_; ++direction) {
    const Blob& own = directions_ == 1 ? output_grad : pass.buffer(one_direction_);
    if (directions_ == 2)
      RunOp(CopyRunsOp{RunsOf(output_grad, false), ElementsFrom(output_grad, direction * hidden_),
                       own});
    last_step_ ? RunOp(TimePoolingGradientOp{TimePooling::kLast, NoBlob(), lengths, own, dy})
               : RunOp(RealStepsOp{direction == 1, own, lengths, dy});
    if (direction == 0) Backward(pass, pass.buffer(all_steps_), dy);
  }
  if (directions_ == 1) return;
  PartOfPass reversed = Reversed(pass);
  reversed.SetSourceGrad(0, pass.buffer(reversed_source_grad_));
  Backward(reversed.pass(), pass.buffer(all_steps_ + 1), dy);
  if (!pass.wants_source_grad(0)) return;
  const Blob& part = pass.buffer(source_grad_part_);
  RunOp(RealStepsOp{true, pass.buffer(reversed_source_grad_), lengths, part});
  RunOp(AddOp{pass.source_grad(0), part, pass.source_grad(0)});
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
  if (has_bias_ && pass.wants_param_grad(kHiddenBias)) {
    cell_ == Cell::kLstm&& pass.wants_param_grad(kInputBias)
        ? pass.param_grad(kHiddenBias).CopyFrom(pass.param_grad(kInputBias))
        : RunOp(SumRowsOp{blobs.hidden_grads, pass.param_grad(kHiddenBias)});
  }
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
  constexpr int64_t kOnnxInt32 = 6;
  const bool gru = cell_ == Cell::kGru;
  // Those params of each direction in turn, as one tensor.
  const auto stacked = [&](const std::vector<int>& params, const Shape& each) {
    std::vector<float> values;
    for (int direction = 0; direction < directions_; ++direction) {
      for (const int param : params)
        AppendGates(layer.params[direction * (has_bias_ ? 4 : 2) + param], gru, values);
    }
    return graph.Constant(Blob::From(each.Batched(directions_), values));
  };
  const Value x = graph.Reshape(layer.sources[0], {steps_, in_});
  const Value lengths = lengths_.given() ? lengths_.Export(graph, layer) : "";
  Values operands{
      graph.Op("Transpose", {x}, {{"perm", Ints{1, 0, 2}}}),
      stacked({kInputWeight}, {gate_width(), in_}),
      stacked({kHiddenWeight}, {gate_width(), hidden_}),
      has_bias_ ? stacked({kInputBias, kHiddenBias}, {2 * gate_width()}) : "",
      lengths_.given() ? graph.Op("Cast", {graph.Reshape(lengths, {})}, {{"to", kOnnxInt32}}) : ""};
  if (has_initial_) operands.push_back(graph.Op("Unsqueeze", {layer.sources[1], graph.List({0})}));

  GraphBuilder::Attributes attributes{{"hidden_size", hidden_}};
  if (gru) attributes["linear_before_reset"] = int64_t{1};
  if (directions_ == 2) attributes["direction"] = "bidirectional";
  const Value all = graph.Op(gru ? "GRU" : "LSTM", operands, attributes);
  const Value y = graph.Reshape(graph.Op("Transpose", {all}, {{"perm", Ints{2, 0, 1, 3}}}),
                                {steps_, directions_ * hidden_});
  if (layer.out().rank() == 3) return {y};

  const auto step = [&](const Value& of, int64_t t) {
    return graph.Reshape(graph.Slice(of, 1, t, t + 1), {hidden_});
  };
  const Value forward = graph.Slice(y, 2, 0, hidden_);
  Values ends{lengths_.given()
                  ? graph.Op("GatherND", {forward, graph.Op("Sub", {lengths, graph.List({1})})},
                             {{"batch_dims", int64_t{1}}})
                  : step(forward, steps_ - 1)};
  if (directions_ == 2) ends.push_back(step(graph.Slice(y, 2, hidden_, 2 * hidden_), 0));
  return {graph.Op("Concat", ends, {{"axis", int64_t{1}}})};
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
