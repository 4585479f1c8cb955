// kFormula and kFormulaLoss, whose expression the job gives.
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "formula/tokens.h"
#include "lamina/job.pb.h"
#include "layers/formula/formula_layer.h"

namespace lamina {
namespace {

constexpr int kMostSourcesAndParams = 24;

void CheckFormulaNames(const Formula& formula, const FormulaProto& conf) {
  std::vector<std::string> names = formula.inputs;
  for (const LearnProto& param : conf.learn()) names.push_back(param.name());
  if (names.size() > kMostSourcesAndParams) {
    Fail("it has {} sources and params, and may have {}; divide it among layers", names.size(),
         kMostSourcesAndParams);
  }
  for (const ConstantProto& constant : conf.constant()) names.push_back(constant.name());
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (!formula::IsName(name)) {
      Fail("{:?} cannot be a name in an expression: use letters, digits and _, and no digit first",
           name);
    }
    if (!seen.insert(name).second)
      Fail("\"{}\" is the name of more than one input, learn or constant", name);
  }
}

template <class Base>
class UserFormula : public FormulaBased<Base> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    FormulaBased<Base>::Setup(conf, net);
    const BoundFormula& bound = this->computation_->bound();
    const std::vector<bool> used = formula::NodesUnder({bound.result});
    for (int i = 0; i < std::ssize(bound.params); ++i) {
      if (used[bound.params[i].id]) continue;
      Fail(
          "it learns \"{}\", and the result does not depend on that; use it, or remove its learn "
          "entry",
          conf.formula_conf().learn(i).name());
    }
    for (int i = 0; i < net.num_sources(); ++i) {
      if (used[bound.sources[i].id]) continue;
      Warn("layer \"{}\": its result does not depend on its source \"{}\"", conf.name(),
           this->formula()->inputs[i]);
    }
    for (int id = 0; id < std::ssize(used); ++id) {
      if (used[id] && bound.graph[id].kind == formula::Node::Kind::kDetach)
        net.Declare(Trait::kDetaches);
    }
  }

 protected:
  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    constexpr bool kIsLoss = std::is_same_v<Base, LossLayer>;
    if (!conf.has_formula_conf()) Fail(R"(it needs formula_conf {{ expression: "..." }})");
    const FormulaProto& own = conf.formula_conf();
    Formula formula{own.expression()};
    if (kIsLoss) formula.metrics = {"loss"};
    if (kIsLoss && net.num_sources() > 1) formula.inputs = {"x", "y"};
    if (own.input_size() > 0) formula.inputs = {own.input().begin(), own.input().end()};
    if (std::ssize(formula.inputs) != net.num_sources()) {
      Fail("it has {}, and {} ({}); give formula_conf an input for each source, in order",
           Plural(net.num_sources(), "source"), Plural(std::ssize(formula.inputs), "input name"),
           fmt::join(formula.inputs, ", "));
    }
    CheckFormulaNames(formula, own);
    for (const LearnProto& param : own.learn()) {
      std::vector<int64_t> dims(param.shape().begin(), param.shape().end());
      if (dims == std::vector<int64_t>{-1} && net.source(0).shape.rank() > 1)
        dims[0] = net.source(0).shape[-1];
      if (std::ranges::any_of(dims, [](int64_t size) { return size < 1; })) {
        Fail(
            "\"{}\" needs a shape of sizes above 0, or a lone -1 and a source with an axis of "
            "features",
            param.name());
      }
      formula.params.push_back(
          {param.name(), dims.empty() ? Shape{1} : Shape(dims), param.init(), Shape(dims)});
    }
    for (const ConstantProto& constant : own.constant()) {
      const auto& values = constant.values();
      if (constant.has_value() != values.empty())
        Fail("the constant \"{}\" needs either value or values", constant.name());
      if (values.empty()) {
        formula.numbers[constant.name()] = constant.value();
      } else {
        formula.tables.push_back(
            {constant.name(), {values.size()}, {values.begin(), values.end()}});
      }
    }
    return formula;
  }
};

class FormulaLayer : public UserFormula<NeuronLayer> {};
class FormulaLossLayer : public UserFormula<LossLayer> {};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<FormulaLayer>(
      registry, "kFormula",
      {.summary = "Any expression of its sources and params, such as x * sigmoid(x)",
       .settings = {"formula_conf"}});
  AddForEveryDevice<FormulaLossLayer>(
      registry, "kFormulaLoss",
      {.summary = "The mean of any expression of its source x and the targets y",
       .settings = {"formula_conf"}});
}

}  // namespace lamina
