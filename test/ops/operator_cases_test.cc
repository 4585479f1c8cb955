// The inputs on which other engines' operators went wrong.
#include <climits>
#include <cmath>
#include <numeric>

#include "lamina/operators.h"
#include "net/lone_layer.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

constexpr double kInf = INFINITY;

class OperatorCases : public DeviceTest {
 protected:
  Blob Make(const Shape& shape, const std::vector<double>& values,
            DType dtype = DType::kFloat32) const {
    return Blob::From(shape, values).As(dtype).To(device());
  }
  Blob Row(const std::vector<double>& values, DType dtype = DType::kFloat32) const {
    return Make({1, std::ssize(values)}, values, dtype);
  }
  Blob Counting(const Shape& shape, double first, DType dtype) const {
    std::vector<double> values(shape.size());
    std::iota(values.begin(), values.end(), first);
    return Make(shape, values, dtype);
  }
  LoneLayer Loss(const Blob& scores) const {
    LoneLayer layer(ParseLayer("type: kSoftmaxLoss"),
                    {scores.spec(), {{scores.shape()[0]}, DType::kInt32}},
                    {.device = &device(), .dtype = scores.dtype()});
    layer.blobs().sources[0]->CopyFrom(scores);
    layer.Forward();
    layer.Backward();
    return layer;
  }
};
LAMINA_ON_EACH_DEVICE(OperatorCases);

TEST_P(OperatorCases, NothingIsFloored) {
  for (const DType dtype : kFloating) {
    EXPECT_TRUE(Near(LogSoftmax(Make({2, 2}, {-1, -kInf, 0, -100}, dtype)),
                     Make({2, 2}, {0, -kInf, 0, -100}), 0));
    EXPECT_TRUE(Near(Softmax(Row({-kInf, 0, -kInf}, dtype)), Row({0, 1, 0}), 0));
    EXPECT_TRUE(
        Near(Softmax(Row({-300, -300, -300, -300}, dtype)), Row({0.25, 0.25, 0.25, 0.25}), 0));
  }
}

// Four lines of zeros along axis 1, but for: one +inf, one NaN, all -inf, and nothing. With their
// softmax.
std::pair<std::vector<double>, std::vector<double>> BadLines(const Shape& shape) {
  const int64_t length = shape[1];
  const int64_t inner = shape[2];
  std::vector<double> x(shape.size());
  std::vector<double> y(shape.size());
  for (int64_t i = 0; i < shape.size(); ++i) {
    const int64_t line = i / (length * inner) * inner + i % inner;
    const bool last = i / inner % length == length - 1;
    x[i] = line == 0 && last ? kInf : line == 1 && last ? NAN : line == 2 ? -kInf : 0;
    y[i] = line == 3 ? 1 / static_cast<double>(length) : NAN;
  }
  return {x, y};
}

TEST_P(OperatorCases, ABadLineIsNaNAndItsNeighboursAreUntouched) {
  for (const DType dtype : kFloating) {
    for (const int64_t length : {2, 64, 1024, 32768, 524288}) {
      for (const int64_t inner : {1, 2}) {
        const Shape shape{4 / inner, length, inner};
        auto [x, y] = BadLines(shape);
        EXPECT_TRUE(Near(Softmax(Make(shape, x, dtype), 1), Blob::From(shape, y), 0))
            << NameOf(dtype);
        for (double& value : y) value = std::log(value);
        EXPECT_TRUE(Near(LogSoftmax(Make(shape, x, dtype), 1), Blob::From(shape, y), 0, 0x1p-8))
            << NameOf(dtype);
      }
    }
  }
}

TEST_P(OperatorCases, ALongRowMayBeMaskedAlmostWhole) {
  std::vector<double> x(60000, -kInf);
  std::vector<double> y(60000, 0);
  x.back() = -300;
  y.back() = 1;
  for (const DType dtype : kFloating)
    EXPECT_TRUE(Near(Softmax(Row(x, dtype)), Row(y), 0)) << NameOf(dtype);
}

TEST_P(OperatorCases, HalfTypesAddUpInFp32) {
  const Blob zeros({1, 70000}, DType::kFloat16, device());
  EXPECT_THAT(LogSoftmax(zeros).ToVector<double>(),
              testing::Each(testing::DoubleNear(-11.156, 5e-4)));
  EXPECT_NEAR(*Loss(Blob({20500, 100}, DType::kFloat16, device())).Mean("loss"), 4.6052, 5e-5);
  const LoneLayer far = Loss(Row({0, 20}, DType::kFloat16));
  EXPECT_NEAR(*far.Mean("loss"), 20, 1e-6);
  EXPECT_TRUE(Near(*far.blobs().source_grads[0], Row({-1, 1}), 0));
}

TEST_P(OperatorCases, TracesOfEveryOffset) {
  for (const DType dtype : {DType::kInt32, DType::kInt64, DType::kFloat16, DType::kBFloat16,
                            DType::kFloat32, DType::kFloat64}) {
    const Blob x = Counting({3, 4}, 1, dtype);
    for (const auto& [offset, sum] :
         std::map<int, double>{{0, 18}, {1, 21}, {3, 4}, {-1, 15}, {-2, 9}}) {
      EXPECT_TRUE(Near(Trace(x, offset), Make({}, {sum}), 0)) << offset;
    }
    for (const int64_t offset :
         {int64_t{4}, int64_t{-3}, int64_t{INT_MAX}, int64_t{INT_MIN}, INT64_MAX, INT64_MIN}) {
      EXPECT_TRUE(Near(Trace(x, offset, 0, 1, Make({}, {7}, dtype)), Make({}, {0}), 0)) << offset;
      EXPECT_TRUE(Near(TraceGradient({3, 4}, Make({}, {7}, dtype), offset, 0, 1, x.To(device())),
                       Blob({3, 4}), 0));
    }
    EXPECT_TRUE(Near(Trace(Counting({2, 3, 4}, 0, dtype), 0, -2, -1), Make({2}, {15, 51}), 0));
    EXPECT_TRUE(Near(Trace(Blob({0, 3, 2}, dtype, device()), 0, 0, 1, Make({2}, {7, 7}, dtype)),
                     Blob({2}), 0));
  }
  const int64_t large = (int64_t{1} << 60) + 1;
  EXPECT_THAT(Trace(Blob::From<int64_t>({2, 2}, {large, 0, 0, 2}).To(device())).ToVector<int64_t>(),
              ElementsAre(large + 2));
}

TEST_P(OperatorCases, SoftReluAndItsTwoGradients) {
  const Blob x = Row({-3, 0, 1.9, 3});
  const Blob y = SoftRelu(x, 2);
  const Blob ones = Row({1, 1, 1, 1});
  EXPECT_TRUE(Near(y, Row({0.126928, 0.693147, 2.039387, 2.126928}), 1e-6));
  EXPECT_TRUE(Near(SoftReluGradient(x, ones, 2), Row({0, 0.5, 0.869892, 0}), 1e-6));
  EXPECT_TRUE(Near(SoftReluGradientFromOutput(y, ones, 2), Row({0.119203, 0.5, 0, 0}), 1e-6));
  EXPECT_TRUE(
      Near(SoftRelu(Row({95, -30, kInf, NAN}), 100), Row({95, 9.357623e-14, 100, NAN}), 0, 1e-6));
  EXPECT_TRUE(Near(SoftRelu(Row({12}, DType::kFloat16), 100), Row({12}), 0));
  EXPECT_TRUE(Near(SoftRelu(Row({1000, -1000}), 1e6), Row({1000, 0}), 0));

  const LoneLayer paddle(
      ParseLayer("type: kSoftReLU softrelu_conf { threshold: 2 gradient_from_output: true }"),
      {x.spec()}, {.device = &device()});
  paddle.blobs().sources[0]->CopyFrom(x);
  paddle.blobs().output_grads[0]->CopyFrom(ones);
  paddle.Forward();
  paddle.Backward();
  EXPECT_TRUE(Near(*paddle.blobs().source_grads[0], Row({0.119203, 0.5, 0, 0}), 1e-6));
}

TEST_P(OperatorCases, BadArgumentsAreNamed) {
  const Blob x = Counting({2, 3, 4}, 0, DType::kFloat32);
  EXPECT_THAT(ErrorOf([&] { Trace(x, 0, 0, 3); }), Mentions("Trace: axis2 is 3", "[-3, 3)"));
  EXPECT_THAT(ErrorOf([&] { Trace(x, 0, -4, 1); }), Mentions("axis1 is -4", "[-3, 3)"));
  EXPECT_THAT(ErrorOf([&] { Trace(x, 0, 1, -2); }), HasSubstr("one axis"));
  EXPECT_THAT(ErrorOf([&] { Trace(x.Reshaped({24})); }), HasSubstr("rank of 2 or more"));
  EXPECT_THAT(ErrorOf([&] { Trace(x.As(DType::kUInt8)); }),
              Mentions("uint8", "bf16, int32, int64"));
  EXPECT_THAT(ErrorOf([&] { Softmax(x.As(DType::kInt32)); }),
              Mentions("int32 on " + device().name(), "fp32, fp64, fp16, bf16"));
  EXPECT_THAT(ErrorOf([&] { LogSoftmax(x, 3); }), Mentions("LogSoftmax: axis is 3", "[-3, 3)"));
  EXPECT_THAT(ErrorOf([&] {
                LogSoftmaxGradient(x, x.Reshaped({6, 4}));
              }),
              Mentions("dy is fp32 [6, 4]", "[2, 3, 4]"));
  EXPECT_THAT(ErrorOf([&] { SoftRelu(x, -1); }), Mentions("threshold is -1", "(0, inf)"));
  EXPECT_THAT(ErrorOf([&] { SoftRelu(x, 1, x.As(DType::kFloat64)); }), HasSubstr("out is fp64"));
  EXPECT_TRUE(Softmax(Blob({3, 0}, DType::kFloat32, device())).empty());
}

using SlowOperatorCases = OperatorCases;
LAMINA_ON_EACH_DEVICE(SlowOperatorCases);

TEST_P(SlowOperatorCases, TheLastRowIsRightPastTwoToThe31Elements) {
  const Blob all({(int64_t{1} << 31) + (1 << 23)}, DType::kFloat16, device());
  for (const int64_t width : {8, 1024, 32768}) {
    const Blob x = all.Reshaped({all.size() / width, width});
    const Blob last = x.Rows(x.shape()[0] - 1, 1);
    const Blob row = RandomBlob({1, width}, 1, DType::kFloat16).To(device());
    const auto check = [&](const std::function<Blob(const Blob&)>& in_place) {
      last.CopyFrom(row);
      in_place(x);
      EXPECT_TRUE(Near(last, in_place(row.To(device())), 0));
    };
    check([](const Blob& b) { return Softmax(b, 1, b); });
    check([](const Blob& b) { return LogSoftmaxGradient(b, b, 1, b); });
    check([](const Blob& b) { return SoftRelu(b, 40, b); });
  }
  const Shape matrices{all.size() / 1024, 32, 32};
  const Blob dy({matrices[0]}, DType::kFloat16, device());
  dy.Rows(matrices[0] - 1, 1).CopyFrom(Row({2}, DType::kFloat16));
  const Blob sums = Trace(TraceGradient(matrices, dy, 0, 1, 2, all.Reshaped(matrices)), 0, 1, 2);
  EXPECT_THAT(sums.Rows(matrices[0] - 2, 2).ToVector<double>(), ElementsAre(0, 64));
}

using SlowGpu = GpuTest;

TEST_F(SlowGpu, CudnnTakesMoreThanTwoToThe31ElementsInParts) {
  const int64_t rows = (1 << 21) + 3;
  const LoneLayer layer(ParseLayer("type: kCudnnSoftmax"), {{{rows, 1024}}},
                        {.device = &gpu(), .dtype = DType::kFloat16});
  const Blob row = RandomBlob({1, 1024}, 1, DType::kFloat16).To(gpu());
  layer.blobs().sources[0]->Rows(rows - 1, 1).CopyFrom(row);
  layer.Enqueue(false);
  EXPECT_TRUE(Near(layer.blobs().outputs[0]->Rows(rows - 1, 1), Softmax(row), 1e-7, 2e-3));
}

}  // namespace
}  // namespace lamina::test
