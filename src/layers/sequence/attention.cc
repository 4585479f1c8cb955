#include "layers/sequence/attention.h"

#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

std::vector<double> RotaryFrequencies(const AttentionProto& conf, int64_t width) {
  std::vector<double> frequencies(conf.rotary_frequency().begin(), conf.rotary_frequency().end());
  if (frequencies.empty() && !conf.has_rotary_base()) return {};
  if (width % 2 != 0) Fail("rotary positions turn pairs of features, and a head has {}", width);
  for (int64_t i = 0; conf.rotary_frequency().empty() && i < width; i += 2)
    frequencies.push_back(
        std::pow(conf.rotary_base(), -static_cast<double>(i) / static_cast<double>(width)));
  if (std::ssize(frequencies) != width / 2) {
    Fail("rotary_frequency has {}, and a head of {} features needs {}",
         Plural(frequencies.size(), "value"), width, width / 2);
  }
  return frequencies;
}

}  // namespace

void AttentionLayer::FindParts(SetupContext& net) {
  const int parts = net.num_sources() - (LengthsSource::IsGiven(net) ? 1 : 0);
  if (parts > 3) {
    Fail(
        "its sources must be \"qkv\", or \"q\" and \"kv\", or \"q\", \"k\" and \"v\", and then "
        "perhaps one length for each row");
  }
  const Shape& first = SequenceShape(net, 0);
  const int64_t heads = parts == 1 ? shape_.heads + 2 * shape_.kv_heads : shape_.heads;
  if (first[2] % heads != 0) {
    Fail("{} cannot share source 0's {} evenly{}", Plural(heads, "head"),
         Plural(first[2], "feature"),
         parts == 1 ? "; one source holds the heads of the queries, the keys and the values" : "");
  }
  shape_.batch = first[0];
  shape_.queries = first[1];
  shape_.width = first[2] / heads;
  shape_.keys = SequenceShape(net, parts - 1)[1];
  const int64_t kv_features = shape_.kv_heads * shape_.width;
  k_ = parts == 1 ? Part{0, shape_.heads * shape_.width} : Part{1, 0};
  v_ = parts == 3 ? Part{2, 0} : Part{k_.source, k_.offset + kv_features};
  const Shape wanted{shape_.batch, shape_.keys, (parts == 2 ? 2 : 1) * kv_features};
  for (int source = 1; source < parts; ++source) {
    if (SequenceShape(net, source) == wanted) continue;
    Fail("source {} must be {}, for {} of {} features{}", source, wanted.ToString(),
         Plural(shape_.kv_heads, "head"), shape_.width,
         parts == 2 ? " of the keys, and as many of the values" : "");
  }
}

void AttentionLayer::ReadSettings(const AttentionProto& conf, SetupContext& net) {
  shape_.heads = conf.heads();
  shape_.kv_heads = conf.has_kv_heads() ? conf.kv_heads() : conf.heads();
  if (shape_.heads % shape_.kv_heads != 0)
    Fail("heads is {}, and must be a multiple of kv_heads, {}", shape_.heads, shape_.kv_heads);
  FindParts(net);
  lengths_.Setup(net, shape_.keys);
  shape_.causal = conf.causal();
  if (shape_.causal && shape_.queries != shape_.keys)
    Fail("causal attention needs as many steps of queries as of keys");
  shape_.scale = conf.has_scale() ? conf.scale() : 1 / std::sqrt(static_cast<double>(shape_.width));
  frequencies_ = RotaryFrequencies(conf, shape_.width);
  net.AddOutput(Shape{shape_.batch, shape_.queries, shape_.heads * shape_.width});
}

void AttentionLayer::Setup(const LayerProto& conf, SetupContext& net) {
  ReadSettings(conf.attention_conf(), net);
  dropout_ = {conf.attention_conf().dropout_ratio(), net.random()};
  tf32_ = net.allows_tf32();
  const BlobSpec of_queries{{shape_.batch, shape_.heads, shape_.queries}, MasterType(net.dtype())};
  log_sums_ = net.AddSaved(of_queries);
  deltas_ = net.AddScratch(of_queries);
  if (frequencies_.empty()) return;
  turned_queries_ =
      net.AddScratch({{shape_.batch, shape_.queries, shape_.heads * shape_.width}, net.dtype()});
  turned_keys_ =
      net.AddScratch({{shape_.batch, shape_.keys, shape_.kv_heads * shape_.width}, net.dtype()});
}

Blob AttentionLayer::Turns(int64_t steps, DType dtype) const {
  std::vector<double> turns;
  for (int64_t step = 0; step < steps; ++step) {
    for (const double frequency : frequencies_) {
      const double angle = static_cast<double>(step) * frequency;
      turns.insert(turns.end(), {std::cos(angle), std::sin(angle)});
    }
  }
  return Blob::From({steps, std::ssize(frequencies_), 2}, turns).As(MasterType(dtype));
}

AttentionTask AttentionLayer::TaskOf(const Pass& pass, Phase phase) {
  AttentionTask task{
      shape_,         q_.In(pass),           k_.In(pass), v_.In(pass), lengths_.Of(pass),
      pass.output(0), pass.buffer(log_sums_)};
  if (phase == Phase::kTrain) task.dropout = {dropout_.ratio, dropout_.random, pass.step()};
  task.tf32 = tf32_;
  if (frequencies_.empty()) return task;
  // The first call comes before any capture.
  if (turns_.empty())
    turns_ = Turns(std::max(shape_.queries, shape_.keys), task.y.dtype()).To(pass.device());
  task.q = {pass.buffer(turned_queries_)};
  task.k = {pass.buffer(turned_keys_)};
  RunOp(RotaryOp{turns_, shape_.heads, false, q_.In(pass), task.q});
  RunOp(RotaryOp{turns_, shape_.kv_heads, false, k_.In(pass), task.k});
  return task;
}

void AttentionLayer::ComputeFeature(Phase phase, const Pass& pass) {
  RunOp(AttentionOp{TaskOf(pass, phase)});
}

void AttentionLayer::ComputeGradient(const Pass& pass) {
  AttentionTask task = TaskOf(pass, Phase::kTrain);
  task.dy = pass.output_grad(0);
  task.dq = q_.GradientIn(pass);
  task.dk = k_.GradientIn(pass);
  task.dv = v_.GradientIn(pass);
  task.deltas = pass.buffer(deltas_);
  RunOp(AttentionGradientOp{task});
  if (frequencies_.empty()) return;
  RunOp(RotaryOp{turns_, shape_.heads, true, task.dq, task.dq});
  RunOp(RotaryOp{turns_, shape_.kv_heads, true, task.dk, task.dk});
}

// Gives [batch, kv_heads, heads / kv_heads, steps, width], so that a group's keys broadcast.
Exportable::Value AttentionLayer::ExportHeads(GraphBuilder& graph, const Context& layer,
                                              const Part& part, int64_t heads, bool turned) const {
  const int64_t steps = layer.source_shapes[part.source][1];
  const int64_t half = shape_.width / 2;
  Value x =
      graph.Slice(layer.sources[part.source], 2, part.offset, part.offset + heads * shape_.width);
  x = graph.Reshape(x, {steps, shape_.kv_heads, heads / shape_.kv_heads, shape_.width});
  x = graph.Op("Transpose", {x}, {{"perm", Ints{0, 2, 3, 1, 4}}});
  if (!turned) return x;
  const Value turns = graph.Constant(Turns(steps, DType::kFloat32));
  const auto times = [&](int64_t which_half, int64_t cosine_or_sine) {
    const Value factors =
        graph.Reshape(graph.Slice(turns, 2, cosine_or_sine, cosine_or_sine + 1), {half});
    return graph.Op("Mul",
                    {graph.Slice(x, 4, which_half * half, (which_half + 1) * half), factors});
  };
  return graph.Op(
      "Concat",
      {graph.Op("Sub", {times(0, 0), times(1, 1)}), graph.Op("Add", {times(1, 0), times(0, 1)})},
      {{"axis", int64_t{4}}});
}

Exportable::Values AttentionLayer::Export(GraphBuilder& graph, const Context& layer) const {
  const bool turned = !frequencies_.empty();
  const Value q = ExportHeads(graph, layer, q_, shape_.heads, turned);
  const Value k = graph.Op("Transpose", {ExportHeads(graph, layer, k_, shape_.kv_heads, turned)},
                           {{"perm", Ints{0, 1, 2, 4, 3}}});
  const Value v = ExportHeads(graph, layer, v_, shape_.kv_heads, false);
  Value scores = graph.Op("Mul", {graph.Op("MatMul", {q, k}), graph.Float(shape_.scale)});
  const Value masked = graph.Float(-HUGE_VAL);
  if (shape_.causal) {
    const Value all = graph.Op("Expand", {masked, graph.List({shape_.queries, shape_.keys})});
    const Value later = graph.Op("Trilu", {all, graph.Constant(Blob::From<int64_t>({}, {1}))});
    scores = graph.Op("Add", {scores, later});
  }
  Value real;
  if (lengths_.given()) {
    real = graph.Reshape(lengths_.ExportRealSteps(graph, layer), {1, 1, 1, shape_.keys});
    scores = graph.Op("Where", {real, scores, masked});
  }
  Value weights = graph.Op("Softmax", {scores});
  // The softmax of a row with no real keys is NaN.
  if (lengths_.given()) weights = graph.Op("Where", {real, weights, graph.Float(0)});
  const Value y =
      graph.Op("Transpose", {graph.Op("MatMul", {weights, v})}, {{"perm", Ints{0, 3, 1, 2, 4}}});
  return {graph.Reshape(y, layer.out().Row())};
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<AttentionLayer>(
      registry, "kAttention",
      {.summary = "Multi-head self-attention or cross-attention, with no projections of its own",
       .settings = {"attention_conf"}});
}

}  // namespace lamina
