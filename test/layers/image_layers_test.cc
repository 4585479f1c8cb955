#include <fmt/format.h>

#include "backends/cpu/gemm.h"
#include "data/array_file.h"
#include "lamina/predictor.h"
#include "runtime/gpu_device.h"
#include "support/fixtures.h"
#include "support/layers.h"
#include "support/passes.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

class ImageLayers : public DeviceTest {
 protected:
  Blob Run(const std::string& text, const Blob& x) const {
    const LoneLayer layer(ParseLayer(text), {x.spec()}, {.device = &device()});
    Put(x, layer.declared().source_layout, *layer.blobs().sources[0]);
    layer.Forward();
    return OutputOf(layer);
  }
  std::string Refusal(const std::string& text, const Shape& x) const {
    return ErrorOf([&] { Run(text, Blob(x)); });
  }
};
LAMINA_ON_EACH_DEVICE(ImageLayers);

TEST_P(ImageLayers, PoolingRoundsDownUnlessAsked) {
  const Blob x({1, 1, 112, 112});
  EXPECT_EQ(Run("type: kPooling", x).shape(), Shape({1, 1, 55, 55}));
  EXPECT_EQ(Run("type: kPooling pooling_conf { ceil_mode: true }", x).shape(),
            Shape({1, 1, 56, 56}));
}

TEST_P(ImageLayers, PaddingNeverWinsAndCountsAsAsked) {
  const auto pool = [&](const char* type, const char* more) {
    return Run(fmt::format("type: {} pooling_conf {{ kernel: 3 stride: 2 pad: 1 {} }}", type, more),
               Blob::From<float>({1, 1, 2, 2}, {-1, -2, -3, -4}))
        .ToVector<float>()
        .at(0);
  };
  for (const char* type : {"kPooling", "kCudnnPool"}) {
    EXPECT_EQ(pool(type, ""), -1);
    EXPECT_NEAR(pool(type, "pool: AVG count_padding: true"), -10.0 / 9, 1e-6);
    EXPECT_EQ(pool(type, "pool: AVG count_padding: false"), -2.5);
  }
  EXPECT_NEAR(pool("kPooling", "pool: AVG"), -10.0 / 9, 1e-6);
  EXPECT_EQ(pool("kCudnnPool", "pool: AVG"), -2.5);
}

TEST_P(ImageLayers, AMaximumSendsItsGradientToTheFirstOfEquals) {
  for (const std::string type : {"kPooling", "kCudnnPool"}) {
    const LoneLayer layer(ParseLayer("pooling_conf { kernel: 2 } type: " + type), {{{1, 1, 2, 2}}},
                          {.device = &device()});
    layer.blobs().sources[0]->CopyFrom(Blob::From<float>({4}, {1, 5, 5, 5}));
    layer.blobs().output_grads[0]->CopyFrom(Blob::From<float>({1}, {2}));
    layer.Forward();
    layer.Backward();
    EXPECT_THAT(layer.blobs().source_grads[0]->ToVector<float>(), ElementsAre(0, 2, 0, 0)) << type;
  }
}

TEST_P(ImageLayers, BatchNormTestsOnItsStoredStatistics) {
  for (const std::string type : {"kBatchNorm", "kCudnnBM"}) {
    for (const int64_t rows : {1, 7}) {
      const LoneLayer layer(ParseLayer("type: " + type), {{{rows, 1}}},
                            {.phase = Phase::kTest, .device = &device()});
      const std::vector<float> params{1, 0, 1, 4};
      for (int i = 0; i < 4; ++i)
        layer.blobs().params[i]->CopyFrom(Blob::From<float>({1}, {params[i]}));
      layer.blobs().sources[0]->CopyFrom(Blob::From({rows}, std::vector<float>(rows, 3)));
      layer.Forward();
      EXPECT_THAT(OutputOf(layer).ToVector<float>(), testing::Each(testing::FloatNear(1, 2e-6)));
      for (int i = 0; i < 4; ++i)
        EXPECT_EQ(layer.blobs().params[i]->ToVector<float>()[0], params[i]);
    }
  }
}

TEST_P(ImageLayers, BatchNormKeepsItsPrecisionFarFromZero) {
  const LoneLayer layer(ParseLayer("type: kBatchNorm"), {{{4, 1}}}, {.device = &device()});
  layer.blobs().params[0]->CopyFrom(Blob::From<float>({1}, {1}));
  layer.blobs().sources[0]->CopyFrom(Blob::From<float>({4}, {1e6 - 1, 1e6 + 1, 1e6 - 1, 1e6 + 1}));
  layer.Forward();
  EXPECT_TRUE(Near(OutputOf(layer), Blob::From<float>({4, 1}, {-1, 1, -1, 1}), 1e-5));
}

TEST_P(ImageLayers, WrongShapesAreRefusedWithTheReason) {
  EXPECT_THAT(
      Refusal("type: kConvolution convolution_conf { num_filters: 2 kernel: 11 }", {1, 1, 8, 8}),
      Mentions("11x11", "8x8"));
  EXPECT_THAT(
      Refusal("type: kConvolution convolution_conf { num_filters: 4 groups: 2 }", {1, 3, 8, 8}),
      Mentions("groups is 2", "3 channels"));
  EXPECT_THAT(Refusal("type: kConvolution convolution_conf { num_filters: 4 }", {1, 64}),
              HasSubstr("needs images"));
  EXPECT_THAT(Refusal("type: kPooling pooling_conf { kernel: 2 pad: 2 }", {1, 1, 8, 8}),
              HasSubstr("pad is 2"));
  EXPECT_THAT(Refusal("type: kBatchNorm", {1, 8}), HasSubstr("batches of 2 or more"));
  EXPECT_THAT(Refusal("type: kGRU gru_conf { dim_hidden: 2 }", {1, 2, 2, 8}),
              HasSubstr("[batch, time, features]"));
  EXPECT_THAT(Refusal("type: kSlice slice_conf { slice_dim: 1 num_slices: 3 }", {1, 8}),
              Mentions("has 8", "3 slices"));
  EXPECT_THAT(ErrorOf([&] { TrainHere(ToyJob({}, R"(layer { name: "cut" type: kSlice })")); }),
              HasSubstr("axis 0 is the batch"));
}

// Images of [2, 5, 6], of noise.
Job ImageJob(const std::string& layers, const std::vector<std::string>& overrides) {
  Job job = ToyJob({"updater.type=kSGD", "disp_freq=0"}, layers);
  WriteNpy("train_x.npy", RandomBlob({50, 2, 5, 6}, 1));
  WriteNpy("test_x.npy", RandomBlob({21, 2, 5, 6}, 2));
  for (const std::string& assignment : overrides) job.Set(assignment);
  return job;
}

// Each layer keeps the shape [2, 5, 6], so any can feed any other, in either layout.
std::string RandomImageLayers(uint64_t seed) {
  auto draw = [seed, draws = 0](size_t count) mutable {
    return Random(seed).Bits(draws++) % count;
  };
  const std::vector<std::string> kinds{"kConvolution convolution_conf { num_filters: 2 pad: 1 }",
                                       "kBatchNorm",
                                       "kReLU",
                                       "kTanh",
                                       "kLRN",
                                       "kDropout",
                                       "kPooling pooling_conf { pool: AVG stride: 1 pad: 1 }",
                                       "kSoftmax softmax_conf { axis: 2 }",
                                       "kLayerNorm",
                                       "kSplit",
                                       "kReshape reshape_conf { shape: [2, 5, 6] }"};
  std::vector<std::string> names{"data"};
  std::string text;
  const auto add = [&](const std::string& settings) {
    names.push_back(fmt::format("l{}", names.size()));
    text += fmt::format("layer {{ name: \"{}\" srclayers: \"{}\" type: {} }}\n", names.back(),
                        names[names.size() - 2], settings);
  };
  for (int i = 0; i < 4; ++i) {
    add(kinds[draw(kinds.size())]);
    add(kinds[draw(2)]);
    if (draw(2) == 0) add(fmt::format("kAdd srclayers: \"{}\"", names[draw(names.size())]));
    add(kinds[draw(2) == 0 ? 2 : draw(kinds.size())]);
  }
  return text + R"(layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
                   layer { name: "loss" type: kSoftmaxLoss })";
}

TEST_P(ImageLayers, EachPassAndLibraryGivesThePlainResult) {
  std::set<std::string> acted;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const std::string layers = RandomImageLayers(seed);
    const TrainResult plain =
        Train(ImageJob(layers, {"precision=kFP64", "train_steps=9", "disable_pass=reuse_memory"}),
              {.device = "cpu"});
    const NamedBlobs expected = WeightsOf(plain.model);
    for (const std::string pass :
         {"", "fuse_batch_norm", "fuse_convolution", "fuse_convolution,libraries", "tiles"}) {
      const Job job = ImageJob(layers, {"train_steps=9", "disable_pass=" + pass});
      const std::set<std::string> passes = PassesThatAct(job, GetParam());
      for (const std::string& off : job.proto().disable_pass())
        EXPECT_FALSE(passes.contains(off)) << off;
      acted.insert(passes.begin(), passes.end());
      const TrainResult planned = TrainHere(job);
      EXPECT_TRUE(Near(WeightsOf(planned.model), expected, 1e-5)) << "without " << pass << "\n"
                                                                  << layers;
      EXPECT_NEAR(planned.scores.at(Phase::kTest).values.at("loss"),
                  plain.scores.at(Phase::kTest).values.at("loss"), 1e-5);
    }
  }
  const bool on_gpu = GetParam() == "gpu";
  EXPECT_TRUE(acted.contains("fuse_batch_norm"));
  EXPECT_EQ(acted.contains("fuse_convolution"),
            on_gpu ? SpecOf(device()).has_ampere_kernels() : cpu::HasMicrokernel());
  EXPECT_EQ(acted.contains("tiles"), !on_gpu && cpu::HasMicrokernel());
  EXPECT_EQ(acted.contains("libraries"),
            fs::exists(BuildFolder() / "lib/lamina" / (on_gpu ? "cudnn.so" : "onednn.so")));
}

// A range is copied, and adds its gradient in place. Taken backwards and flipped, it is resampled.
TEST_P(ImageLayers, RangesTrainAsOtherSelectionsDo) {
  for (const int axis : {1, 2, 3}) {
    const auto job = [&](bool as_range) {
      std::string layers =
          R"(layer { name: "conv" type: kConvolution convolution_conf { num_filters: 8 pad: 1 } })";
      for (const auto& [begin, end] : {std::pair(1, 4), std::pair(0, 2), std::pair(3, 5)}) {
        layers += fmt::format(
            R"(layer {{ name: "part{0}" type: kSelect srclayers: "conv" select_conf {{ axis: {1} {2} }} }}
               layer {{ name: "turned{0}" type: kSelect select_conf {{ axis: {1} step: {3} }} }})",
            begin, axis,
            as_range
                ? fmt::format("begin: {} end: {}", begin, end)
                : fmt::format("begin: {} end: {} step: -1", end - 1, begin > 0 ? begin - 1 : -99),
            as_range ? 1 : -1);
      }
      layers += fmt::format(
          R"(layer {{ name: "join" type: kConcate srclayers: ["turned0", "turned1", "turned3"] concate_conf {{ concate_dim: {} }} }}
             layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
             layer {{ name: "loss" type: kSoftmaxLoss }})",
          axis);
      return ImageJob(layers, {"train_steps=5"});
    };
    EXPECT_TRUE(PassesThatAct(job(true), GetParam()).contains(kFuseSumPass));
    EXPECT_FALSE(PassesThatAct(job(false), GetParam()).contains(kFuseSumPass));
    const NamedBlobs expected = WeightsOf(TrainHere(job(false)).model);
    EXPECT_TRUE(Near(WeightsOf(TrainHere(job(true)).model), expected, 1e-6)) << axis;
  }
}

// A pooling that changes nothing puts the same numbers in the other layout.
TEST_P(ImageLayers, JoiningAndCuttingMeanTheSameInEitherLayout) {
  const Blob x = RandomBlob({3, 2, 5, 6}, 3);
  for (const auto& [axis, sizes] :
       {std::pair(1, "1, 1"), std::pair(2, "2, 3"), std::pair(3, "5, 1")}) {
    std::vector<Blob> results;
    for (const char* first : {"kSplit", "kPooling pooling_conf { kernel: 1 stride: 1 }"}) {
      const std::string layers = fmt::format(R"(layer {{ name: "same" type: {0} }}
          layer {{ name: "cut" type: kSlice slice_conf {{ slice_dim: {1} size: [{2}] }} }}
          layer {{ name: "a" type: kTanh }}
          layer {{ name: "join" type: kConcate srclayers: ["cut", "same", "a"] concate_conf {{ concate_dim: {1} }} }})",
                                             first, axis, sizes);
      results.push_back(
          Predictor(TrainHere(ImageJob(layers, {"train_steps=0"})).model, {GetParam()}).Predict(x));
    }
    EXPECT_EQ(results[0].shape()[axis], 2 * x.shape()[axis]);
    EXPECT_TRUE(Near(results[1], results[0], 0)) << axis;
  }
}

constexpr const char* kResidual = R"(
  layer { name: "conv" type: kConvolution convolution_conf { num_filters: 2 pad: 1 } }
  layer { name: "norm" type: kBatchNorm }
  layer { name: "sum" type: kAdd srclayers: ["norm", "data"] }
  layer { name: "relu" type: kReLU }
  layer { name: "drop" type: kDropout }
  layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss })";

TEST_P(ImageLayers, BatchNormIsFusedAndLayoutsChangeOnce) {
  const PlannedJob planned(ImageJob(kResidual, {"disable_pass=fuse_mlp"}), {GetParam()});
  std::vector<std::string> names;
  for (const Call& call : planned.train_net().plan().calls) {
    if (call.kind == Call::Kind::kFeature) names.push_back(call.node->name);
  }
  EXPECT_THAT(names, ElementsAre("data", "(to NHWC)", "conv", "norm+sum+relu", "drop", "(to NCHW)",
                                 "fc", "loss"));
}

TEST_P(ImageLayers, AFrozenNetKeepsItsStatisticsAndCostsNoGradient) {
  const Job frozen = ImageJob(
      kResidual, {"layer.conv.frozen=true", "layer.norm.frozen=true", "updater.weight_decay=0.1"});
  const PlannedJob planned(frozen, {GetParam()});
  for (const Call& call : planned.train_net().plan().calls) {
    if (call.kind == Call::Kind::kFeature) continue;
    EXPECT_THAT(call.node->name, testing::AnyOf("fc", "loss", "fc+loss"));
  }
  const NamedBlobs weights = WeightsOf(TrainHere(frozen).model);
  EXPECT_THAT(weights.at("norm.running_var").ToVector<float>(), ElementsAre(1, 1));
  EXPECT_THAT(weights.at("norm.weight").ToVector<float>(), ElementsAre(1, 1));
}

TEST_P(ImageLayers, ResumingGivesTheSameBits) {
  for (const std::string precision : {"kFP32", "kBF16", "kFP16"}) {
    const auto job = [&](const std::string& steps) {
      return ImageJob(kResidual, {"updater.type=kAdam", "precision=" + precision,
                                  "train_steps=" + steps, "layer.data@train.augment_conf.pad=1"});
    };
    const NamedBlobs unbroken = WeightsOf(TrainHere(job("20")).model);
    TrainHere(job("9"));
    EXPECT_TRUE(Near(WeightsOf(TrainHere(job("20"), true).model), unbroken, 0)) << precision;
  }
}

TEST_P(ImageLayers, ANetThatIsTooLargeIsToldWhatWouldFit) {
  const auto plan = [&](const std::string& batch) {
    const Job job = ImageJob(
        R"(layer { name: "wide" type: kPooling pooling_conf { kernel: 3000 pad: 2999 stride: 1 } })" +
            std::string(R"(layer { name: "mean" type: kPooling pooling_conf { global: true } }
        layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } } layer { name: "loss" type: kSoftmaxLoss })"),
        {"layer.data.store_conf.batchsize=" + batch});
    return PlannedJob(job, {GetParam()}).memory().total();
  };
  const std::string message = ErrorOf([&] { plan("100000"); });
  ASSERT_THAT(message,
              Mentions("layer \"wide\"", "bytes", "the largest batchsize that would fit is "));
  const int largest = std::stoi(message.substr(message.rfind(' ')));
  // The memory that is free changes a little from moment to moment.
  EXPECT_GT(plan(std::to_string(largest * 9 / 10)), 0);
  EXPECT_THAT(ErrorOf([&] { plan(std::to_string(largest * 11 / 10 + 1)); }),
              HasSubstr("would fit"));
}

}  // namespace
}  // namespace lamina::test
