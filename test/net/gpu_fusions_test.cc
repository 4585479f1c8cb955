// The GPU's fast paths against the plain net, on seeded random shapes.
#include <fmt/format.h>

#include <cmath>
#include <set>

#include "runtime/gpu_device.h"
#include "support/training_cases.h"

namespace lamina::test {
namespace {

// With SGD, scaling a param's learning rate is the same as scaling its gradient. A scale of exactly
// 0 would freeze the param, and so take its layer off the fused path.
void ExpectWrongGradientsToBeCaught(const Case& each, const std::string& precision, size_t params) {
  SCOPED_TRACE(precision + " " + each.Text());
  const Trained plain = TrainCase(each, "kFP32", kEveryFastPath);
  ASSERT_GE(plain.params.size(), params);
  std::map<int, int> seen;  // The params of each layer so far.
  for (const std::string& name : std::span(plain.params).first(params)) {
    const int layer = std::stoi(name.substr(1));
    const int position = seen[layer]++;
    for (const float factor : {1e-20F, 2.0F}) {
      const Trained wrong = TrainCase(each, precision, "", 5, [&](JobProto& job) {
        LayerProto& conf = *job.mutable_neuralnet()->mutable_layer(layer);
        while (conf.param_size() <= position) conf.add_param();
        conf.mutable_param(position)->set_lr_scale(factor);
      });
      EXPECT_GT(RelativeError(wrong, plain, name), 2 * BoundFor(precision))
          << name << " times " << factor;
    }
  }
}

Case RandomMlp(uint64_t seed) {
  Draws draw(seed);
  const auto width = [&] {
    return draw.OneIn(2) ? 4 * draw.Between(1, 150) : draw.Between(2, 150);
  };
  Case mlp{{width()},
           draw.Between(1, draw.OneIn(4) ? 300 : 70),
           draw.Between(2, draw.OneIn(4) ? 300 : 12)};
  const std::vector<std::string> updaters{"kSGD",
                                          "kSGD momentum: 0.9",
                                          "kNesterov momentum: 0.9",
                                          "kAdaGrad delta: 1e-2",
                                          "kRMSProp delta: 1e-2",
                                          "kAdaDelta delta: 1e-2",
                                          "kAdam delta: 1e-2",
                                          "kAdamW delta: 1e-2",
                                          "kAdamMax delta: 1e-2"};
  mlp.updater = fmt::format(
      "type: {} {} learning_rate {{ base_lr: 0.01 }}", updaters[seed % updaters.size()],
      draw.Of({"", "", "weight_decay: 0.1", "clip_norm: 0.5", "clip_low: -0.01 clip_high: 0.01"}));
  for (int64_t depth = draw.Between(0, draw.OneIn(6) ? 10 : 3); depth > 0; --depth) {
    const int64_t outputs = width();  // A call's arguments are evaluated in no fixed order.
    mlp.AddInnerProduct(outputs, draw.OneIn(4) ? "bias_term: false" : "");
    if (!draw.OneIn(8)) {
      mlp.Add(draw.Of({"kReLU", "kReLU", "kSigmoid", "kTanh", "kSTanh", "kGELU", "kSoftReLU",
                       "kReLU relu_conf { negative_slope: 0.1 }"}));
    }
    if (draw.OneIn(3)) mlp.Add("kDropout dropout_conf { dropout_ratio: 0.3 }");
    if (draw.OneIn(6)) mlp.Add("kLayerNorm");
  }
  mlp.Add(fmt::format(
      "kInnerProduct param {{ lr_scale: 2 }} innerproduct_conf {{ num_output: {} }}", mlp.classes));
  if (draw.OneIn(6)) mlp.Add("kTanh");
  mlp.Add(
      fmt::format("kSoftmaxLoss softmaxloss_conf {{ {} }}",
                  draw.Of({"", "", "label_smoothing: 0.1 topk: 2", "ignore_label: 1 scale: 0.5"})));
  return mlp;
}

Case Mlp(const std::vector<int64_t>& widths, int64_t batch) {
  Case mlp{{widths.front()}, batch, widths.back()};
  for (size_t i = 1; i < widths.size(); ++i) {
    mlp.AddInnerProduct(widths[i]);
    mlp.Add(i + 1 < widths.size() ? "kSTanh" : "kSoftmaxLoss");
  }
  return mlp;
}

Case RandomFirstConvolution(uint64_t seed) {
  Draws draw(seed);
  Case net{
      {draw.Between(1, 4), draw.Between(12, 40), draw.Between(12, 40)}, draw.Between(1, 20), 3};
  std::string settings =
      fmt::format("num_filters: {}", draw.OneIn(2) ? 4 * draw.Between(1, 16) : draw.Between(1, 64));
  for (const auto& [field, least, most] : {std::tuple("kernel_y", 1, 5),
                                           {"kernel_x", 1, 4},
                                           {"stride_y", 1, 2},
                                           {"stride_x", 1, 2},
                                           {"pad_y", 0, 2},
                                           {"pad_x", 0, 2},
                                           {"dilation_x", 1, 2}})
    settings += fmt::format(" {}: {}", field, draw.Between(least, most));
  net.Add(fmt::format("kConvolution convolution_conf {{ {} bias_term: {} }}", settings,
                      !draw.OneIn(3)));
  const bool relu_first = draw.OneIn(3);
  if (relu_first) net.Add("kReLU");
  if (!draw.OneIn(3)) {
    net.Add(fmt::format("kPooling pooling_conf {{ {} }}",
                        draw.Of({"kernel: 2", "kernel: 2 ceil_mode: false",
                                 "kernel_y: 1 kernel_x: 3 stride_y: 1 stride_x: 3 ceil_mode: false",
                                 "kernel: 3 stride: 2", "kernel: 2 pool: AVG"})));
  }
  if (!relu_first && draw.OneIn(2)) net.Add("kReLU");
  net.updater = "type: kSGD learning_rate { base_lr: 0.001 }";
  net.AddInnerProduct(3);
  net.Add("kSoftmaxLoss");
  return net;
}

Case RandomResidualNet(uint64_t seed) {
  Draws draw(seed);
  Case net{{3, draw.Between(6, 20), draw.Between(6, 20)}, draw.Between(4, 24), 4};
  const std::string start = fmt::format("kConvolution convolution_conf {{ num_filters: {} pad: 1",
                                        8 * draw.Between(2, 5));
  net.Add(start + " }");
  // A batch norm cancels the bias before it, whose gradient would be nothing but rounding errors.
  const std::string convolution = start + " bias_term: false }";
  for (int block = 0; block < 2; ++block) {
    const int input = net.count;
    for (const std::string& layer :
         std::vector<std::string>{convolution, "kBatchNorm", "kTanh", convolution, "kBatchNorm"})
      net.Add(layer);
    net.Add(fmt::format("kAdd srclayers: ['l{}', 'l{}']", net.count, input));
  }
  net.Add("kPooling pooling_conf { pool: AVG global: true }");
  net.AddInnerProduct(4);
  net.Add("kSoftmaxLoss");
  return net;
}

// An inverted residual block, with squeeze and excitation. It is small, because a single value that
// rounding moves across an activation's kink changes the gradient by more than is allowed.
Case RandomMobileNet(uint64_t seed, const std::string& activation) {
  Draws draw(seed);
  Case net{{3, draw.Between(9, 14), draw.Between(9, 20)}, draw.Between(4, 8), 4};
  const int64_t width = 4 * draw.Between(2, 10), pad = draw.Between(1, 3);
  const auto convolve = [&](const std::string& settings) {
    net.Add(fmt::format("kConvolution convolution_conf {{ num_filters: {} {} }}", width, settings));
  };
  convolve("bias_term: false");
  net.Add("kBatchNorm");
  net.Add(activation);
  convolve(fmt::format("groups: {} kernel: {} pad: {} stride: {} bias_term: false", width,
                       2 * pad + 1, pad, draw.Between(1, 2)));
  net.Add("kBatchNorm");
  net.Add(activation);
  const int features = net.count;
  net.Add("kPooling pooling_conf { pool: AVG global: true }");
  convolve("kernel: 1");
  net.Add(
      fmt::format("kFormula srclayers: ['l{}', 'l{}'] formula_conf {{ input: ['x', 'gate'] "
                  "expression: 'x * sigmoid(gate)' }}",
                  features, net.count));
  net.AddInnerProduct(4);
  net.Add("kSoftmaxLoss");
  net.updater = "type: kSGD learning_rate { base_lr: 0.001 }";
  return net;
}

// Some of the norm's weights are negative, and reverse the order of their channels' values.
Case RandomNormAndPool(uint64_t seed) {
  Draws draw(seed);
  Case net{{3, draw.Between(8, 14), draw.Between(8, 20)}, draw.Between(4, 8), 4};
  net.Add(fmt::format("kConvolution convolution_conf {{ num_filters: {} bias_term: false }}",
                      draw.OneIn(3) ? draw.Between(2, 40) : 8 * draw.Between(1, 5)));
  net.Add(
      fmt::format("kBatchNorm param {{ init {{ type: kUniform }} }} frozen: {}", draw.OneIn(6)));
  if (!draw.OneIn(3)) net.Add("kReLU");
  net.Add(fmt::format(
      "kPooling pooling_conf {{ {} }}",
      draw.Of({"kernel: 2", "kernel: 3 stride: 2 pad: 1", "kernel: 3 stride: 3 ceil_mode: false",
               "kernel_y: 1 kernel_x: 4 stride: 1"})));
  net.AddInnerProduct(4);
  net.Add("kSoftmaxLoss");
  net.updater = "type: kSGD learning_rate { base_lr: 0.001 }";
  return net;
}

// Its later convolutions are too large for im2col. They have groups that are merged, and weights
// that are packed on the side stream.
Case RandomGroupedNet(uint64_t seed) {
  Draws draw(seed);
  const int64_t groups = std::array{2, 3, 4, 16, 32}[seed % 5];
  const int64_t width = groups * std::array{24, 5, 8, 4, 6}[draw.Between(0, 4)];
  Case net{{3, 34, 34}, 40, 4};
  const auto add = [&](const char* type, int64_t filters, const std::string& more) {
    net.Add(fmt::format("{} convolution_conf {{ num_filters: {} {} }}", type, filters, more));
    net.Add("kTanh");
  };
  add("kConvolution", width, "");
  add("kConvolution", 2 * width,
      fmt::format("groups: {} pad: 1 stride: {}", groups, draw.Between(1, 2)));
  add("kTransposedConvolution", width,
      fmt::format("groups: {} stride: 2", draw.OneIn(2) ? 1 : groups));
  add("kConvolution", 8, "kernel: 5 stride: 2");
  net.Add("kPooling pooling_conf { pool: AVG kernel: 4 stride: 4 }");
  net.AddInnerProduct(4);
  net.Add("kSoftmaxLoss");
  return net;
}

// The scores read every step, or else the last one.
Case Recurrent(bool gru, int64_t hidden, int64_t batch, int64_t steps, const std::string& more = "",
               bool initial = false) {
  Case net{{steps, 6}, batch, 4};
  net.hidden = hidden;
  if (initial) net.AddInnerProduct(hidden);
  net.Add(fmt::format("{}_conf {{ dim_hidden: {} {} }} {}", gru ? "kGRU gru" : "kLSTM lstm", hidden,
                      more, initial ? "srclayers: ['data', 'l1']" : ""));
  net.AddInnerProduct(4);
  net.Add("kSoftmaxLoss");
  return net;
}

Case RandomRecurrent(uint64_t seed) {
  Draws draw(seed);
  const int64_t hidden = draw.OneIn(2) ? 4 * draw.Between(1, 80) : draw.Between(1, 200);
  const int64_t batch = draw.Between(1, draw.OneIn(3) ? 100 : 30);
  const int64_t steps = draw.Between(4, 12);
  const std::string more = draw.Of({"", "bias_term: false", "last_step: true"});
  return Recurrent(seed % 2 == 0, hidden, batch, steps, more, draw.OneIn(3));
}

class FusedOnGpu : public GpuTest {
 protected:
  // A card before Ampere has no fused kernels, and its plain path is held to the same bounds.
  bool fuses() const { return SpecOf(gpu()).has_ampere_kernels(); }

  // Whether a layer is fused depends on how many multiprocessors there are, and on their shared
  // memory. One of 64 features and 64 rows fits every card, and all cases here fit an H100.
  void ExpectFusedRecurrence(const Case& each, const std::string& rounded) const {
    const bool fused = ExpectSameAsPlain(each, rounded).contains("fuse_recurrence");
    const GpuSpec& card = SpecOf(gpu());
    const bool small = each.hidden <= 64 && each.batch <= 64;
    if (!fuses() || small || (card.multiprocessors >= 132 && card.shared_bytes >= 227 << 10)) {
      EXPECT_EQ(fused, fuses()) << each.Text();
    }
  }
};

TEST_F(FusedOnGpu, MlpsOfRandomShapes) {
  for (uint64_t seed = 0; seed < 45; ++seed)
    EXPECT_EQ(ExpectSameAsPlain(RandomMlp(seed), "kTF32").contains("fuse_mlp"), fuses()) << seed;
}

// Large tiles with and without clusters, rows that are not aligned, a last layer that no block can
// hold, and the most rows.
TEST_F(FusedOnGpu, MlpsOfEachKernel) {
  for (const Case& mlp : {Mlp({784, 256, 128, 10}, 128), Mlp({900, 1500, 1001, 7}, 70),
                          Mlp({300, 1024, 700, 1000}, 330), Mlp({5, 40, 3}, 1024)})
    EXPECT_EQ(ExpectSameAsPlain(mlp, "kTF32").count("fuse_mlp"), fuses() ? 1 : 0);
}

// In the body, in the head and at the end; with params for each column, and single ones.
TEST_F(FusedOnGpu, MlpsWithFormulasForActivations) {
  const std::vector<std::string> activations{
      "kSiLU",
      "kMish",
      "kPReLU",
      "kPReLU prelu_conf { per_channel: true }",
      "kGELUTanh",
      R"(kFormula formula_conf { expression: 'a * x * sigmoid(b * x)'
           learn { name: 'a' init: 1 }  learn { name: 'b' init: 1 shape: WIDTH } })"};
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Draws draw(seed);
    Case mlp{{draw.Between(3, 300)}, draw.Between(2, 150), draw.Between(2, 12)};
    for (uint64_t stage = 0; stage < 2; ++stage) {
      const int64_t width = seed == 5 ? 1100 : draw.Between(2, 330);
      mlp.AddInnerProduct(width);
      std::string activation = activations[(seed + 3 * stage) % activations.size()];
      if (const size_t at = activation.find("WIDTH"); at != std::string::npos)
        activation.replace(at, 5, std::to_string(width));
      mlp.Add(activation);
      if (draw.OneIn(4)) mlp.Add("kTanh");
      if (draw.OneIn(3)) mlp.Add("kDropout dropout_conf { dropout_ratio: 0.2 }");
    }
    mlp.AddInnerProduct(mlp.classes);
    if (seed % 4 == 3) mlp.Add("kPReLU");
    mlp.Add("kSoftmaxLoss");
    // The gradient of `a` is one sum of thousands of terms, which cancel to below TF32's rounding.
    EXPECT_EQ(ExpectSameAsPlain(mlp, "kTF32", {"l2.a"}).count("fuse_mlp"), fuses() ? 1 : 0) << seed;
  }
}

// Their gradients also take the kernel for tall matrices.
TEST_F(FusedOnGpu, MlpsOutsideTheFamilyFallBack) {
  EXPECT_FALSE(ExpectSameAsPlain(Mlp({20, 136, 31, 3}, 1100), "kBF16").contains("fuse_mlp"));
}

TEST_F(FusedOnGpu, FirstConvolutionsOfRandomShapes) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    const auto paths = ExpectSameAsPlain(RandomFirstConvolution(seed),
                                         std::vector{"kTF32", "kBF16", "kFP16"}[seed % 3]);
    EXPECT_EQ(paths.contains("fuse_convolution"), fuses()) << seed;
  }
}

TEST_F(FusedOnGpu, RecurrentLayersOfRandomShapes) {
  for (uint64_t seed = 0; seed < 24; ++seed)
    ExpectFusedRecurrence(RandomRecurrent(seed), std::vector{"kTF32", "kBF16", "kFP16"}[seed % 3]);
}

// On an H100: wide tiles and narrow ones, with shared memory all but full.
TEST_F(FusedOnGpu, RecurrentLayersOfEachKernel) {
  for (const Case& each : {Recurrent(true, 512, 64, 20), Recurrent(false, 301, 70, 5, "", true),
                           Recurrent(false, 512, 60, 6), Recurrent(true, 601, 13, 4, "", true),
                           Recurrent(true, 1024, 7, 4), Recurrent(false, 12, 1100, 4)}) {
    for (const char* rounded : {"kTF32", "kBF16"}) ExpectFusedRecurrence(each, rounded);
  }
}

// Their weights fit shared memory only as fp16.
TEST_F(FusedOnGpu, WideRecurrentLayersInTf32) {
  const GpuSpec& card = SpecOf(gpu());
  const bool fits = fuses() && card.multiprocessors >= 132 && card.shared_bytes >= 227 << 10;
  for (const Case& each : {Recurrent(false, 1024, 32, 6), Recurrent(true, 1401, 5, 4, "", true)}) {
    EXPECT_FALSE(ExpectSameAsPlain(each, "kTF32").contains("fuse_recurrence"));
    const Trained fused = TrainCase(each, "kTF32", "");
    EXPECT_TRUE(!fits || fused.paths.contains("fuse_recurrence"));
    EXPECT_TRUE(UpdatesAlike(fused, TrainCase(each, "kFP32", kEveryFastPath), 0.01));
  }
}

// The depthwise kernels, each activation that a batch norm takes in, and one that it does not.
TEST_F(FusedOnGpu, MobileNetsOfRandomShapes) {
  const std::vector<std::string> activations{
      "kSiLU",
      "kGELU",
      "kHardSwish",
      "kFormula formula_conf { expression: 'clamp(x, 0, 6)' }",
      "kReLU relu_conf { negative_slope: 0.1 }",
      "kMish"};
  for (uint64_t seed = 0; seed < 12; ++seed) {
    const std::string& activation = activations[seed % activations.size()];
    const auto paths = ExpectSameAsPlain(RandomMobileNet(seed, activation), "kTF32");
    EXPECT_EQ(paths.count("fuse_batch_norm"), activation == "kMish" ? 0 : 2) << activation;
  }
}

TEST_F(FusedOnGpu, NormsWithPoolingOfRandomShapes) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    const auto paths = ExpectSameAsPlain(RandomNormAndPool(seed),
                                         std::vector{"kTF32", "kBF16", "kFP16"}[seed % 3]);
    EXPECT_TRUE(paths.contains("fuse_norm_and_pool")) << seed;
  }
}

TEST_F(FusedOnGpu, GroupedAndTransposedConvolutions) {
  for (uint64_t seed = 0; seed < 5; ++seed) {
    Case net = RandomGroupedNet(seed);
    ExpectSameAsPlain(net, seed % 2 == 0 ? "kBF16" : "kTF32");
    if (seed > 0) continue;
    const Trained tuned =
        TrainCase(net, "kTF32", "", 5, [](JobProto& job) { job.set_autotune(true); });
    EXPECT_TRUE(UpdatesAlike(tuned, TrainCase(net, "kFP32", kEveryFastPath), BoundFor("kTF32")));
  }
}

TEST_F(FusedOnGpu, RecurrentLayersOutsideTheFamilyFallBack) {
  for (const Case& each :
       {Recurrent(false, 2100, 4, 4), Recurrent(true, 512, 100, 4), Recurrent(true, 8, 4, 3)})
    EXPECT_FALSE(ExpectSameAsPlain(each, "kTF32").contains("fuse_recurrence")) << each.Text();
}

TEST_F(FusedOnGpu, ResidualNetsAddAndBranch) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const auto paths =
        ExpectSameAsPlain(RandomResidualNet(seed), seed % 2 == 0 ? "kTF32" : "kBF16");
    EXPECT_EQ(paths.count(kFuseSumPass), 2);
    EXPECT_EQ(paths.count(kBranchPass),
              fuses() ? 4 : 5);  // One more if the last layer is not fused.
  }
}

TEST_F(FusedOnGpu, AZeroOrDoubledGradientOfAnyTensorIsCaught) {
  ExpectWrongGradientsToBeCaught(Mlp({784, 256, 128, 10}, 128), "kTF32", 6);
  for (const char* precision : {"kTF32", "kBF16", "kFP16"}) {
    ExpectWrongGradientsToBeCaught(RandomFirstConvolution(1), precision, 2);
    ExpectWrongGradientsToBeCaught(Recurrent(true, 512, 64, 20), precision, 4);
    ExpectWrongGradientsToBeCaught(Recurrent(false, 60, 30, 6), precision, 4);
  }
}

// Little enough for compute-sanitizer's racecheck.
TEST_F(FusedOnGpu, OneStepOfEachKernel) {
  for (const Case& each :
       {Mlp({37, 200, 100, 3}, 20), Mlp({300, 301, 200, 7}, 40), Mlp({900, 1100, 3}, 70),
        Mlp({4, 8, 3}, 1100), RandomFirstConvolution(0), RandomFirstConvolution(1),
        RandomResidualNet(0), RandomMobileNet(0, "kSiLU"), RandomNormAndPool(0),
        Recurrent(true, 40, 11, 4, "", true), Recurrent(false, 21, 9, 4),
        Recurrent(false, 400, 9, 4)}) {
    EXPECT_TRUE(UpdatesAlike(TrainCase(each, "kTF32", "libraries", 1),
                             TrainCase(each, "kFP32", "fuse,libraries", 1), BoundFor("kTF32")))
        << each.Text();
  }
}

}  // namespace
}  // namespace lamina::test
