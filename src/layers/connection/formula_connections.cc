// The connection layers that are formulas.
#include <fmt/ranges.h>

#include <set>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/formula/formula_layer.h"

namespace lamina {
namespace {

class MultiplyLayer : public FormulaBased<ConnectionLayer> {
  Formula Define(const LayerProto&, SetupContext& net) const override {
    if (net.num_sources() < 2) Fail("it multiplies two or more sources; name them in srclayers");
    return OfAllSources(net.num_sources(), " * ");
  }
};

class ReduceLayer : public FormulaBased<ConnectionLayer> {
  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    static const std::map<int, const char*> kReductions{{ReduceProto::MEAN, "mean"},
                                                        {ReduceProto::SUM, "sum"},
                                                        {ReduceProto::MAX, "amax"},
                                                        {ReduceProto::MIN, "amin"}};
    const ReduceProto& own = conf.reduce_conf();
    const Shape& x = net.source(0).shape;
    std::set<int> axes;
    for (const int axis : own.axis()) axes.insert(ResolveRowAxis(x, axis, "axis"));
    if (axes.empty()) axes.insert(ResolveRowAxis(x, -1, "axis"));
    Formula formula{fmt::format("{}(x, {})", kReductions.at(own.method()), fmt::join(axes, ", "))};
    std::vector<int64_t> left;
    for (int axis = 1; axis < x.rank(); ++axis) {
      if (!axes.contains(axis)) left.push_back(x[axis]);
    }
    if (!own.keep_dims()) formula.output_view = Shape(left);
    return formula;
  }
};

// Its source only tells it the batch size.
class ParameterLayer : public FormulaBased<ConnectionLayer> {
  Formula Define(const LayerProto& conf, SetupContext&) const override {
    const ParameterProto& own = conf.parameter_conf();
    const Shape shape = own.shape().empty()
                            ? Shape{1}
                            : Shape(std::vector<int64_t>(own.shape().begin(), own.shape().end()));
    return {.expression = "weight", .params = {{"weight", shape, own.initial()}}};
  }
};

class StopGradientLayer : public FormulaBased<ConnectionLayer> {
  Formula Define(const LayerProto&, SetupContext& net) const override {
    net.Declare(Trait::kDetaches);
    return {"detach(x)"};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<MultiplyLayer>(
      registry, "kMultiply",
      {.summary = "Multiplies two or more sources element by element, with broadcasting"});
  AddForEveryDevice<ReduceLayer>(
      registry, "kReduce",
      {.summary = "The mean, sum, maximum or minimum over some axes", .settings = {"reduce_conf"}});
  AddForEveryDevice<ParameterLayer>(
      registry, "kParameter",
      {.summary = "A learned tensor, the same for each row; it needs no source",
       .settings = {"parameter_conf"}});
  AddForEveryDevice<StopGradientLayer>(
      registry, "kStopGradient",
      {.summary = "Passes its source on, and no gradient back (detach)"});
}

}  // namespace lamina
