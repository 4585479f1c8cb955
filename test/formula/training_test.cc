// Formulas in whole jobs: errors, fusion, precisions, and saved models.
#include <fmt/format.h>

#include "data/array_file.h"
#include "support/fixtures.h"
#include "support/passes.h"

namespace lamina::test {
namespace {

constexpr const char* kSwishNet = R"conf(
  layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 12 } }
  layer { name: "act" type: kFormula
          formula_conf { expression: "x * sigmoid(beta * x)" learn { name: "beta" shape: 12 init: 1 } } }
  layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss })conf";

// "gate" is read twice inside the group. "skip" is read outside it too, and so stays apart.
constexpr const char* kGatedNet = R"conf(
  layer { name: "a" type: kInnerProduct srclayers: "data" innerproduct_conf { num_output: 10 } }
  layer { name: "b" type: kLayerNorm }
  layer { name: "skip" type: kTanh }
  layer { name: "gate" type: kGELU srclayers: "b" }
  layer { name: "slope" type: kPReLU prelu_conf { per_channel: true } }
  layer { name: "product" type: kMultiply srclayers: ["skip", "slope", "gate"] }
  layer { name: "drop" type: kDropout dropout_conf { dropout_ratio: 0.3 } }
  layer { name: "norm" type: kRMSNorm }
  layer { name: "depth" type: kStochasticDepth dropout_conf { dropout_ratio: 0.2 } }
  layer { name: "sum" type: kAdd srclayers: ["a", "depth"] }
  layer { name: "both" type: kConcate srclayers: ["sum", "skip"] concate_conf { concate_dim: 1 } }
  layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss })conf";

std::vector<std::string> MergedLayers(const Job& job, const std::string& device) {
  const PlannedJob planned(job, {device});
  std::vector<std::string> names;
  for (const Node& node : planned.train_net().plan().nodes) {
    if (node.fusion == kFuseFormulaPass) names.push_back(node.name);
  }
  return names;
}

class FormulaJobs : public DeviceTest {
 protected:
  NamedBlobs Trained(Job job, const std::string& name) const {
    job.Set("cluster.workspace=" + name);
    return WeightsOf(TrainHere(job).model);
  }
};
LAMINA_ON_EACH_DEVICE(FormulaJobs);

TEST_P(FormulaJobs, AParamCanTakeItsSourcesWidthAndAConstantCanBeAList) {
  EXPECT_TRUE(Near(Trained(ToyJob({"layer.act.formula_conf.learn.beta.shape=-1"}, kSwishNet), "a"),
                   Trained(ToyJob({}, kSwishNet), "b"), 0));
  EXPECT_THAT(ErrorOf([&] {
                TrainHere(ToyJob({"layer.act.formula_conf.learn.beta.shape=-1,12"}, kSwishNet));
              }),
              HasSubstr("a lone -1"));

  const auto loss = [&](const std::string& constant) {
    return TrainHere(ToyJob({}, R"conf(
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: "add" type: kFormula formula_conf { expression: "0 * x + c" constant { name: "c" )conf" +
                                    constant + R"conf( } } }
      layer { name: "loss" type: kFormulaLoss srclayers: "add" formula_conf { expression: "x * x" } })conf"))
        .scores.at(Phase::kTest)
        .values.at("loss");
  };
  EXPECT_NEAR(loss("values: [1, 2, 4]"), 7, 1e-5);
  for (const char* wrong : {"", "value: 1 values: 2"})
    EXPECT_THAT(ErrorOf([&] { loss(wrong); }), HasSubstr("either value or values"));
}

TEST_P(FormulaJobs, OneTrainsRepeatsAndPredictsWithNoPlugin) {
  const NamedBlobs weights = Trained(ToyJob({}, kSwishNet), "one");
  EXPECT_TRUE(Near(weights, Trained(ToyJob({"disable_pass=capture"}, kSwishNet), "two"), 0));
  ASSERT_EQ(Lamina("predict one/model.safetensors test_x.npy --layer act -o act.npy").status, 0);
  ASSERT_EQ(Lamina("predict one/model.safetensors test_x.npy --layer fc1 -o fc1.npy").status, 0);
  const std::vector<double> beta = weights.at("act.beta").ToVector<double>();
  EXPECT_THAT(beta, testing::Each(testing::Ne(1)));
  std::vector<double> swish = ArrayFile("fc1.npy").Read(DType::kFloat64).ToVector<double>();
  for (size_t i = 0; i < swish.size(); ++i) swish[i] /= 1 + std::exp(-beta[i % 12] * swish[i]);
  EXPECT_TRUE(Near(ArrayFile("act.npy").Read(DType::kFloat64), Blob::From({21, 12}, swish), 1e-5));
}

TEST_P(FormulaJobs, AMistakeNamesTheExpressionsLine) {
  WriteBytes("job.conf", ToyJobText(kSwishNet));
  const Outcome outcome =
      Lamina("check job.conf --set 'layer.fc1.innerproduct_conf.num_output=11'");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err,
              Mentions("job.conf:9", "layer \"act\"", "column 18", "[12] and [batch, 11]"));
}

TEST_P(FormulaJobs, ElementwiseLayersAroundOneAreMergedAndTrainAlike) {
  EXPECT_THAT(MergedLayers(ToyJob({}, kGatedNet), GetParam()),
              ElementsAre("gate+slope+product+drop+norm+depth+sum"));
  EXPECT_THAT(MergedLayers(ToyJob({"disable_pass=fuse_formula"}, kGatedNet), GetParam()),
              ElementsAre());
  EXPECT_TRUE(Near(Trained(ToyJob({}, kGatedNet), "merged"),
                   Trained(ToyJob({"disable_pass=fuse"}, kGatedNet), "apart"), 2e-5));
}

TEST_P(FormulaJobs, EachActivationHasAFormulaThatTrainsAlike) {
  for (const char* activation :
       {"kReLU", "kReLU relu_conf { negative_slope: 0.2 }", "kSigmoid", "kTanh", "kSTanh", "kGELU",
        "kSoftReLU softrelu_conf { threshold: 1 }"}) {
    const std::string net = fmt::format(R"conf(
        layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
        layer {{ name: "scale" type: kScale scale_conf {{ factor: 2 }} }}
        layer {{ name: "act" type: {} }}
        layer {{ name: "loss" type: kFormulaLoss formula_conf {{ expression: "pow(x - y, 2)" }} }})conf",
                                        activation);
    EXPECT_THAT(MergedLayers(ToyJob({"disable_pass=fuse_mlp"}, net), GetParam()),
                ElementsAre("scale+act+loss"));
    const NamedBlobs plain = Trained(ToyJob({"disable_pass=fuse"}, net), "apart");
    EXPECT_TRUE(Near(Trained(ToyJob({"disable_pass=fuse_mlp"}, net), "merged"), plain, 1e-5))
        << activation;
    EXPECT_TRUE(Near(Trained(ToyJob({}, net), "fused"), plain, 1e-5)) << activation;
    for (const char* folder : {"apart", "merged", "fused"}) fs::remove_all(folder);
  }
}

TEST_P(FormulaJobs, LayersWithKernelsOfTheirOwnAreNeverMergedAlone) {
  EXPECT_THAT(MergedLayers(ToyJob({}, R"(
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: "a" type: kGELU }  layer { name: "b" type: kTanh }  layer { name: "c" type: kDropout }
      layer { name: "loss" type: kSoftmaxLoss })"),
                           GetParam()),
              ElementsAre());
}

// After a permutation, even one that changes nothing, images are planar.
TEST_P(FormulaJobs, ImagesWithTheirChannelsLastTrainAsPlanarOnesDo) {
  const auto net = [](bool planar) {
    std::string text = R"(layer { name: "image" type: kReshape reshape_conf { shape: [1, 2, 3] } }
        layer { name: "conv" type: kConvolution convolution_conf { num_filters: 6 kernel: 3 pad: 1 } })";
    if (planar)
      text += R"(layer { name: "same" type: kPermute permute_conf { order: [0, 1, 2, 3] } })";
    return text + R"conf(
        layer { name: "norm" type: kGroupNorm groupnorm_conf { groups: 2 } }
        layer { name: "slope" type: kPReLU prelu_conf { per_channel: true } }
        layer { name: "centre" type: kFormula formula_conf { expression: "x - w * amax(x, 1)" learn { name: "w" shape: [2, 1] } } }
        layer { name: "cut" type: kSplit split_conf { num_splits: 1 } }
        layer { name: "mixed" type: kFormula formula_conf { expression: "x * w" learn { name: "w" shape: [6, 1, 3] init: 1 } } }
        layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
        layer { name: "loss" type: kSoftmaxLoss })conf";
  };
  const std::vector<std::string> settings{"updater.type=kSGD",
                                          "updater.learning_rate.base_lr=0.05"};
  const PlannedJob planned(ToyJob(settings, net(false)), {GetParam()});
  std::vector<std::string> channels_last;
  for (const Node& node : planned.train_net().plan().nodes) {
    if (node.live() && node.spec->index > 3 && !node.params.empty() &&
        node.declared.source_layout == Layout::kChannelsLast)
      channels_last.push_back(node.name);
  }
  EXPECT_THAT(channels_last, ElementsAre("norm", "slope+centre"));
  EXPECT_TRUE(Near(Trained(ToyJob(settings, net(false)), "last"),
                   Trained(ToyJob(settings, net(true)), "planar"), 1e-5));
}

TEST_P(FormulaJobs, EveryPrecisionReachesTheSameLoss) {
  // The loss is scaled down, so that fp16 skips no step while it looks for its own scale.
  const auto loss = [&](const std::string& precision) {
    const Job job = ToyJob({"precision=" + precision, "cluster.workspace=" + precision,
                            "layer.loss.softmaxloss_conf.scale=0.0625"},
                           kGatedNet);
    return 16 * TrainHere(job).scores.at(Phase::kTest).values.at("loss");
  };
  const double exact = loss("kFP64");
  EXPECT_NEAR(loss("kFP32"), exact, 1e-4);
  for (const char* precision : {"kTF32", "kBF16", "kFP16"})
    EXPECT_NEAR(loss(precision), exact, 0.02) << precision;
}

TEST_P(FormulaJobs, RowsJoinedAlongTheBatchAreAllReal) {
  const auto net = [](const char* activation) {
    return fmt::format(R"conf(
        layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
        layer {{ name: "twice" type: kConcate srclayers: ["fc", "fc"] }}
        layer {{ name: "act" type: {} }}
        layer {{ name: "halves" type: kSlice slice_conf {{ slice_dim: 0 num_slices: 2 }} }}
        layer {{ name: "loss" type: kSoftmaxLoss srclayers: "halves:1" }})conf",
                       activation);
  };
  const std::vector<std::string> wrap{"layer.data.store_conf.wrap=true"};
  EXPECT_TRUE(
      Near(Trained(ToyJob(wrap, net("kFormula formula_conf { expression: 'tanh(x)' }")), "formula"),
           Trained(ToyJob(wrap, net("kTanh")), "plain"), 1e-5));
}

TEST_P(FormulaJobs, AParameterLearnsAndAStoppedGradientDoesNot) {
  const std::string net = R"conf(
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: "stop" type: kStopGradient }
      layer { name: "offset" type: kParameter parameter_conf { shape: 3 initial: 2 } }
      layer { name: "sum" type: kAdd srclayers: ["stop", "offset"] }
      layer { name: "loss" type: kSoftmaxLoss }
      layer { name: "penalty" type: kFormulaLoss srclayers: "offset" formula_conf { expression: "x * x" } })conf";
  const NamedBlobs start = Trained(ToyJob({"train_steps=0"}, net), "start");
  const NamedBlobs end = Trained(ToyJob({}, net), "end");
  EXPECT_TRUE(Near(end.at("fc.weight"), start.at("fc.weight"), 0));
  EXPECT_THAT(end.at("offset.weight").ToVector<double>(), testing::Each(testing::Lt(1.7)));
}

TEST_P(FormulaJobs, OneHotTargetsTrainAndScoreAsTheirClassNumbersDo) {
  Job numbers =
      ToyJob({"cluster.workspace=numbers", "layer.loss.softmaxloss_conf.label_smoothing=0.1"});
  const TrainResult expected = TrainHere(numbers);
  for (const char* file : {"train_y.npy", "test_y.npy"}) {
    const std::vector<int32_t> labels = ArrayFile(file).Read(DType::kFloat64).ToVector<int32_t>();
    std::vector<float> one_hot(3 * labels.size());
    for (size_t i = 0; i < labels.size(); ++i) one_hot[3 * i + labels[i]] = 1;
    WriteNpy(file, Blob::From({std::ssize(labels), 3}, one_hot));
  }
  numbers.Set("cluster.workspace=one-hot");
  const TrainResult actual = TrainHere(numbers);
  EXPECT_TRUE(Near(WeightsOf(actual.model), WeightsOf(expected.model), 1e-5));
  for (const char* score : {"loss", "accuracy"})
    EXPECT_NEAR(actual.scores.at(Phase::kTest).values.at(score),
                expected.scores.at(Phase::kTest).values.at(score), 1e-5)
        << score;
}

}  // namespace
}  // namespace lamina::test
