#include <fmt/format.h>

#include <cmath>

#include "layers/built_in.h"
#include "runtime/gpu_device.h"
#include "support/fixtures.h"
#include "support/passes.h"
#include "support/processor_time.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

// A DAG with fan-out, shared and frozen params, views, dead ends and two losses. Each layer's
// output has 6 values in a row, as the data does, so any can feed any other. A `recurrent` layer,
// if one is given, reads those as 6 steps.
std::string RandomLayers(uint64_t seed, const std::string& recurrent) {
  auto draw = [seed, draws = 0](size_t count) mutable {
    return Random(seed).Bits(draws++) % count;
  };
  const std::vector<std::string> plain{"kReLU",
                                       "kSigmoid",
                                       "kTanh",
                                       "kSTanh",
                                       "kGELU",
                                       "kDropout",
                                       "kSoftmax",
                                       "kCudnnSoftmax",
                                       "kSoftReLU",
                                       "kSoftReLU softrelu_conf { gradient_from_output: true }",
                                       "kReLU relu_conf { negative_slope: 0.1 }",
                                       "kReshape reshape_conf { shape: 6 }"};
  std::vector<std::string> names{"data"};
  std::vector<std::string> weights;
  std::string text;
  const auto add = [&](const std::string& settings, bool from_last) {
    const std::string source = from_last ? names.back() : names[draw(names.size())];
    names.push_back(fmt::format("l{}", names.size()));
    text += fmt::format("layer {{ name: \"{}\" srclayers: \"{}\" type: {} }}\n", names.back(),
                        source, settings);
  };
  for (int block = 0; block < 6; ++block) {
    const size_t use = weights.empty() ? 2 : draw(6);
    const std::string param = use == 0
                                  ? fmt::format("share_from: \"{}\"", weights[draw(weights.size())])
                              : use == 1 ? "lr_scale: 0"
                                         : "";
    const bool from_last = draw(3) > 0;
    const bool has_bias = draw(4) > 0;
    const bool transposed = draw(3) == 0;
    add(fmt::format("kInnerProduct param {{ {} }} innerproduct_conf {{ num_output: 6 transpose: {} "
                    "bias_term: {} }}",
                    param, transposed, has_bias),
        from_last);
    if (use != 0) weights.push_back(names.back() + ".weight");
    add(plain[draw(plain.size())], true);
    if (draw(2) == 0) add(fmt::format("kAdd srclayers: \"{}\"", names[draw(names.size())]), true);
  }
  if (!recurrent.empty()) {
    text += fmt::format(R"(
        layer {{ name: "steps" type: kReshape reshape_conf {{ shape: [6, 1] }} }}
        layer {{ name: "state" type: {}_conf {{ dim_hidden: 6 last_step: true }} }}
)",
                        recurrent);
    names.emplace_back("state");
  }
  const bool in_two = draw(2) == 0;
  if (in_two) add("kLogSoftmax", true);
  const std::string& target = names[draw(names.size())];
  const std::string& guess = names[draw(names.size())];
  return text + fmt::format(R"(layer {{ name: "loss" type: {} softmaxloss_conf {{ scale: 0.7 }} }}
      layer {{ name: "error" type: kMSELoss srclayers: ["{}", "{}:0"] }})",
                            in_two ? "kNLLLoss" : "kSoftmaxLoss", guess, target);
}

using Planning = DeviceTest;
LAMINA_ON_EACH_DEVICE(Planning);

TEST_P(Planning, EachPassGivesTheSameResultOnAndOff) {
  using testing::Contains;
  const bool on_gpu = GetParam() == "gpu";
  std::map<std::string, int> graphs_changed;
  for (uint64_t seed = 0; seed < 16; ++seed) {
    const std::string layers = RandomLayers(seed, seed < 12   ? ""
                                                  : seed < 14 ? "kGRU gru"
                                                              : "kLSTM lstm");
    SCOPED_TRACE(layers);
    const auto without = [&](const std::string& disabled) {
      return ToyJob({seed % 2 == 0 ? "updater.type=kSGD" : "updater.delta=1e-4", "train_steps=40",
                     "disp_freq=0", "disable_pass=" + disabled},
                    layers);
    };
    const Job plain_job = without("fuse,branch,reuse_memory,capture,tiles");
    EXPECT_THAT(PassesThatAct(plain_job, GetParam()), testing::IsEmpty());
    const TrainResult plain = TrainHere(plain_job);
    const NamedBlobs expected = WeightsOf(plain.model);

    std::set<std::string> passes = PassesThatAct(without(""), GetParam());
    for (const std::string& pass : passes) ++graphs_changed[pass];
    passes.insert("");
    if (on_gpu) passes.insert(kCapturePass);
    for (const std::string& pass : passes) {
      SCOPED_TRACE("without " + pass);
      EXPECT_THAT(PassesThatAct(without(pass), GetParam()), Not(Contains(pass)));
      const TrainResult planned = TrainHere(without(pass));
      EXPECT_TRUE(Near(WeightsOf(planned.model), expected, 1e-5));
      for (const Phase phase : {Phase::kTrain, Phase::kTest}) {
        EXPECT_NEAR(planned.scores.at(phase).values.at("loss"),
                    plain.scores.at(phase).values.at("loss"), 1e-5);
      }
    }
  }
  std::vector<std::string> must_act{
      "fuse", "fuse_activation", "fuse_loss", "fuse_log_softmax", "fuse_update", "reuse_memory"};
  if (on_gpu) must_act.emplace_back("branch");
  if (on_gpu && SpecOf(device()).has_ampere_kernels())
    must_act.insert(must_act.end(), {"fuse_mlp", "fuse_recurrence"});
  for (const std::string& pass : must_act) EXPECT_GT(graphs_changed[pass], 0) << pass;
}

// Counts the calls that the host makes to it in training.
class CallCountingLayer : public OutputLayer {
 public:
  void Setup(const LayerProto&, SetupContext&) override {}
  void ComputeFeature(Phase phase, const Pass&) override {
    calls += phase == Phase::kTrain ? 1 : 0;
  }
  static inline int calls = 0;
};

TEST_P(Planning, ACapturedStepIsReplayedWithoutItsLayers) {
  if (Registry::Global().Find<Layer>("test_call_counter") == nullptr)
    AddForEveryDevice<CallCountingLayer>(Registry::Global(), "test_call_counter", {});
  const auto calls_without = [&](const std::string& pass) {
    CallCountingLayer::calls = 0;
    TrainHere(ToyJob({"train_steps=200", "disp_freq=0", "disable_pass=" + pass}, R"(
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: "loss" type: kSoftmaxLoss }
      layer { name: "count" user_type: "test_call_counter" srclayers: "data" })"));
    return CallCountingLayer::calls;
  };
  EXPECT_EQ(calls_without("capture"), 200);
  // The first step runs as it is, and then there are graphs of one step and of up to 16.
  if (GetParam() == "gpu") {
    EXPECT_THAT(calls_without(""), testing::AllOf(testing::Ge(2), testing::Le(18)));
  }
}

std::vector<std::string> OpsOf(const Job& job, const std::string& device) {
  PlannedJob planned(job, {device});
  planned.ReadData();
  planned.Allocate();
  std::vector<std::string> names;
  for (const Op& op : planned.train_net().ops()) names.push_back(op.name);
  return names;
}

TEST_P(Planning, FusesByDefaultAndNotWhenSwitchedOff) {
  if (GetParam() == "gpu" && SpecOf(device()).has_ampere_kernels()) {
    EXPECT_THAT(OpsOf(ToyJob(), "gpu"), ElementsAre("data forward", "fc1+relu+fc2+loss forward",
                                                    "fc1+relu+fc2+loss backward"));
  }
  EXPECT_THAT(OpsOf(ToyJob({"disable_pass=fuse_mlp,branch"}), GetParam()),
              ElementsAre("data forward", "fc1+relu forward", "fc2 forward", "loss forward",
                          "loss backward", "fc2 backward", "fc1+relu backward"));
  EXPECT_THAT(OpsOf(ToyJob({"disable_pass=fuse_mlp,fuse_activation"}), GetParam()),
              testing::Contains("relu backward"));
}

TEST_P(Planning, FusesLogSoftmaxAndItsLossOnlyOverWholeRows) {
  const std::string layers = R"(
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 6 } }
    layer { name: "grid" type: kReshape reshape_conf { shape: [1, 6] } }
    layer { name: "log" type: kLogSoftmax }
    layer { name: "nll" type: kNLLLoss })";
  EXPECT_THAT(OpsOf(ToyJob({}, layers), GetParam()), testing::Contains("log+nll backward"));
  EXPECT_THAT(OpsOf(ToyJob({"layer.grid.reshape_conf.shape=2,3"}, layers), GetParam()),
              testing::Contains("log backward"));
}

TEST_P(Planning, FrozenLayersCostNoGradientAndDoNotChange) {
  const std::vector<std::string> frozen{"layer.fc1.param.0.lr_scale=0",
                                        "layer.fc1.param.1.lr_scale=0", "updater.weight_decay=0.1"};
  EXPECT_THAT(OpsOf(ToyJob(frozen), GetParam()), Not(testing::Contains("fc1+relu backward")));
  const NamedBlobs first = WeightsOf(TrainHere(ToyJob({"train_steps=0"})).model);
  const NamedBlobs last = WeightsOf(TrainHere(ToyJob(frozen)).model);
  EXPECT_TRUE(Near(last.at("fc1.weight"), first.at("fc1.weight"), 0));
  EXPECT_FALSE(Near(last.at("fc2.weight"), first.at("fc2.weight"), 0.01));
}

TEST_P(Planning, AnUpdateIsFusedOnlyWhereItIsPlainSgd) {
  const auto fused = [&](std::vector<std::string> overrides) {
    overrides.insert(overrides.begin(), {"updater.type=kSGD", "disable_pass=fuse_mlp"});
    return PlannedJob(ToyJob(overrides), {GetParam()}).params().params().front().update ==
           Param::Update::kInGemm;
  };
  EXPECT_TRUE(fused({}));
  for (const char* obstacle :
       {"updater.momentum=0.9", "updater.clip_norm=1", "updater.weight_decay=0.1",
        "layer.fc1.param.0.lr_scale=2", "disable_pass=fuse_mlp,fuse_update"}) {
    EXPECT_FALSE(fused({obstacle})) << obstacle;
  }
}

class LongNet : public FolderTest {
 protected:
  static std::string Chain(int length) {
    std::string layers;
    for (int i = 0; i < length / 2; ++i) {
      layers += fmt::format(
          R"(layer {{ name: "fc{0}" type: kInnerProduct innerproduct_conf {{ num_output: 64 }} }}
                               layer {{ name: "gelu{0}" type: kGELU }})",
          i);
    }
    return layers + R"(layer { name: "loss" type: kSoftmaxLoss })";
  }
};

TEST_F(LongNet, ReusesMemory) {
  const PlannedJob planned(ToyJob({}, Chain(100)), {"cpu"});
  const PlannedJob plain(ToyJob({"disable_pass=reuse_memory"}, Chain(100)), {"cpu"});
  EXPECT_LT(planned.net(Phase::kTest)->plan().arena_bytes, 3 * 16 * 64 * 4);
  EXPECT_LT(planned.train_net().plan().arena_bytes, plain.train_net().plan().arena_bytes * 6 / 10);
}

// Ten times the layers take ten times the work, where a quadratic pass would take a hundred.
TEST_F(LongNet, OfTenThousandLayersPlansInSeconds) {
  const auto seconds_for = [](int length, int times) {
    const std::string layers = Chain(length);
    return ProcessorSecondsOf([&] {
      for (int i = 0; i < times; ++i)
        EXPECT_EQ(PlannedJob(ToyJob({}, layers), {"cpu"}).params().params().size(), length);
    });
  };
  const double ten_short = seconds_for(1000, 10);
  const double one_long = seconds_for(10000, 1);
  RecordProperty("seconds", fmt::format("{:.2f} {:.2f}", ten_short, one_long));
  EXPECT_LT(one_long, 3 * ten_short);
  EXPECT_LT(one_long, 10);
}

using Wiring = FolderTest;

TEST_F(Wiring, LayersMayBeWrittenInAnyOrder) {
  const NamedBlobs usual = WeightsOf(Train(ToyJob(), {.device = "cpu"}).model);
  const Job reversed = ToyJob({}, R"(
    layer { name: "loss" type: kSoftmaxLoss srclayers: ["fc2", "data"] }
    layer { name: "fc2" type: kInnerProduct srclayers: "relu" innerproduct_conf { num_output: 3 } }
    layer { name: "relu" type: kReLU srclayers: "fc1" }
    layer { name: "fc1" type: kInnerProduct srclayers: "data" innerproduct_conf { num_output: 12 } })");
  EXPECT_TRUE(Near(WeightsOf(Train(reversed, {.device = "cpu"}).model), usual, 0));
}

TEST_F(Wiring, SeveralLossesAreReportedApartAndSummed) {
  const Scores scores = Train(ToyJob({}, R"(
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 6 } }
    layer { name: "a" type: kSoftmaxLoss }
    layer { name: "b" type: kMSELoss srclayers: ["fc", "data:0"] mseloss_conf { scale: 2 } })"),
                              {.device = "cpu"})
                            .scores.at(Phase::kTest);
  EXPECT_DOUBLE_EQ(scores.values.at("loss"),
                   scores.values.at("a.loss") + scores.values.at("b.loss"));
  EXPECT_NEAR(scores.values.at("rmse"), std::sqrt(scores.values.at("b.loss") / 2), 1e-9);
}

TEST_F(Wiring, ATestLayerHasTheParamsOfItsTwinInTraining) {
  const auto test_loss = [](const std::string& layers) {
    return Train(ToyJob({}, layers + R"(layer { name: "loss" type: kSoftmaxLoss })"),
                 {.device = "cpu"})
        .scores.at(Phase::kTest)
        .values.at("loss");
  };
  const std::string fc =
      R"(layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } )";
  EXPECT_EQ(test_loss(fc + R"(include: kTrain param { name: "w" } })" + fc + "exclude: kTrain }"),
            test_loss(fc + R"(param { name: "w" } })"));
}

}  // namespace
}  // namespace lamina::test
