#include "job/net_spec.h"
#include "job/parse.h"
#include "job/validate.h"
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

}  // namespace
}  // namespace lamina::test
