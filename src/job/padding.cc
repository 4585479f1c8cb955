#include "job/padding.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "job/text_inputs.h"

namespace lamina {
namespace {

// What a layer does with a source of [batch, steps, ...].
enum class StepUse {
  kKeeps,    // It has the same steps, and no real one depends on the padding.
  kEnds,     // It has no steps, and does not depend on the padding.
  kUnknown,  // It may depend on the padding, or on the number of steps.
};

bool IsLastAxisOfSequence(int axis) { return axis == -1 || axis == 2; }

bool IsAttention(const LayerProto& conf) {
  return conf.type() == kAttention || (conf.has_attention_conf() && !conf.has_user_type());
}

bool IsRecurrent(LayerType type) {
  return type == kGRU || type == kLSTM || type == kCudnnGRU || type == kCudnnLSTM;
}

const RecurrentProto& RecurrentSettings(const LayerProto& conf) {
  return conf.has_gru_conf() ? conf.gru_conf() : conf.lstm_conf();
}

// Padding comes last, so a layer that only looks back never meets it.
bool LooksAhead(const LayerProto& conf) {
  if (conf.type() == kTimePooling)
    return conf.timepooling_conf().method() != TimePoolingProto::FIRST;
  if (IsRecurrent(conf.type()))
    return RecurrentSettings(conf).last_step() || RecurrentSettings(conf).bidirectional();
  return IsAttention(conf) && !conf.attention_conf().causal();
}

// It errs towards false, for a variable such as "sum1".
bool IsElementWise(const FormulaProto& formula) {
  const auto is_used = [&](const char* name) {
    return formula.expression().find(name) != std::string::npos;
  };
  const auto has_steps = [](const LearnProto& param) { return param.shape_size() > 1; };
  return std::ranges::none_of(std::array{"sum", "mean", "amax"}, is_used) &&
         std::ranges::none_of(formula.learn(), has_steps);
}

bool WorksOnEachStep(const LayerProto& conf) {
  constexpr std::array kAlways{kEmbedding, kPositions,  kAdd,          kMultiply,
                               kDropout,   kReLU,       kGELU,         kGELUTanh,
                               kSiLU,      kTanh,       kSigmoid,      kMish,
                               kELU,       kSELU,       kHardSwish,    kScale,
                               kSplit,     kActivation, kStopGradient, kStochasticDepth};
  switch (conf.type()) {
    case kInnerProduct:
      return IsLastAxisOfSequence(conf.innerproduct_conf().axis());
    case kLayerNorm:
    case kRMSNorm:
      return IsLastAxisOfSequence(conf.layernorm_conf().axis());
    case kSoftmax:
      return IsLastAxisOfSequence(conf.softmax_conf().axis());
    case kLogSoftmax:
      return !conf.softmax_conf().has_axis() || IsLastAxisOfSequence(conf.softmax_conf().axis());
    case kSlice:
      return IsLastAxisOfSequence(conf.slice_conf().slice_dim());
    case kConcate:
      return IsLastAxisOfSequence(conf.concate_conf().concate_dim());
    case kFormula:
      return IsElementWise(conf.formula_conf());
    default:
      return std::ranges::count(kAlways, conf.type()) > 0;
  }
}

// Follows the steps of one input layer through the net.
class PaddingTracer {
 public:
  PaddingTracer(NetSpec& net, int input) : net_(net), input_(input), has_steps_(net.layers.size()) {
    has_steps_[input] = true;
  }

  void Run() {
    bool ignores_padding = net_.Inputs().size() == 1;
    for (size_t i = input_ + 1; i < net_.layers.size(); ++i) {
      LayerSpec& layer = net_.layers[i];
      if (std::ranges::none_of(layer.sources, [&](const Link& link) { return HasSteps(link); }))
        continue;
      FillSettings(layer);
      const StepUse use = UseBy(layer);
      has_steps_[i] = use == StepUse::kKeeps;
      ignores_padding = ignores_padding && use != StepUse::kUnknown;
    }
    if (!text().has_buckets())
      net_.layers[input_].conf.mutable_text_conf()->set_buckets(ignores_padding);
  }

 private:
  const TextProto& text() const { return net_.layers[input_].conf.text_conf(); }
  bool IsLabels(const Link& link) const { return link.layer == input_ && link.output != 0; }
  bool HasSteps(const Link& link) const {
    return IsLabels(link) ? !text().has_label_column() : has_steps_[link.layer];
  }
  bool ScoresNextTokens(const LayerSpec& layer) const {
    return layer.sources.size() == 2 && IsLabels(layer.sources[1]) && HasSteps(layer.sources[1]) &&
           (layer.role == Role::kLoss || layer.conf.type() == kAccuracy);
  }

  // Any other source that has no steps is taken for the lengths. The layer checks its shape.
  bool HasLengths(const LayerSpec& layer) const {
    return layer.sources.size() > 1 && !HasSteps(layer.sources.back());
  }

  void FillSettings(LayerSpec& layer) const {
    LayerProto& conf = layer.conf;
    if (conf.type() == kEmbedding && !conf.embedding_conf().has_padding_id())
      conf.mutable_embedding_conf()->set_padding_id(kPaddingId);
    // The table must be the same in every bucket.
    if (conf.type() == kPositions && !conf.positions_conf().has_size()) {
      const int64_t size = int64_t{conf.positions_conf().offset()} + text().length();
      conf.mutable_positions_conf()->set_size(
          static_cast<int32_t>(std::min<int64_t>(size, INT32_MAX)));
    }
    if (!text().has_column() || !ScoresNextTokens(layer)) return;
    if (conf.type() == kAccuracy && !conf.argsort_conf().has_ignore_label())
      conf.mutable_argsort_conf()->set_ignore_label(kPaddingId);
    if (layer.role == Role::kLoss && !conf.softmaxloss_conf().has_ignore_label())
      conf.mutable_softmaxloss_conf()->set_ignore_label(kPaddingId);
  }

  StepUse UseBy(const LayerSpec& layer) const {
    const LayerProto& conf = layer.conf;
    if (LooksAhead(conf) && !HasLengths(layer)) {
      if (!text().has_column()) return StepUse::kUnknown;
      Fail(
          "{}: the texts are padded, and it would take the padding for text. Its last source "
          "must be their lengths, from layer {{ name: \"lengths\"  type: kLengths  srclayers: "
          "\"{}\" }}",
          layer.place, net_.layers[input_].name());
    }
    if (IsRecurrent(conf.type()))
      return RecurrentSettings(conf).last_step() ? StepUse::kEnds : StepUse::kKeeps;
    if (conf.type() == kLengths || conf.type() == kTimePooling || conf.type() == kParameter ||
        ScoresNextTokens(layer))
      return StepUse::kEnds;
    return IsAttention(conf) || WorksOnEachStep(conf) ? StepUse::kKeeps : StepUse::kUnknown;
  }

  NetSpec& net_;
  int input_;
  std::vector<bool> has_steps_;  // For each layer.
};

}  // namespace

void AllowForPadding(NetSpec& net) {
  for (int i = 0; i < std::ssize(net.layers); ++i) {
    if (ReadsTokens(net.layers[i].conf)) PaddingTracer(net, i).Run();
  }
}

}  // namespace lamina
