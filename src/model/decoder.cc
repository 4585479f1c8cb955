#include "model/decoder.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/fail.h"
#include "job/text_inputs.h"
#include "layers/input/store_input.h"
#include "layers/neuron/recurrent.h"
#include "layers/sequence/decodable.h"
#include "net/adapter.h"
#include "net/replayer.h"

namespace lamina {
namespace {

// The part of a model that scores the next token, for one row of any number of steps.
class LanguageModel {
 public:
  explicit LanguageModel(const Job& job) : whole_(PredictionOf(job, "")) {
    if (whole_.net.Inputs().size() != 1) Fail("a text must be the model's only input");
    Link& result = whole_.results[0];
    const LayerSpec& last = whole_.net.layers[result.layer];
    const bool has_logits = last.conf.type() == kSoftmax;
    gives_probabilities_ =
        !has_logits && whole_.outputs[0].kind != Prediction::Kind::kLogProbabilities;
    if (has_logits) result = last.sources[0];
    whole_.results.resize(1);
    whole_.net = Ancestry(whole_.net, whole_.results);
    for (LayerSpec& layer : whole_.net.layers) {
      if (layer.conf.type() != kPositions || layer.conf.positions_conf().has_size()) continue;
      PositionsProto& positions = *layer.conf.mutable_positions_conf();
      positions.set_size(static_cast<int32_t>(positions.offset() + trained_steps()));
    }
  }

  int64_t trained_steps() const { return LengthOf(input()); }
  bool reads_characters() const { return !HasTokenizer(input()); }
  bool gives_probabilities() const { return gives_probabilities_; }

  Prediction WithSteps(int64_t steps) const {
    Prediction part = whole_;
    LayerProto& data = part.net.layers[0].conf;
    data.mutable_text_conf()->set_length(static_cast<int32_t>(steps));
    StoreProto& store = *data.mutable_store_conf();
    store.mutable_shape()->Assign(&steps, &steps + 1);
    store.set_integers(!StoreInputLayer::Transforms(data));
    store.clear_batchsize();
    store.add_batchsize(1);
    for (int i = static_cast<int>(part.net.layers.size()); steps == 1 && i-- > 0;) {
      const LayerType type = part.net.layers[i].conf.type();
      if (type == kEmbedding || type == kOneHot) KeepStepAxis(part, i);
    }
    return part;
  }

 private:
  const LayerProto& input() const { return whole_.net.layers[0].conf; }

  // A row of one id is embedded as [batch, features]. This reshapes it to a sequence of one step.
  static void KeepStepAxis(Prediction& part, int embedding) {
    const auto renumber = [&](Link& link) { link.layer += link.layer >= embedding ? 1 : 0; };
    std::vector<LayerSpec>& layers = part.net.layers;
    for (LayerSpec& layer : layers) std::ranges::for_each(layer.sources, renumber);
    std::ranges::for_each(part.results, renumber);
    LayerSpec reshape{{},           layers[embedding].index, LayerType_Name(kReshape),
                      Role::kOther, layers[embedding].place, {{embedding}}};
    reshape.conf.set_name("(one step)");
    for (const int64_t extent : {1, -1}) reshape.conf.mutable_reshape_conf()->add_shape(extent);
    layers.insert(layers.begin() + embedding + 1, std::move(reshape));
  }

  Prediction whole_;
  bool gives_probabilities_ = false;
};

const Decodable* AsDecodable(const Node& node) {
  return dynamic_cast<const Decodable*>(node.layer.get());
}

// The longest row that the net can take a part at a time, if it can at all. For that, all but its
// Decodable layers must work on each step alone. They do if every tensor keeps the steps along
// axis 1, however many there are, unless they are recurrent or of a type that Lamina does not know.
std::optional<int64_t> MostCachedSteps(const LanguageModel& model, const LoadedNet& loaded) {
  int64_t most = INT64_MAX;
  for (const int64_t steps : {int64_t{1}, std::min<int64_t>(model.trained_steps(), 7)}) {
    const Prediction part = model.WithSteps(steps);
    ParamStore params(loaded.setting().dtype, 0);
    std::optional<NeuralNet> net;
    try {
      net.emplace(
          part.net, part.Batches(loaded.dtype()),
          PlanOptions{
              .setting = loaded.setting(), .disabled = {kFusePass}, .results = part.results},
          params);
    } catch (const Error&) {
      return std::nullopt;  // Its shapes hold for one length only.
    }
    const Plan& plan = net->plan();
    if (plan.tensors[plan.nodes[0].outputs[0]].spec.dtype != DType::kInt32) return std::nullopt;
    for (const Node& node : plan.nodes) {
      const Decodable* decodable = AsDecodable(node);
      const auto keeps_steps = [&](const Declaration::Output& output) {
        const auto& [shape, dtype] = output.spec;
        return steps == 1 || !IsFloating(dtype) || (shape.rank() > 2 && shape[1] == steps);
      };
      if (node.spec->conf.has_user_type() ||
          !std::ranges::all_of(node.declared.outputs, keeps_steps) ||
          dynamic_cast<const RecurrentLayer*>(node.layer.get()) != nullptr ||
          (decodable != nullptr && !decodable->CanDecode()))
        return std::nullopt;
      if (decodable != nullptr) most = std::min(most, decodable->MostSteps());
    }
  }
  return most;
}

// Draws tokens from a net's scores, on its device.
class Sampler {
 public:
  static constexpr int64_t kHistory = 16;

  Sampler(const NeuralNet& net, const LanguageModel& model, const Decoder::Options& options)
      : sampling_(options.sampling),
        are_probabilities_(model.gives_probabilities()),
        scores_(net.result(0)),
        history_({kHistory}, DType::kInt32, net.device()) {
    const Shape& shape = scores_.shape();
    if (shape.rank() != 3 || shape[1] != net.inputs()[0].data.features.size() ||
        (model.reads_characters() && shape[2] < options.vocabulary)) {
      Fail("the model gives {}, and sampling needs a score for each {} at each step",
           shape.ToString(), model.reads_characters() ? "character" : "token");
    }
    weights_ = Blob({std::min(options.vocabulary, shape[2])}, scores_.dtype(), net.device());
  }

  // From the scores of that step of the net's row, into `id`.
  void Draw(const StepInfo* record, int64_t step, const Blob& id) const {
    const Blob scores =
        scores_.View(weights_.spec(), step * scores_.shape()[2] * SizeOf(scores_.dtype()));
    RunOp(SampleTokenOp{sampling_, record, scores, are_probabilities_, weights_, id, history_});
  }
  // The record for the next draw, at that position.
  StepRecord RecordAt(int64_t position) { return {{position, draws_++, 0, 1}}; }
  // It waits for the device.
  std::vector<int32_t> Latest(int64_t count) const {
    const Blob history = history_.To(Cpu());
    std::vector<int32_t> ids;
    for (int64_t draw = draws_ - count; draw < draws_; ++draw)
      ids.push_back(history.data<int32_t>()[draw % kHistory]);
    return ids;
  }

 private:
  TokenSampling sampling_;
  bool are_probabilities_;
  Blob scores_, weights_, history_;
  int64_t draws_ = 0;
};

// Fills the net's row, with zeros after the tokens.
void FillRow(const NeuralNet& net, std::span<const int32_t> tokens) {
  const Blob& row = net.inputs()[0].data.features;
  std::vector<int32_t> ids(tokens.begin(), tokens.end());
  ids.resize(row.size());
  row.CopyFrom(Blob::From(row.shape(), ids).As(row.dtype()));
}

bool Captures(const NeuralNet& net) { return net.plan().options.Enabled(kCapturePass); }

class WholeRowDecoder : public Decoder {
 public:
  WholeRowDecoder(LoadedNet& loaded, const LanguageModel& model, const Options& options)
      : context_(
            std::min(options.context > 0 ? options.context : INT64_MAX, model.trained_steps())),
        net_(loaded.ForPredicting(model.WithSteps(model.trained_steps()))),
        replayer_(net_.ops(), net_.device(), Captures(net_)),
        sampler_(net_, model, options),
        id_({1}, DType::kInt32, net_.device()) {}

  std::vector<int32_t> Continue(std::span<const int32_t> tokens, int64_t) override {
    tokens = tokens.last(std::min(context_, std::ssize(tokens)));
    FillRow(net_, tokens);
    const StepRecord record = sampler_.RecordAt(0);
    replayer_.Run(0, 1, [&](int64_t) { return record; });
    sampler_.Draw(replayer_.Upload(record), std::ssize(tokens) - 1, id_);
    return sampler_.Latest(1);
  }
  bool caches() const override { return false; }

 private:
  int64_t context_;
  const NeuralNet& net_;
  Replayer replayer_;
  Sampler sampler_;
  Blob id_;
};

// One net takes a step and draws the next, which it then reads as its input, so a GPU runs several
// steps without the host. Another fills the cache from a prompt, many steps at a time.
class CachingDecoder : public Decoder {
 public:
  CachingDecoder(LoadedNet& loaded, const LanguageModel& model, const Options& options,
                 int64_t context)
      : context_(context),
        chunk_(std::min(kMostChunk, context)),
        one_step_(loaded.ForPredicting(model.WithSteps(1))),
        prompt_(loaded.ForPredicting(model.WithSteps(chunk_))),
        sampler_(one_step_, model, options),
        steps_(StepOps(), one_step_.device(), Captures(one_step_)),
        chunks_(PromptOps(), prompt_.device(), Captures(prompt_)) {}

  std::vector<int32_t> Continue(std::span<const int32_t> tokens, int64_t most) override {
    if (cached_ == 0) {
      Start(tokens.last(std::min(context_, std::ssize(tokens))));
    } else if (cached_ == context_) {
      // Positions cannot shift within the cache, so it starts again from the later half.
      Start(tokens.last((context_ + 1) / 2));
    }
    const bool on_cpu = one_step_.device().kind() == DeviceKind::kCpu;
    const int64_t count = std::min({most, context_ - cached_, on_cpu ? 1 : Sampler::kHistory});
    steps_.Run(cached_, cached_ + count,
               [&](int64_t position) { return sampler_.RecordAt(position); });
    cached_ += count;
    return sampler_.Latest(count);
  }
  bool caches() const override { return true; }

 private:
  static constexpr int64_t kMostChunk = 32;

  // Caches all of the tokens but the last, which becomes the next step's input.
  void Start(std::span<const int32_t> tokens) {
    cached_ = std::ssize(tokens) - 1;
    for (int64_t first = 0; first < cached_; first += chunk_) {
      FillRow(prompt_, tokens.subspan(first, std::min(chunk_, cached_ - first)));
      chunks_.Run(0, 1, [&](int64_t) { return StepRecord{{first, 0, 0, 1}}; });
    }
    FillRow(one_step_, tokens.last(1));
  }

  // The net's ops, with those of Decodable layers replaced.
  std::vector<Op> OpsOf(const NeuralNet& net) {
    std::vector<Op> ops = net.ops();
    for (size_t i = 0; i < ops.size(); ++i) {
      const Node& node = *net.plan().calls[i].node;
      const Decodable* layer = AsDecodable(node);
      if (layer == nullptr) continue;
      const auto [entry, fresh] = states_.try_emplace(node.name);
      Decodable::State& state = entry->second;
      const Declaration& declared = node.declared;
      if (fresh) state = layer->NewState(context_, chunk_, declared.setting.dtype, net.device());
      ops[i].run = Adapt(net.bindings()[i], declared, false, Blob(),
                         [layer, &state](const Pass& pass) { layer->Decode(pass, state); });
    }
    return ops;
  }
  std::vector<Op> StepOps() {
    std::vector<Op> ops = OpsOf(one_step_);
    ops.push_back({"sample", [this](const StepRecord* record) {
                     sampler_.Draw(record, 0, one_step_.inputs()[0].data.features);
                   }});
    return ops;
  }
  // A prompt's scores are not wanted.
  std::vector<Op> PromptOps() {
    std::vector<Op> ops = OpsOf(prompt_);
    while (!ops.empty() && AsDecodable(*prompt_.plan().calls[ops.size() - 1].node) == nullptr)
      ops.pop_back();
    return ops;
  }

  int64_t context_, chunk_;
  int64_t cached_ = 0;  // Steps.
  const NeuralNet& one_step_;
  const NeuralNet& prompt_;
  Sampler sampler_;
  std::map<std::string, Decodable::State> states_;  // By layer.
  Replayer steps_, chunks_;
};

}  // namespace

std::unique_ptr<Decoder> Decoder::For(LoadedNet& model, const Options& options) {
  // With no table of positions, only this bounds the cache of a very long text.
  constexpr int64_t kDefaultContext = 8192;
  const LanguageModel net(model.job());
  const std::optional<int64_t> most = MostCachedSteps(net, model);
  if (options.context > most.value_or(net.trained_steps())) {
    Fail("the context is {} tokens, and the model takes at most {}", options.context,
         most.value_or(net.trained_steps()));
  }
  if (!most) return std::make_unique<WholeRowDecoder>(model, net, options);
  const int64_t own = net.reads_characters() ? net.trained_steps()
                      : *most < INT64_MAX    ? *most
                                             : std::max(kDefaultContext, net.trained_steps());
  return std::make_unique<CachingDecoder>(
      model, net, options, std::min(options.context > 0 ? options.context : own, options.total));
}

}  // namespace lamina
