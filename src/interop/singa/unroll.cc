// SINGA trains through time on a copy of each layer for each step. Where all copies simply read
// their own step, the net becomes one of whole sequences, which is much faster. Any other is
// unrolled.
#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "interop/singa/steps.h"
#include "job/layer_list.h"

namespace lamina::singa {
namespace {

void ClearUnrolling(LayerProto& conf) {
  conf.clear_unroll_len();
  conf.clear_unroll_conn_type();
  conf.clear_shift();
}

std::string CopyName(const std::string& name, int step) {
  return step == 0 ? name : fmt::format("{}#{}", step, name);
}

class Unroller {
 public:
  Unroller(const Job& job, Layers& layers)
      : job_(job), layers_(layers), steps_(job.proto().neuralnet().unroll_len()) {
    for (const PlacedLayer& layer : layers) {
      if (layer.conf.type() == kTextInput)
        sequences_[layer.conf.name()] = layer.conf.text_conf().length();
    }
    for (const PlacedLayer& layer : layers) {
      const LayerProto& conf = layer.conf;
      const std::string source =
          conf.type() == kSplit && conf.srclayers_size() == 1 ? conf.srclayers(0) : "";
      const std::string text = source.ends_with(":1") ? source.substr(0, source.size() - 2) : "";
      if (sequences_.contains(text)) sequences_[conf.name()] = sequences_[text];
      copies_[conf.name()] = IsInput(conf) || sequences_.contains(conf.name()) ? 1
                             : conf.has_unroll_len()                           ? conf.unroll_len()
                                                                               : steps_;
    }
  }

  void Run() {
    const auto suits = [&](const PlacedLayer& layer) { return SuitsSequences(layer.conf); };
    if (steps_ > 1 && std::ranges::all_of(layers_, suits)) {
      for (PlacedLayer& layer : layers_) ToSequences(layer.conf);
      return;
    }
    Layers unrolled;
    for (const PlacedLayer& layer : layers_)
      At(PlaceOf(job_, layer), [&] { AddCopies(layer, unrolled); });
    layers_ = std::move(unrolled);
  }

 private:
  static UnrollConnType Connection(const LayerProto& conf, int source) {
    return source < conf.unroll_conn_type_size() ? conf.unroll_conn_type(source) : kUnrollOneToOne;
  }
  static int Shift(const LayerProto& conf, int source) {
    return source < conf.shift_size() ? conf.shift(source) : 0;
  }

  bool SuitsSequences(const LayerProto& conf) const {
    static const std::set<LayerType> kAtEachStep{
        kOneHot,       kEmbedding,   kGRU,        kInnerProduct,    kReLU,    kSigmoid,
        kSTanh,        kTanh,        kActivation, kCudnnActivation, kDropout, kSoftmax,
        kCudnnSoftmax, kSoftmaxLoss, kAccuracy,   kSplit,           kAdd};
    if (sequences_.contains(conf.name())) return sequences_.at(conf.name()) == steps_;
    if (!kAtEachStep.contains(conf.type()) || copies_.at(conf.name()) != steps_) return false;
    for (int s = 0; s < conf.srclayers_size(); ++s) {
      if (!sequences_.contains(conf.srclayers(s)) &&
          (Connection(conf, s) != kUnrollOneToOne || Shift(conf, s) != 0))
        return false;
    }
    return conf.type() != kGRU || conf.srclayers_size() < 2;
  }

  void ToSequences(LayerProto& conf) const {
    ClearUnrolling(conf);
    if (conf.type() == kInnerProduct && conf.has_innerproduct_conf())
      conf.mutable_innerproduct_conf()->set_axis(-1);
    if (conf.type() == kSoftmax || conf.type() == kCudnnSoftmax)
      conf.mutable_softmax_conf()->set_axis(-1);
    // The copies' losses added up.
    if (conf.type() == kSoftmaxLoss)
      conf.mutable_softmaxloss_conf()->set_scale(conf.softmaxloss_conf().scale() * steps_);
  }

  void AddCopies(const PlacedLayer& layer, Layers& unrolled) const {
    const std::string& name = layer.conf.name();
    if (std::ssize(unrolled) + copies_.at(name) > kMostLayers)
      Fail("unrolling may make at most {} layers", FormatCount(kMostLayers));
    for (int step = 0; step < copies_.at(name); ++step) {
      LayerProto& copy = unrolled.emplace_back(layer).conf;
      ClearUnrolling(copy);
      copy.set_name(CopyName(name, step));
      if (step > 0) copy.set_params_of(name);
      if (!sequences_.contains(name)) Connect(layer.conf, step, copy);
    }
    if (!sequences_.contains(name)) return;
    LayerProto& cut = unrolled.emplace_back(Companion(layer, "steps#" + name, kSlice)).conf;
    cut.add_srclayers(name);
    cut.mutable_slice_conf()->set_slice_dim(1);
    cut.mutable_slice_conf()->set_num_slices(sequences_.at(name));
  }

  void Connect(const LayerProto& conf, int step, LayerProto& copy) const {
    if (conf.srclayers().empty() && copies_.at(conf.name()) > 1)
      Fail("a layer that is unrolled must name its srclayers");
    copy.clear_srclayers();
    for (int s = 0; s < conf.srclayers_size(); ++s) {
      const std::string& source = conf.srclayers(s);
      const int count = copies_.contains(source) ? copies_.at(source) : 1;
      const UnrollConnType connection = Connection(conf, s);
      const int shifted = step - Shift(conf, s);
      if (sequences_.contains(source)) {
        if (shifted >= 0) copy.add_srclayers(fmt::format("steps#{}:{}", source, shifted));
      } else if (connection == kUnrollOneToAll) {
        for (int each = 0; each < count; ++each) copy.add_srclayers(CopyName(source, each));
      } else if (connection == kUnrollFirstToLast && step == 0) {
        copy.add_srclayers(CopyName(source, count - 1));
      } else if (connection == kUnrollOneToOne && shifted >= 0) {
        if (shifted >= count)
          Fail("its copy {} reads that of \"{}\", which has {}; use kUnrollOneToAll", step, source,
               Plural(count, "step"));
        copy.add_srclayers(CopyName(source, shifted));
      }
    }
    if (copy.srclayers().empty() && !conf.srclayers().empty())
      Fail("its copy {} has no source; see unroll_conn_type and shift", step);
    if (conf.type() == kGRU && step > 0 && copy.srclayers_size() == 1)
      copy.add_srclayers(CopyName(conf.name(), step - 1));
  }

  const Job& job_;
  Layers& layers_;
  int steps_;
  std::map<std::string, int> copies_;
  std::map<std::string, int> sequences_;  // The lengths of the texts, and of their labels.
};

}  // namespace

void Unroll(const Job& job, Layers& layers) {
  const auto asks = [](const PlacedLayer& layer) { return layer.conf.unroll_len() > 1; };
  if (job.proto().neuralnet().unroll_len() > 1 || std::ranges::any_of(layers, asks))
    return Unroller(job, layers).Run();
  for (PlacedLayer& layer : layers) {
    if (layer.conf.unroll_conn_type_size() + layer.conf.shift_size() > 0) {
      Warn("{}: unroll_conn_type and shift have no effect without an unroll_len",
           PlaceOf(job, layer));
    }
    ClearUnrolling(layer.conf);
  }
}

}  // namespace lamina::singa
