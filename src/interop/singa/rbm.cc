#include <algorithm>

#include "base/fail.h"
#include "interop/singa/steps.h"

namespace lamina::singa {

// The visible layer becomes the whole machine, and the hidden one a view of its output.
void JoinRbms(const Job& job, Layers& layers) {
  const AlgProto& algorithm = job.proto().train_one_batch();
  for (PlacedLayer& layer : layers) {
    LayerProto& visible = layer.conf;
    if (visible.type() != kRBMVis) continue;
    const std::string place = PlaceOf(job, layer);
    if (algorithm.alg() != kCD) Fail("{}: an RBM needs train_one_batch {{ alg: kCD }}", place);
    const auto is_hidden = [&](const std::string& name) {
      const std::vector<PlacedLayer*> found = Named(layers, name, visible);
      return found.size() == 1 && found[0]->conf.type() == kRBMHid;
    };
    auto& sources = *visible.mutable_srclayers();
    const auto named = std::find_if(sources.begin(), sources.end(), is_hidden);
    if (sources.size() != 2 || named == sources.end())
      Fail("{}: its sources must be its input and its kRBMHid", place);
    LayerProto& hidden = Named(layers, *named, visible)[0]->conf;
    sources.erase(named);
    if (hidden.rbm_conf().hdim() != visible.rbm_conf().hdim()) {
      Fail("{}: its hdim is {}, and that of \"{}\" is {}", place, visible.rbm_conf().hdim(),
           hidden.name(), hidden.rbm_conf().hdim());
    }
    if (visible.param_size() > 2 || hidden.param_size() > 2)
      Fail("{}: each side of an RBM has two params", place);
    for (LayerProto* side : {&visible, &hidden}) {
      while (side->param_size() < 2) side->add_param();
      if (!side->rbm_conf().bias_term()) HoldAtZero(*side->mutable_param(1));
    }
    // Either side may be the one that owns the weight.
    if (visible.param(0).has_share_from() &&
        visible.param(0).share_from() == hidden.param(0).name())
      *visible.mutable_param(0) = hidden.param(0);
    *visible.add_param() = hidden.param(1);
    visible.set_type(kRBM);
    visible.mutable_rbm_conf()->clear_bias_term();
    visible.mutable_rbm_conf()->set_gaussian(hidden.rbm_conf().gaussian());
    visible.mutable_rbm_conf()->set_cd_k(algorithm.cd_conf().cd_k());
    MakeView(hidden, visible.name());
  }
  bool has_rbm = false;
  for (PlacedLayer& layer : layers) {
    if (layer.conf.type() == kRBMHid)
      Fail("{}: no kRBMVis names it as a source", PlaceOf(job, layer));
    has_rbm = has_rbm || layer.conf.type() == kRBM;
    if (algorithm.alg() == kCD && layer.conf.type() != kRBM && !IsInput(layer.conf))
      layer.conf.set_frozen(true);
  }
  if (algorithm.alg() == kCD && !has_rbm)
    Fail("{}: kCD needs kRBMVis and kRBMHid layers", job.Where("train_one_batch"));
}

}  // namespace lamina::singa
