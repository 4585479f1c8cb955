// The losses on values that are formulas. Each is the mean over all elements.
#include <cmath>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/formula/formula_layer.h"
#include "layers/loss/loss_formulas.h"

namespace lamina {
namespace {

class MaeLossLayer : public FormulaBased<LossLayer> {
  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    return AsLossOfValues(
        {.expression = "e = x - y; rmse = e * e; loss = abs(e)", .metrics = {"rmse"}}, net,
        conf.maeloss_conf().scale());
  }
};

class HuberLossLayer : public FormulaBased<LossLayer> {
  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    return AsLossOfValues({.expression = "e = abs(x - y); rmse = e * e; loss = where(e < delta, "
                                         "rmse / 2, delta * (e - delta / 2))",
                           .numbers = {{"delta", conf.huberloss_conf().delta()}},
                           .metrics = {"rmse"}},
                          net, conf.huberloss_conf().scale());
  }
};

// As PyTorch's poisson_nll_loss, it leaves out the term that depends on the target alone.
class PoissonLossLayer : public FormulaBased<LossLayer> {
  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    const PoissonLossProto& own = conf.poissonloss_conf();
    Formula formula =
        AsLossOfValues({own.log_input() ? "loss = exp(x) - y * x" : "loss = x - y * log(x + 1e-8)"},
                       net, own.scale());
    net.DeclareRange(1, {0, HUGE_VAL});
    return formula;
  }
};

// With several quantiles, one target serves all the positions along the last axis.
class QuantileLossLayer : public FormulaBased<LossLayer> {
  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    const QuantileLossProto& own = conf.quantileloss_conf();
    Formula formula{"e = y - x; loss = max(q * e, (q - 1) * e)"};
    const int count = own.quantile_size();
    if (count <= 1) {
      formula.numbers["q"] = count == 0 ? 0.5 : own.quantile(0);
      return AsLossOfValues(std::move(formula), net, own.scale());
    }
    const Shape& x = net.source(0).shape;
    if (x.rank() < 2 || x[-1] != count)
      Fail("it has {0} quantiles, so the last axis of its first source needs the size {0}", count);
    formula.tables.push_back({"q", {count}, {own.quantile().begin(), own.quantile().end()}});
    std::vector<int64_t> targets = x.Row().dims();
    targets.back() = 1;
    if (net.source(1).shape.size() * count != x.size())
      return AsLossOfValues(std::move(formula), net, own.scale());
    return AsLoss(std::move(formula), net, Shape(targets), own.scale());
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<MaeLossLayer>(registry, "kMAELoss",
                                  {.summary = "The mean absolute error against targets (L1 loss)",
                                   .settings = {"maeloss_conf"}});
  AddForEveryDevice<HuberLossLayer>(
      registry, "kHuberLoss",
      {.summary = "Squared for small errors and linear for large ones",
       .settings = {"huberloss_conf"}});
  AddForEveryDevice<PoissonLossLayer>(
      registry, "kPoissonLoss",
      {.summary = "The negative log-likelihood of counts", .settings = {"poissonloss_conf"}});
  AddForEveryDevice<QuantileLossLayer>(
      registry, "kQuantileLoss",
      {.summary = "The pinball loss, which predicts quantiles of the target",
       .settings = {"quantileloss_conf"}});
}

}  // namespace lamina
