// The CPU's bf16 GEMMs and convolutions. They run only on a processor that has the instructions.
#include <fmt/format.h>

#include "backends/cpu/bf16_gemm.h"
#include "lamina/predictor.h"
#include "model/model_file.h"
#include "support/training_cases.h"

namespace lamina::test {
namespace {

using cpu::Bf16Unit;

class Bf16Gemms : public testing::TestWithParam<Bf16Unit> {
 protected:
  void SetUp() override {
    const Bf16Unit best = cpu::BestBf16Unit();
    if (best != GetParam() && best != Bf16Unit::kAmx) GTEST_SKIP() << "this processor lacks it";
  }
  void TearDown() override { SetThreads(0); }
};
INSTANTIATE_TEST_SUITE_P(, Bf16Gemms, testing::Values(Bf16Unit::kAvx512, Bf16Unit::kAmx),
                         [](const auto& each) {
                           return each.param == Bf16Unit::kAmx ? "amx" : "avx512";
                         });

// Products of bf16 numbers are exact in fp32, so only the sums' rounding is left.
TEST_P(Bf16Gemms, MatchFp64OnTheRoundedOperandsWithAnyNumberOfThreads) {
  const auto exact = [](const Blob& blob) { return blob.As(DType::kFloat64); };
  const auto rounded = [&](const Blob& blob) { return exact(blob.As(DType::kBFloat16)); };
  Draws draw(1);
  for (int trial = 0; trial < 120; ++trial) {
    const auto size = [&](int bit, int64_t most) {
      return draw.Between(1, (trial >> bit) % 2 == 1 && trial % 8 != 7 ? most : 70);
    };
    GemmShape p{size(0, 400), size(1, 400), size(2, 4500), draw.OneIn(2), draw.OneIn(2)};
    const bool has_epilogue = draw.OneIn(2);
    if (draw.OneIn(2)) p.lda = p.a_ld() + draw.Between(1, 9);
    if (!has_epilogue && draw.OneIn(2)) p.ldc = p.n + draw.Between(1, 9);
    const double beta = draw.OneIn(2) ? 1 : 0;
    SCOPED_TRACE(fmt::format("trial {}: {} x {} x {}", trial, p.m, p.n, p.k));
    const Blob a = RandomBlob({p.transpose_a ? p.k : p.m, p.a_ld()}, 1);
    const Blob b = RandomBlob({p.k * p.n}, 2);
    if (trial % 5 == 0) a.data<float>()[0] = NAN;
    const Blob before = RandomBlob({p.m, p.c_ld()}, 3);
    const Blob bias = has_epilogue ? RandomBlob({p.n}, 4) : Blob();
    const Activation f{has_epilogue ? Activation::Kind::kRelu : Activation::Kind::kIdentity};
    const Blob expected = exact(before);
    RunOp(GemmOp{p,
                 rounded(a),
                 rounded(b),
                 expected,
                 {},
                 beta,
                 -0.5,
                 nullptr,
                 has_epilogue ? exact(bias) : Blob(),
                 f});

    std::vector<Blob> results;
    for (const int threads : {1, 2, 5}) {
      SetThreads(threads);
      results.emplace_back(before.spec()).CopyFrom(before);
      cpu::GemmInBf16(GetParam(), {p, a, b, results.back(), {}, beta, -0.5, nullptr, bias, f});
      ASSERT_TRUE(Near(results.back(), results[0], 0)) << threads;
    }
    ASSERT_TRUE(Near(results[0], expected, 1e-6 * static_cast<double>(p.k + 4)));
  }
}

using Bf16OnCpu = FolderTest;

TEST_F(Bf16OnCpu, NetsOfRandomShapesTrainNearlyAsInFp32) {
  if (cpu::BestBf16Unit() == Bf16Unit::kNone) GTEST_SKIP() << "this processor lacks it";
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Draws draw(seed);
    Case net{{2 * draw.Between(1, 20), draw.Between(9, 20), draw.Between(9, 20)},
             draw.Between(4, 12),
             3};
    net.device = "cpu";
    for (int depth = 0; depth < 2; ++depth) {
      const std::array sizes{2 * draw.Between(1, 40), draw.Between(1, 3), draw.Between(1, 2),
                             draw.Between(0, 2)};
      net.Add(fmt::format(
          "kConvolution convolution_conf {{ num_filters: {} kernel: {} stride: {} pad: {} {} }}",
          sizes[0], sizes[1], sizes[2], sizes[3],
          draw.Of({"", "", "bias_term: false", "groups: 2", "dilation: 2"})));
      net.Add("kTanh");
    }
    net.AddInnerProduct(net.classes);
    net.Add("kSoftmaxLoss");
    const Trained plain = TrainCase(net, "kFP32", "", 1);
    for (const char* disabled : {"fuse", "fuse,libraries"}) {
      const Trained rounded = TrainCase(net, "kBF16", disabled, 1);
      EXPECT_TRUE(UpdatesAlike(rounded, plain, 0.05)) << disabled << net.Text();
      EXPECT_FALSE(UpdatesAlike(rounded, plain, 1e-4));
    }
  }
}

TEST_F(Bf16OnCpu, CheckSaysWhetherItIsUsed) {
  ToyJob({});
  WriteBytes("job.conf", ToyJobText());
  const auto checked = Shell("lamina check job.conf --device cpu --set precision=kBF16");
  EXPECT_THAT(
      checked.out + checked.err,
      HasSubstr(cpu::BestBf16Unit() != Bf16Unit::kNone ? "GEMM: bf16" : "so the job runs in fp32"));
}

TEST_F(Bf16OnCpu, AModelPredictsInFp32) {
  const fs::path path = Train(ToyJob({"precision=kBF16"}), {.device = "cpu"}).model;
  const auto predict = [&] {
    return Predictor(path, {.device = "cpu"}).Predict(RandomBlob({5, 6}, 9));
  };
  const Blob predicted = predict();
  ModelFile model = ReadModel(path);
  model.job.Set("precision=kFP32");
  WriteModel(path, model);
  EXPECT_TRUE(Near(predicted, predict(), 0));
}

}  // namespace
}  // namespace lamina::test
