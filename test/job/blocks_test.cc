#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "data/array_file.h"
#include "job/block_library.h"
#include "job/net_spec.h"
#include "job/parse.h"
#include "job/validate.h"
#include "model/model_file.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

constexpr const char* kBlocks = R"(block { name: "dense"
    layer { name: "fc" type: kInnerProduct innerproduct_conf { bias_term: false } }
    layer { name: "act" type: kReLU } }
  block { name: "skip"
    layer { name: "body" block: "dense" }
    layer { name: "sum" type: kAdd srclayers: ["body", "input"] } }
)";

using Blocks = FolderTest;

// Each layer of a net, with its sources.
std::vector<std::string> SourcesOfLayers(const Job& job, Phase phase = Phase::kTrain) {
  const NetSpec net = *SelectNet(Validated(job), phase);
  std::vector<std::string> lines;
  for (const LayerSpec& layer : net.layers) {
    std::string& line = lines.emplace_back(layer.name());
    for (const Link& source : layer.sources) line += " " + net.layers[source.layer].name();
  }
  return lines;
}

TEST_F(Blocks, NestRepeatAndAreReadByName) {
  const Job job = ToyJob({}, std::string(kBlocks) + R"(
    layer { name: "r" block: "skip" repeat: 2 innerproduct_conf { num_output: 6 } }
    layer { name: "both" type: kAdd srclayers: ["r", "r.0"] })");
  EXPECT_THAT(
      SourcesOfLayers(job),
      ElementsAre("data", "r.0.body.fc data", "r.0.body.act r.0.body.fc",
                  "r.0.sum r.0.body.act data", "r.1.body.fc r.0.sum", "r.1.body.act r.1.body.fc",
                  "r.1.sum r.1.body.act r.0.sum", "both r.1.sum r.0.sum"));
}

TEST_F(Blocks, TakeSettingsFromTheirUseAndFromOverrides) {
  const std::string layers = std::string(kBlocks) + R"(
    layer { name: "a" block: "dense" repeat: 2 frozen: true innerproduct_conf { num_output: 4 bias_term: true } })";
  const Job job = Validated(ToyJob(
      {"layer.a.innerproduct_conf.num_output=5", "layer.a.1.fc.innerproduct_conf.num_output=7"},
      layers));
  const auto& made = job.proto().neuralnet().layer();
  EXPECT_EQ(PrintText(made[2].innerproduct_conf()), "num_output: 5\nbias_term: false\n");
  EXPECT_EQ(made[4].innerproduct_conf().num_output(), 7);
  EXPECT_TRUE(made[4].frozen());
  EXPECT_FALSE(made[3].has_innerproduct_conf());
}

TEST_F(Blocks, MayBeginAndEndWithLayersOfOneNet) {
  const Job job = ToyJob({}, R"(block { name: "b"
      layer { name: "in" type: kDropout include: kTrain }
      layer { name: "act" type: kTanh }
      layer { name: "out" type: kDropout include: kTrain } }
    layer { name: "other" type: kReLU }
    layer { name: "u" block: "b" repeat: 2 srclayers: "data" }
    layer { name: "last" type: kReLU srclayers: "u" })");
  EXPECT_THAT(
      SourcesOfLayers(job, Phase::kTest),
      ElementsAre("data", "other data", "u.0.input data", "u.0.act u.0.input", "u.0 u.0.act",
                  "u.1.input u.0", "u.1.act u.1.input", "u.1 u.1.act", "last u.1"));
  EXPECT_THAT(SourcesOfLayers(job), testing::IsSupersetOf({"u.0.in u.0.input", "u.0 u.0.out"}));
}

TEST_F(Blocks, TakeOnePartOfASlice) {
  const Job job = ToyJob({}, std::string(kBlocks) + R"(
    layer { name: "cut" type: kSlice slice_conf { slice_dim: 1 num_slices: 2 } }
    layer { name: "r" block: "skip" innerproduct_conf { num_output: 3 } })");
  EXPECT_THAT(SourcesOfLayers(job),
              testing::IsSupersetOf({"r.input cut", "r.sum r.body.act r.input"}));
}

TEST_F(Blocks, TieTheirOwnParamsAndKeepTheirOwnWindows) {
  const Job job = Validated(ToyJob({}, R"(block { name: "b"
      layer { name: "a" type: kConvolution convolution_conf { kernel_x: 1 } param { name: "w" } }
      layer { name: "b" type: kConvolution param { share_from: "w" } param { share_from: "a.bias" } }
      layer { name: "c" type: kConvolution param { share_from: "outside.weight" } } }
    layer { name: "u" block: "b" convolution_conf { kernel: 7 } })"));
  const auto& made = job.proto().neuralnet().layer();
  EXPECT_EQ(PrintText(made[2].convolution_conf()), "kernel_x: 1\nkernel_y: 7\n");
  EXPECT_EQ(made[2].param(0).name(), "u.w");
  EXPECT_EQ(made[3].param(0).share_from(), "u.w");
  EXPECT_EQ(made[3].param(1).share_from(), "u.a.bias");
  EXPECT_EQ(made[4].param(0).share_from(), "outside.weight");
}

TEST_F(Blocks, MistakesNameTheirLines) {
  const auto refusal = [](const std::string& more) {
    return ErrorOf([&] { SourcesOfLayers(ToyJob({}, kBlocks + more)); });
  };
  EXPECT_THAT(refusal(R"(layer { name: "a" block: "dence" })"),
              Mentions("toy.conf:12", "did you mean \"dense\""));
  EXPECT_THAT(refusal(R"(layer { name: "a" block: "dense" })"),
              Mentions("toy.conf:7", "a.fc", "num_output"));
  EXPECT_THAT(refusal(R"(layer { name: "a" block: "dense" type: kReLU })"), HasSubstr("no type"));
  EXPECT_THAT(refusal(R"(layer { name: "a" type: kReLU }
                         layer { name: "a" block: "dense" innerproduct_conf { num_output: 2 } })"),
              HasSubstr("a layer of this name already"));
  EXPECT_THAT(refusal(R"(layer { name: "a" type: kReLU repeat: 2 })"),
              HasSubstr("repeat needs a block"));
  EXPECT_THAT(refusal(R"(layer { name: "a" block: "dense" repeat: 2000000000 })"),
              HasSubstr("at most 100,000"));
  EXPECT_THAT(
      refusal(
          R"(block { name: "o" layer { name: "a" block: "o" } } layer { name: "a" block: "o" })"),
      HasSubstr("holds itself"));
}

// After the toy job's two input layers, so that the first of these is on line 6.
std::string RefusalOfLayers(const std::string& layers) {
  return ErrorOf([&] { SourcesOfLayers(ToyJob({}, layers)); });
}

LayerProto ExpandedLayer(const Job& job, const std::string& name) {
  const Job expanded = Validated(job);
  for (const LayerProto& layer : expanded.proto().neuralnet().layer()) {
    if (layer.name() == name) return layer;
  }
  ADD_FAILURE() << "no layer " << name;
  return {};
}

int OutputsOfLayer(const Job& job, const std::string& name) {
  return ExpandedLayer(job, name).innerproduct_conf().num_output();
}

constexpr const char* kWide = R"(block { name: "wide" arg: ["width = 4", "hidden = 2 * width"]
    layer { name: "fc1" type: kInnerProduct set: "innerproduct_conf.num_output = hidden" }
    layer { name: "fc2" type: kInnerProduct set: "innerproduct_conf.num_output = width" } }
)";

TEST_F(Blocks, ArgumentsHaveDefaultsAndPassThroughNestedBlocks) {
  const Job job = ToyJob({}, std::string(kWide) + R"(
    block { name: "outer" arg: "width" layer { name: "w" block: "wide" arg: "width = width + 1" } }
    layer { name: "a" block: "wide" }
    layer { name: "b" block: "wide" arg: "width=10" }
    layer { name: "c" block: "wide" arg: " hidden = max(0.1 * 30, 2) " }
    layer { name: "d" block: "outer" arg: "width = 6" })");
  EXPECT_EQ(OutputsOfLayer(job, "a.fc1"), 8);
  EXPECT_EQ(OutputsOfLayer(job, "b.fc1"), 20);
  EXPECT_EQ(OutputsOfLayer(job, "c.fc1"), 3);
  EXPECT_EQ(OutputsOfLayer(job, "c.fc2"), 4);
  EXPECT_EQ(OutputsOfLayer(job, "d.w.fc1"), 14);
}

TEST_F(Blocks, SetWritesEveryKindOfField) {
  const Job job = ToyJob({}, R"conf(block { name: "b"
      arg: ["act = kTanh", "bias = false", "rest = [2, -1]", "file = 'a b.npy'", "n = 4"]
      layer { name: "l" reshape_conf { shape: 9 } param { name: "w" }
              formula_conf { expression: "x * k" constant { name: "k" value: 1 } }
              set: ["type = act", "innerproduct_conf.bias_term = bias", "frozen = n > 3"]
              set: ["innerproduct_conf.num_output = n", "reshape_conf.shape = [min(n, 3), rest]"]
              set: ["param.w.init.std = 1 / sqrt(n)", "param.1.init.type = kUniform"]
              set: ["formula_conf.constant.k.value = n / 3", "params_of = file"] } }
    layer { name: "u" block: "b" arg: "act = kSigmoid" })conf");
  const LayerProto made = ExpandedLayer(job, "u.l");
  EXPECT_EQ(made.type(), kSigmoid);
  EXPECT_FALSE(made.innerproduct_conf().bias_term());
  EXPECT_TRUE(made.frozen());
  EXPECT_THAT(made.reshape_conf().shape(), ElementsAre(3, 2, -1));
  EXPECT_EQ(made.param(0).init().std(), 0.5);
  EXPECT_EQ(made.param(1).init().type(), kUniform);
  EXPECT_EQ(made.formula_conf().constant(0).value(), 4.0 / 3);
  EXPECT_EQ(made.params_of(), "a b.npy");
  EXPECT_EQ(made.set_size(), 0);
}

TEST_F(Blocks, AnArgumentMayBeAPluginsLayerType) {
  WriteBytes("toy.conf", ToyJobText(R"(import: "mlp"
    layer { name: "a" block: "dense" arg: ["width = 3", "activation = swish"] }
    layer { name: "loss" type: kSoftmaxLoss })"));
  const Outcome outcome = Shell("lamina check toy.conf --device cpu --plugin " +
                                (BuildFolder() / "lib/test-plugins/libswish_cpu.so").string());
  EXPECT_THAT(outcome.out, testing::ContainsRegex("a.act +swish")) << outcome.err;
}

TEST_F(Blocks, IndexCountsTheInnermostRepeat) {
  const Job job = ToyJob({}, std::string(kWide) + R"(
    block { name: "stack" arg: ["depth", "unit = wide"]
      layer { name: "head" block: "wide" arg: "width = 1 + index" }
      layer { set: ["block = unit", "repeat = depth", "frozen = index == 1"] arg: "width = 10 + index" } }
    layer { name: "s" block: "stack" repeat: 3 arg: "depth = index" })");
  EXPECT_THAT(SourcesOfLayers(job),
              testing::IsSupersetOf({"s.1.head.fc1 s.0.head.fc2", "s.2.head.fc1 s.1.0.fc2"}));
  EXPECT_EQ(OutputsOfLayer(job, "s.2.head.fc2"), 3);
  EXPECT_EQ(OutputsOfLayer(job, "s.2.0.fc2"), 10);
  EXPECT_EQ(OutputsOfLayer(job, "s.2.1.fc2"), 11);
  EXPECT_FALSE(ExpandedLayer(job, "s.1.0.fc2").frozen());
  EXPECT_TRUE(ExpandedLayer(job, "s.2.1.fc2").frozen());
}

TEST_F(Blocks, ALayerThatIsLeftOutPassesOnItsFirstSource) {
  const std::string block =
      R"(block { name: "b" arg: ["first = true", "side = true", "last = true"]
      layer { name: "in" type: kTanh when: "first" }
      layer { name: "body" type: kReLU }
      layer { name: "side" type: kTanh srclayers: "input" when: "side" }
      layer { name: "next" type: kReLU }
      layer { name: "sum" type: kAdd srclayers: ["body", "next", "in"] when: "last" } }
    layer { name: "other" type: kReLU })";
  const auto wiring = [&](const std::string& args) {
    return SourcesOfLayers(ToyJob({}, block + R"(layer { name: "u" block: "b" srclayers: "data" )" +
                                          args + R"(} layer { name: "end" type: kReLU })"));
  };
  EXPECT_THAT(wiring(R"(arg: ["first = false", "side = 0"])"),
              ElementsAre("data", "other data", "u.body data", "u.next data",
                          "u.sum u.body u.next data", "end u.sum"));
  EXPECT_THAT(wiring(R"(arg: "last = false")"),
              ElementsAre("data", "other data", "u.in data", "u.body u.in", "u.side data",
                          "u.next u.side", "end u.body"));
}

TEST_F(Blocks, WhenPicksOneOfTwoLayersOrNone) {
  const std::string layers = R"(block { name: "b" arg: "kind"
      layer { name: "act" type: kTanh srclayers: "input" when: "kind == soft" }
      layer { name: "act" type: kReLU srclayers: "input" when: "index == 0 && kind != soft && kind == 'hard'" } }
    layer { name: "u" block: "b" arg: "kind = soft" }
    layer { name: "v" block: "b" arg: "kind = hard" }
    layer { name: "w" block: "b" arg: "kind = none" }
    layer { name: "end" type: kAdd srclayers: ["u", "w"] })";
  const Job job = ToyJob({}, layers);
  EXPECT_THAT(SourcesOfLayers(job),
              ElementsAre("data", "u.act data", "v.act u.act", "end u.act v.act"));
  EXPECT_EQ(ExpandedLayer(job, "u.act").type(), kTanh);
  EXPECT_EQ(ExpandedLayer(job, "v.act").type(), kReLU);
  EXPECT_THAT(SourcesOfLayers(ToyJob({"layer.u.when=false"}, layers)),
              ElementsAre("data", "v.act data", "end data v.act"));
}

TEST_F(Blocks, AViewStaysWhereNoOneSourceCanTakeItsPlace) {
  const Job job = ToyJob({}, R"(output: ["named", "use"]
    block { name: "b" layer { name: "act" type: kReLU } }
    layer { name: "drop" type: kDropout include: kTrain }
    layer { name: "varies" type: kReLU when: "0" }
    layer { name: "cut" type: kSlice slice_conf { slice_dim: 1 num_slices: 2 } }
    layer { name: "part" type: kReLU when: "0" }
    layer { name: "twice" type: kAdd srclayers: ["part", "part"] }
    layer { name: "named" type: kReLU srclayers: "varies" when: "0" }
    layer { name: "use" block: "b" })");
  EXPECT_THAT(SourcesOfLayers(job), testing::Contains("varies drop"));
  EXPECT_THAT(SourcesOfLayers(job, Phase::kTest),
              ElementsAre("data", "varies data", "cut varies", "part cut", "twice part part",
                          "named varies", "use.act named", "use use.act"));
}

TEST_F(Blocks, HaveSeveralInputsOfWhichARepeatReplacesTheFirst) {
  const std::string blocks = std::string(kBlocks) + R"(
    block { name: "mix" input: ["x", "memory"]
      layer { name: "own" block: "dense" innerproduct_conf { num_output: 6 } }
      layer { name: "sum" type: kAdd srclayers: ["own", "memory", "x"] } }
    layer { name: "m" type: kTanh })";
  EXPECT_THAT(
      SourcesOfLayers(ToyJob(
          {}, blocks + R"(layer { name: "u" block: "mix" repeat: 2 srclayers: ["data", "m"] })")),
      ElementsAre("data", "m data", "u.0.own.fc data", "u.0.own.act u.0.own.fc",
                  "u.0.sum u.0.own.act m data", "u.1.own.fc u.0.sum", "u.1.own.act u.1.own.fc",
                  "u.1.sum u.1.own.act m u.0.sum"));
  EXPECT_THAT(SourcesOfLayers(ToyJob({}, blocks + R"(
                layer { name: "cut" type: kSlice slice_conf { slice_dim: 1 num_slices: 2 } }
                layer { name: "u" block: "mix" srclayers: ["cut", "cut"] })")),
              testing::IsSupersetOf(
                  {"u.x cut", "u.memory cut", "u.own.fc u.x", "u.sum u.own.act u.memory u.x"}));
  EXPECT_THAT(RefusalOfLayers(blocks + R"(layer { name: "u" block: "mix" srclayers: "m" })"),
              HasSubstr("has 2 inputs (x, memory), and srclayers names 1"));
  EXPECT_THAT(RefusalOfLayers(R"(block { name: "b" input: "x" layer { name: "x" type: kReLU } })"),
              Mentions("toy.conf:6", "its input \"x\" has the name of"));
}

TEST_F(Blocks, OverridesChangeArgumentsAndExpandedLayersInAnyOrder) {
  WriteBytes("toy.conf", ToyJobText(std::string(kWide) + R"(
    layer { name: "a" block: "wide" arg: ["width = 5", "hidden = 7"] }
    layer { name: "b" block: "wide" })"));
  const Job job = Job::FromFile(
      "toy.conf",
      {"layer.a.fc2.innerproduct_conf.num_output=9", "layer.a.arg.width=max(6, 2)",
       "layer.a.arg.hidden=", "layer.b.arg.hidden=11", "neuralnet.block.wide.arg.width=3"});
  EXPECT_EQ(OutputsOfLayer(job, "a.fc1"), 12);
  EXPECT_EQ(OutputsOfLayer(job, "a.fc2"), 9);
  EXPECT_EQ(OutputsOfLayer(job, "b.fc1"), 11);
  EXPECT_EQ(OutputsOfLayer(job, "b.fc2"), 3);

  const auto refusal = [](const std::string& assignment) {
    return ErrorOf([&] { Validated(Job::FromFile("toy.conf", {assignment})); });
  };
  EXPECT_THAT(refusal("layer.a.arg.widht=3"), Mentions("--set layer.a.arg.widht=3", "\"width\"?"));
  EXPECT_THAT(refusal("layer.a.fc3.frozen=true"), Mentions("no layer \"a.fc3\"", "\"a.fc1\"?"));
  EXPECT_THAT(refusal("layer.a.frozn=true"), HasSubstr("\"frozen\"?"));
  EXPECT_THAT(refusal("layer.data.arg.width=3"), HasSubstr("uses no block"));
  EXPECT_THAT(ErrorOf([&] { Validated(job).Set("layer.a.arg.width=3"); }),
              HasSubstr("only the layers of its block"));
}

TEST_F(Blocks, MistakesInArgumentsNameTheLineTheUseAndTheNearestName) {
  const auto passing = [](const std::string& args) {
    return RefusalOfLayers(kWide + (R"(layer { name: "a" block: "wide" arg: )" + args + "}"));
  };
  EXPECT_THAT(passing("'widht = 3'"), Mentions("toy.conf:9", "layer \"a\"", "\"width\"?"));
  EXPECT_THAT(passing("'width = 1.25'"),
              Mentions("toy.conf:7", "in \"a\" (toy.conf:9)", "2.5", "whole number"));
  EXPECT_THAT(passing("'width = wide'"), Mentions("\"wide\", at toy.conf:9", "neither a number"));
  EXPECT_THAT(passing("'width = 3e10'"), Mentions("toy.conf:7", "range"));
  EXPECT_THAT(passing("'width = 1 / 0'"), Mentions("toy.conf:9", "finite"));
  EXPECT_THAT(passing("'width = 2 *'"), Mentions("toy.conf:9", "column"));
  EXPECT_THAT(passing("'width = [1, 2]'"), HasSubstr("a list of 2"));
  EXPECT_THAT(passing("'width: 3'"), HasSubstr("name = value"));
  EXPECT_THAT(passing("'width = '"), HasSubstr("a value is missing"));
  EXPECT_THAT(passing("'width = 3, hidden = 4'"), HasSubstr("one string holds one"));
  EXPECT_THAT(passing("['width = 3', 'width = 4']"), HasSubstr("given twice"));

  const auto declaring = [](const std::string& args, const std::string& layer) {
    return RefusalOfLayers("block { name: 'b' " + args + "\nlayer { name: 'l' type: kReLU " +
                           layer + " } }\nlayer { name: 'a' block: 'b' }");
  };
  EXPECT_THAT(declaring("arg: 'width'", ""), Mentions("toy.conf:8", "add arg: \"width = ...\""));
  EXPECT_THAT(declaring("arg: ['a = b', 'b = 1']", ""), Mentions("toy.conf:6", "before it"));
  EXPECT_THAT(declaring("arg: ['a = 1', 'a = 2']", ""), HasSubstr("this argument already"));
  EXPECT_THAT(declaring("arg: 'index = 1'", ""), HasSubstr("choose another"));
  EXPECT_THAT(declaring("arg: 'stride = 1'", "when: 'strde > 1'"),
              Mentions("toy.conf:7", "in \"a\" (toy.conf:8)", "\"stride\"?"));
  EXPECT_THAT(declaring("arg: 'stride = 1'", "when: 'strde'"), HasSubstr("\"stride\"?"));
  EXPECT_THAT(declaring("arg: 'stride = 1'", "when: 'stride = 1'"), HasSubstr("write =="));
  EXPECT_THAT(declaring("arg: 'act = kRelu'", "set: 'type = act'"),
              Mentions("at toy.conf:6", "\"kReLU\"?"));
  EXPECT_THAT(declaring("", "set: 'relu_conf.negativ_slope = 1'"), HasSubstr("negative_slope\"?"));
  EXPECT_THAT(declaring("", "set: 'relu_conf = 1'"), HasSubstr("group of fields"));
  EXPECT_THAT(declaring("", "\nset: 'dropout_conf.dropout_ratio = 2'"),
              Mentions("toy.conf:8", "a.l", "[0, 1)"));
  EXPECT_THAT(declaring("", "arg: 'a = 1'"), HasSubstr("arg needs a block"));
}

TEST_F(Blocks, ASettingThatAnArgumentBeatsGetsAWarning) {
  testing::internal::CaptureStderr();
  Validated(ToyJob({}, std::string(kWide) + R"(import: "resnet"
    layer { name: "beaten" block: "wide" innerproduct_conf { num_output: 5 } }
    layer { name: "filled" block: "wide" innerproduct_conf { bias_term: false } })"));
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::AllOf(HasSubstr("\"beaten\": innerproduct_conf has no effect"),
                             Not(HasSubstr("filled")), Not(HasSubstr("no layer uses"))));
}

TEST_F(Blocks, CannotExpandWithoutBound) {
  // Each level uses the one below twice, with a list that is twice as long.
  const auto tower = [](const std::string& list, const std::string& leaf) {
    std::string text = "block { name: 'b0' arg: 'list' layer { name: '" + leaf + "' when: '0' } }";
    for (int i = 1; i < 30; ++i) {
      text += fmt::format(
          "block {{ name: 'b{}' arg: 'list' layer {{ block: 'b{}' set: 'repeat = 2' "
          "arg: 'list = {}' }} }}",
          i, i - 1, list);
    }
    return RefusalOfLayers(text + "layer { name: 'top' block: 'b29' arg: 'list = 1' }");
  };
  EXPECT_THAT(tower("index", "l"), HasSubstr("at most 100,000 layers"));
  EXPECT_THAT(tower("[list, list]", "l"), HasSubstr("at most 64 items"));
  EXPECT_THAT(tower("index", std::string(100'000, 'l')), HasSubstr("at most 256.0 MB"));
}

TEST_F(Blocks, ImportsStartFromTheFileThatNamesThem) {
  fs::create_directories("jobs/parts");
  WriteBytes("wide.conf", "not this one");
  WriteBytes("jobs/wide.conf", kWide);
  WriteBytes("jobs/parts/outer.conf", R"(import: ["../wide.conf", "mlp"]
    block { name: "outer" layer { name: "w" block: "wide" } layer { name: "d" block: "dense" arg: "width = 3" } })");
  WriteBytes("jobs/toy.conf", ToyJobText(R"(import: ["wide.conf", "parts/outer.conf", "mlp"]
    layer { name: "a" block: "outer" })"));
  EXPECT_THAT(
      SourcesOfLayers(Job::FromFile("jobs/toy.conf")),
      ElementsAre("data", "a.w.fc1 data", "a.w.fc2 a.w.fc1", "a.d.fc a.w.fc2", "a.d.act a.d.fc"));
}

TEST_F(Blocks, MistakesInImportsNameTheFileAndTheLine) {
  const auto importing = [](const std::string& text, const std::string& more = "") {
    WriteBytes("a.conf", text);
    return RefusalOfLayers("import: 'a.conf'\n" + more);
  };
  WriteBytes("b.conf", "\n\nimport: './a.conf'");
  EXPECT_THAT(importing("import: 'b.conf'"), Mentions("b.conf:3", "cycle", "a.conf -> "));
  EXPECT_THAT(importing("\nimport: 'c.conf'"), Mentions("a.conf:2", "c.conf", "No such file"));
  EXPECT_THAT(importing("import: 'resnt'"), Mentions("a.conf:1", "\"resnet\"?", "./resnt"));
  EXPECT_THAT(importing(kWide, kWide), Mentions("toy.conf:7", "already, at ", "a.conf:1"));
  EXPECT_THAT(importing("\nblok {}"), Mentions("toy.conf:6", "a.conf:2:1", "\"block\"?"));
  EXPECT_THAT(importing("layer { name: 'x' }"), Mentions("a.conf:1", "outside a block"));
  EXPECT_THAT(importing("neuralnet {}"), HasSubstr("this is a job"));
  EXPECT_THAT(importing(std::string("\0\1\0\0", 4)), HasSubstr("binary"));
  EXPECT_THAT(importing("block { name: 'b'\nlayer { name: 'l' type: kReLU\nsrclayers: 'dta' } }",
                        "layer { name: 'u' block: 'b' }"),
              Mentions("a.conf:3, used at toy.conf:7", "u.l", "\"data\"?"));
  EXPECT_THAT(RefusalOfLayers("layer { name: 'u' block: 'resnet_basic' }"),
              HasSubstr("add import: \"resnet\""));
}

TEST_F(Blocks, WhatARunSavesNeedsNoImportedFile) {
  WriteBytes("wide.conf", kWide);
  WriteBytes("toy.conf", ToyJobText(R"(import: "wide.conf"
    layer { name: "a" block: "wide" arg: "width = 3" }
    layer { name: "loss" type: kSoftmaxLoss })"));
  ASSERT_EQ(Shell("lamina train toy.conf --device cpu --workspace run").status, 0);
  fs::remove("wide.conf");
  for (const char* command : {"test run/model.safetensors", "train run/job.conf --workspace again",
                              "train run/job.conf --workspace run --resume --set train_steps=30"}) {
    const Outcome outcome = Shell(fmt::format("lamina {} --device cpu", command));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }

  ModelFile model = ReadModel("run/model.safetensors");
  model.job.proto().mutable_neuralnet()->add_import("toy.conf");
  WriteModel("other.safetensors", model);
  EXPECT_THAT(ErrorOf([] { ReadModel("other.safetensors"); }), HasSubstr("its job has an import"));
}

// What `lamina check` finds for a net of library blocks, on rows of that shape.
nlohmann::json CheckedNet(const Shape& rows, const std::string& layers) {
  WriteNpy("x.npy", RandomBlob(rows, 0));
  WriteNpy("y.npy", Blob::From<int32_t>({2}, {0, 1}));
  WriteBytes("net.conf", R"(train_steps: 1 updater { type: kSGD learning_rate { base_lr: 0.1 } }
    neuralnet { import: ["conv", "mlp", "resnet"]
      layer { name: "data" type: kArrayInput include: kTrain store_conf { path: "x.npy" label_path: "y.npy" batchsize: 2 } })" +
                             layers + R"(layer { name: "loss" type: kSoftmaxLoss } })");
  const Outcome outcome = Shell("lamina check net.conf --device cpu --json");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

constexpr const char* kImageNetHead = R"(
  layer { name: "pool" type: kPooling pooling_conf { pool: AVG global: true } }
  layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 1000 } })";

// The counts are those of torchvision's resnet34, resnet50 and mobilenet_v2.
TEST_F(Blocks, TheLibraryBuildsPublishedNets) {
  const auto resnet = [](const char* stage) {
    std::string layers =
        "layer { name: 'stem' block: 'conv_bn_relu' arg: ['width = 64', 'kernel = 7'] }";
    int width = 32;
    for (const int depth : {3, 4, 6, 3}) {
      width *= 2;
      layers += fmt::format(
          "layer {{ name: 'w{0}' block: '{1}' arg: ['width = {0}', 'depth = {2}', 'stride = "
          "{3}'] }}",
          width, stage, depth, width > 64 ? 2 : 1);
    }
    return CheckedNet({2, 3, 16, 16}, layers + kImageNetHead)["params"];
  };
  EXPECT_EQ(resnet("resnet_basic_stage"), 21'797'672);
  EXPECT_EQ(resnet("resnet_bottleneck_stage"), 25'557'032);

  std::string layers = "layer { name: 'stem' block: 'conv_bn_relu' arg: 'width = 32' }";
  int in_width = 32;
  for (const auto& [width, depth, stride] : std::vector<std::array<int, 3>>{
           {16, 1, 1}, {24, 2, 2}, {32, 3, 2}, {64, 4, 2}, {96, 3, 1}, {160, 3, 2}, {320, 1, 1}}) {
    layers += fmt::format(
        "layer {{ name: 'w{0}' block: 'inverted_residual' repeat: {1} arg: ['width = {0}', "
        "'in_width = where(index == 0, {2}, {0})', 'stride = where(index == 0, {3}, 1)', "
        "'expand = {4}'] }}",
        width, depth, in_width, stride, width == 16 ? 1 : 6);
    in_width = width;
  }
  layers += "layer { name: 'top' block: 'conv_bn_relu' arg: ['width = 1280', 'kernel = 1'] }";
  const nlohmann::json mobile = CheckedNet({2, 3, 16, 16}, layers + kImageNetHead);
  EXPECT_EQ(mobile["params"], 3'504'872);
  EXPECT_EQ(std::ranges::count_if(mobile["nets"]["train"]["layers"],
                                  [](const auto& layer) { return layer["type"] == "kAdd"; }),
            10);
}

TEST_F(Blocks, TheLibrarysMlpTrainsAsItsLayersWrittenOut) {
  const auto trained = [](const std::string& layers) {
    const std::string head =
        R"(layer { name: "out" type: kInnerProduct innerproduct_conf { num_output: 3 } }
                                layer { name: "loss" type: kSoftmaxLoss })";
    return WeightsOf(Train(ToyJob({}, layers + head), {.device = "cpu"}).model);
  };
  const NamedBlobs written_out = trained(R"(
    layer { name: "m.0.fc" type: kInnerProduct innerproduct_conf { num_output: 5 } }
    layer { name: "m.0.act" type: kTanh }
    layer { name: "m.0.drop" type: kDropout dropout_conf { dropout_ratio: 0.1 } }
    layer { name: "r.norm" type: kLayerNorm }
    layer { name: "r.fc1" type: kInnerProduct innerproduct_conf { num_output: 20 } }
    layer { name: "r.act" type: kGELU }
    layer { name: "r.fc2" type: kInnerProduct innerproduct_conf { num_output: 5 } }
    layer { name: "r.sum" type: kAdd srclayers: ["r.fc2", "m.0.drop"] })");
  EXPECT_TRUE(Near(trained(R"(import: "mlp"
    layer { name: "m" block: "mlp" arg: ["width = 5", "depth = 1", "activation = kTanh", "dropout = 0.1"] }
    layer { name: "r" block: "residual_mlp" arg: "width = 5" })"),
                   written_out, 0));
}

TEST_F(Blocks, TheLibraryIsListedAndDocumented) {
  const std::string list = Shell("lamina layers").out;
  const std::string page = ReadBytes(SourceFolder() / "docs/blocks.md");
  for (const LibraryBlock& block : LibraryBlocks()) {
    EXPECT_THAT(list, Mentions("\n" + block.conf.name() + " ", block.summary));
    EXPECT_THAT(page, HasSubstr(fmt::format("| `{}` | `{}` |", block.file, block.conf.name())));
    EXPECT_THAT(block.text, testing::AllOf(testing::StartsWith("# "), testing::EndsWith("\n}\n")));
  }
  EXPECT_THAT(Shell("lamina layers resnet_basic").out,
              testing::AllOf(Mentions("import: \"resnet\"", "width = 64", "The channels of"),
                             Not(HasSubstr("bottleneck"))));
  EXPECT_EQ(nlohmann::json::parse(Shell("lamina layers mlp --json").out)["arguments"][1],
            nlohmann::json({{"name", "depth"}, {"default", "2"}}));
}

}  // namespace
}  // namespace lamina::test
