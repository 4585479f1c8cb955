// A formula's kernels against its graph, taken node by node, and its gradients against finite
// differences.
#include <numeric>

#include "formula/random_formula.h"
#include "lamina/gradient_check.h"
#include "layers/formula/bound_formula.h"
#include "support/fixtures.h"
#include "support/layers.h"

namespace lamina::test {
namespace {

// Each node as a dense tensor in fp64, with no schedule.
std::vector<double> EvaluateNodeByNode(const BoundFormula& bound, const std::vector<Blob>& inputs) {
  using Kind = formula::Node::Kind;
  const auto shape_of = [&](int id) {
    const formula::Node& node = bound.graph[id];
    return formula::RowOf(node.extents).Batched(node.batched() ? inputs[0].shape()[0] : 1);
  };
  // Where element i of one tensor lies in another that broadcasts to it.
  const auto place = [](const Shape& whole, int64_t i, const Shape& part) {
    int64_t at = 0;
    for (int64_t axis = whole.rank(), stride = 1; axis-- > 0; i /= whole.dims()[axis]) {
      at += i % whole.dims()[axis] % part.dims()[axis] * stride;
      stride *= part.dims()[axis];
    }
    return at;
  };
  std::vector<std::vector<double>> values;
  for (int id = 0; id <= bound.result.id; ++id) {
    const formula::Node& node = bound.graph[id];
    const Shape shape = shape_of(id);
    std::vector<Shape> shapes;
    for (const int argument : node.arguments) shapes.push_back(shape_of(argument));
    std::vector<double> own(shape.size(), node.kind == Kind::kMax ? -HUGE_VAL : 0);
    if (node.kind == Kind::kNumber) own = {node.number()};
    if (node.kind == Kind::kInput) own = inputs[node.payload].ToVector<double>();
    for (int64_t i = 0; node.reduces() && i < shapes[0].size(); ++i) {
      double& total = own[place(shapes[0], i, shape)];
      const double term = values[node.arguments[0]][i];
      total = node.kind == Kind::kSum ? total + term : std::max(total, term);
    }
    for (int64_t i = 0; !node.reduces() && !shapes.empty() && i < shape.size(); ++i) {
      std::array<double, 3> x{};
      for (size_t a = 0; a < shapes.size(); ++a)
        x[a] = values[node.arguments[a]][place(shape, i, shapes[a])];
      own[i] = formula::Evaluate(node.function, x[0], x[1], x[2]);
    }
    values.push_back(std::move(own));
  }
  return values.back();
}

class Formulas : public DeviceTest {
 protected:
  void ExpectRight(const RandomFormula& drawn, uint64_t seed) const {
    const std::string text = drawn.Layer(seed % 4 == 3 ? "kFormulaLoss" : "kFormula");
    SCOPED_TRACE(text + " on " + drawn.sources[0].shape.ToString() + " and " +
                 drawn.sources[1].shape.ToString());
    const LoneLayer layer(ParseLayer(text), drawn.sources,
                          {.device = &device(), .dtype = DType::kFloat64});
    std::vector<Blob> inputs;
    for (const auto& blobs : {layer.blobs().sources, layer.blobs().params}) {
      for (const std::optional<Blob>& blob : blobs) {
        inputs.push_back(RandomBlob(blob->shape(), inputs.size(), DType::kFloat64));
        blob->CopyFrom(inputs.back());
      }
    }
    const std::vector<FormulaPart> parts{
        {{drawn.expression, {"x", "y"}, {}, {{"p", drawn.params[0], 0}, {"q", drawn.params[1], 0}}},
         {{0}, {1}}}};
    const std::vector<double> expected = EvaluateNodeByNode(
        BoundFormula(parts, {drawn.sources[0].shape.Row(), drawn.sources[1].shape.Row()}), inputs);
    layer.Forward();
    if (const std::optional<double> loss = layer.Mean("loss")) {
      EXPECT_NEAR(*loss, std::reduce(expected.begin(), expected.end()) / std::ssize(expected),
                  1e-11);
    } else {
      EXPECT_TRUE(
          Near(*layer.blobs().outputs[0], Blob::From(drawn.sources[0].shape, expected), 1e-11));
    }
    const GradientReport report = CheckGradients(text, drawn.sources, device(), seed);
    EXPECT_TRUE(report) << report.message;
  }

  // A GPU compiles several kernels for each.
  uint64_t Trials(uint64_t on_cpu) const { return &device() == &Cpu() ? on_cpu : on_cpu / 10; }
};
LAMINA_ON_EACH_DEVICE(Formulas);

TEST_P(Formulas, RandomOnesMatchTheirGraphsAndFiniteDifferences) {
  for (uint64_t seed = 0; seed < Trials(300); ++seed) {
    std::vector<int64_t> dims(2 + seed % 3);
    for (size_t axis = 0; axis < dims.size(); ++axis)
      dims[axis] = static_cast<int64_t>(1 + Random(seed).Bits(axis) % 6);
    ExpectRight(RandomFormula(seed, Shape(dims)), seed);
  }
}

// Lines of several segments, tiles and warps; many short ones; and many rows to a split.
TEST_P(Formulas, SoDoThoseOnShapesThatTakeOtherLoops) {
  const std::vector<Shape> shapes{{3, 1030},   {2, 9000},   {700, 3},      {2, 520, 4},
                                  {3, 5, 600}, {40, 8, 16}, {3, 2, 33, 12}};
  for (uint64_t seed = 0; seed < std::max<uint64_t>(Trials(28), shapes.size()); ++seed)
    ExpectRight(RandomFormula(1000 + seed, shapes[seed % shapes.size()]), seed);
}

// On a GPU, the params' gradients then have a kernel of their own.
TEST_P(Formulas, NormsOverVeryLongLinesMatchFiniteDifferences) {
  for (const auto& [text, shape] : std::vector<std::pair<std::string, Shape>>{
           {"type: kGroupNorm groupnorm_conf { groups: 2 }", {3, 8, 70, 60}},
           {"type: kRMSNorm", {5, 17000}}}) {
    const GradientReport report = CheckGradients(text, {{shape}}, device(), 1);
    EXPECT_TRUE(report) << text << ": " << report.message;
  }
}

TEST_P(Formulas, PaddingCountsInNothingWhateverItHolds) {
  const LoneLayer layer(
      ParseLayer("type: kFormula formula_conf { expression: 'log(x) * w' learn { name: 'w' } }"),
      {{{3, 2}}}, {.device = &device()});
  layer.blobs().sources[0]->CopyFrom(Blob::From<float>({3, 2}, {1, 2, 4, 1, 0, NAN}));
  layer.blobs().params[0]->CopyFrom(Blob::From<float>({1}, {2}));
  layer.blobs().output_grads[0]->CopyFrom(Blob::From<float>({3, 2}, {1, 1, 1, 1, 0, 0}));
  layer.SetRealRows(2);
  layer.Forward();
  layer.Backward();
  const double ln2 = std::numbers::ln2;
  EXPECT_TRUE(Near(*layer.blobs().outputs[0],
                   Blob::From<double>({3, 2}, {0, 2 * ln2, 4 * ln2, 0, 0, 0}), 1e-6));
  EXPECT_TRUE(
      Near(*layer.blobs().source_grads[0], Blob::From<double>({3, 2}, {2, 1, 0.5, 2, 0, 0}), 1e-6));
  EXPECT_TRUE(Near(*layer.blobs().param_grads[0], Blob::From<double>({1}, {3 * ln2}), 1e-6));
}

TEST_P(Formulas, TheMeanOfMillionsOfRowsKeepsItsDigits) {
  const Shape shape{1 << 25, 1};
  const LoneLayer layer(ParseLayer("type: kFormulaLoss formula_conf { expression: 'x + 1.1' }"),
                        {{shape}}, {.phase = Phase::kTest, .device = &device()});
  layer.Forward();
  EXPECT_NEAR(*layer.Mean("loss"), 1.1, 1e-5);
}

TEST_P(Formulas, TheLongestOneRuns) {
  std::string expression = "a = x; ";
  for (int i = 0; i < 85; ++i) expression += "a = sin(a) * w + x; ";
  const GradientReport report =
      CheckGradients("type: kFormula formula_conf { expression: '" + expression +
                         "a' learn { name: 'w' init: 0.3 } }",
                     {{{2, 1}}}, device());
  EXPECT_TRUE(report) << report.message;
}

}  // namespace
}  // namespace lamina::test
