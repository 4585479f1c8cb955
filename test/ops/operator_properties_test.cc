// The operators on seeded random shapes, against plain fp64 loops.
#include <fmt/format.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>

#include "lamina/operators.h"
#include "net/lone_layer.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

using Values = std::vector<double>;

// A result may be off by its own rounding, and by a few roundings of the arithmetic's terms.
struct Precision {
  double result;
  double arithmetic;
  double least;  // The smallest step of the type.
};

Precision PrecisionOf(DType dtype) {
  if (dtype == DType::kFloat64) return {0x1p-53, 0x1p-46, 0};
  if (dtype == DType::kFloat16) return {0x1p-11, 0x1p-19, 0x1p-24};
  return {dtype == DType::kBFloat16 ? 0x1p-8 : 0x1p-24, 0x1p-19, 0x1p-126};
}

struct Expected {
  explicit Expected(size_t size) : values(size), terms(size) {}

  Values values;
  Values terms;  // The size of what was added up to make each.
};

testing::AssertionResult Matches(const Blob& actual, const Expected& expected, int roundings = 1) {
  const Values got = actual.ToVector<double>();
  const Precision precision =
      IsFloating(actual.dtype()) ? PrecisionOf(actual.dtype()) : Precision{};
  if (got.size() != expected.values.size())
    return testing::AssertionFailure() << "the sizes differ";
  for (size_t i = 0; i < got.size(); ++i) {
    const double want = expected.values[i];
    const double allowed = roundings * precision.result * std::abs(want) +
                           precision.arithmetic * expected.terms[i] + precision.least;
    if (std::abs(got[i] - want) <= allowed) continue;
    return testing::AssertionFailure()
           << fmt::format("element {} of {} {} is {}, not {}", i, NameOf(actual.dtype()),
                          actual.shape().ToString(), got[i], want);
  }
  return testing::AssertionSuccess();
}

// Calls `visit(first, stride)` for each line along an axis.
void ForLines(const Shape& shape, int axis, const std::function<void(int64_t, int64_t)>& visit) {
  const int64_t stride = shape.Count(axis + 1, shape.rank());
  for (int64_t i = 0; i < shape.size(); ++i) {
    if (i / stride % shape[axis] == 0) visit(i, stride);
  }
}

Expected PlainSoftmax(const Blob& input, int axis, bool log) {
  const Values x = input.ToVector<double>();
  Expected y(x.size());
  ForLines(input.shape(), axis, [&](int64_t first, int64_t stride) {
    const int64_t end = first + stride * input.shape()[axis];
    long double sum = 0;
    for (int64_t i = first; i < end; i += stride) sum += std::exp(x[i]);
    for (int64_t i = first; i < end; i += stride) {
      y.values[i] = static_cast<double>(log ? x[i] - std::log(sum) : std::exp(x[i]) / sum);
      y.terms[i] = log ? 1 + std::abs(y.values[i]) : y.values[i];
    }
  });
  return y;
}

Expected PlainSoftmaxGradient(const Blob& output, const Blob& gradient, int axis, bool log) {
  const Values y = output.ToVector<double>();
  const Values dy = gradient.ToVector<double>();
  Expected dx(y.size());
  ForLines(output.shape(), axis, [&](int64_t first, int64_t stride) {
    const int64_t end = first + stride * output.shape()[axis];
    double sum = 0;
    double size = 0;
    for (int64_t i = first; i < end; i += stride) {
      sum += log ? dy[i] : dy[i] * y[i];
      size += std::abs(log ? dy[i] : dy[i] * y[i]);
    }
    for (int64_t i = first; i < end; i += stride) {
      dx.values[i] = log ? dy[i] - std::exp(y[i]) * sum : y[i] * (dy[i] - sum);
      dx.terms[i] = log ? std::abs(dy[i]) + std::exp(y[i]) * size : y[i] * (std::abs(dy[i]) + size);
    }
  });
  return dx;
}

class OperatorProperties : public DeviceTest {
 protected:
  int64_t Draw(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(Random(42).Bits(draws_++) % (most - least + 1));
  }

  // Of up to a few thousand elements, with one extent that may be long.
  Shape DrawShape(int least_rank) {
    std::vector<int64_t> dims(Draw(least_rank, 5));
    for (int64_t& dim : dims) dim = Draw(1, 5);
    dims[Draw(0, std::ssize(dims) - 1)] = Draw(1, Draw(0, 1) == 0 ? 40 : 200);
    return Shape(dims);
  }

  // It may start anywhere in its memory, which is otherwise dirty.
  Blob DrawBlob(const Shape& shape, DType dtype, int64_t shift, double spread = 2) {
    const Blob values = RandomBlob({shape.size() + shift}, draws_++, DType::kFloat64);
    for (double& value : values.span<double>()) value *= spread;
    return values.As(dtype).To(device()).Rows(shift, shape.size()).Reshaped(shape);
  }

  void CheckSoftmax(const Shape& shape, int axis, DType dtype, bool log, int64_t shift,
                    int64_t out_shift) {
    const int given = Draw(0, 1) == 0 ? axis : axis - shape.rank();
    const Blob x = DrawBlob(shape, dtype, shift);
    const Blob y = DrawBlob(shape, dtype, out_shift);
    log ? LogSoftmax(x, given, y) : Softmax(x, given, y);
    EXPECT_TRUE(Matches(y, PlainSoftmax(x, axis, log))) << "axis " << axis << ", log " << log;
    const Expected dx = PlainSoftmaxGradient(y, x, axis, log);
    log ? LogSoftmaxGradient(y, x, given, x) : SoftmaxGradient(y, x, given, x);
    EXPECT_TRUE(Matches(x, dx)) << "the gradient along axis " << axis << ", log " << log;
  }

  void CheckTrace(const Shape& shape, int64_t offset, int axis1, int axis2, DType dtype) {
    SCOPED_TRACE(
        fmt::format("{}, offset {}, axes {} and {}", shape.ToString(), offset, axis1, axis2));
    const Blob x = DrawBlob(shape, dtype, Draw(0, 1), IsFloating(dtype) ? 2 : 1e6);
    const Blob y = Trace(x, offset, axis1, axis2 - shape.rank());
    const Values in = x.ToVector<double>();
    const Values out = y.ToVector<double>();
    Expected sums(out.size());
    Expected spread(in.size());
    std::vector<int64_t> index(shape.rank());
    for (size_t i = 0; i < in.size(); ++i) {
      if (index[axis2] - index[axis1] == offset) {
        int64_t o = 0;
        for (int a = 0; a < shape.rank(); ++a)
          o = a == axis1 || a == axis2 ? o : o * shape[a] + index[a];
        sums.values[o] += in[i];
        sums.terms[o] += std::abs(in[i]);
        spread.values[i] = out[o];
      }
      for (int a = shape.rank() - 1; a >= 0 && ++index[a] == shape[a]; --a) index[a] = 0;
    }
    EXPECT_TRUE(Matches(y, sums));
    EXPECT_TRUE(Matches(TraceGradient(shape, y, offset, axis1, axis2, x), spread));
  }

  void CheckSoftRelu(DType dtype) {
    const double threshold = static_cast<double>(Draw(1, 60)) / 2;
    const int64_t shift = Draw(0, 1);
    const int64_t size = Draw(1, 9000);
    const Blob input = DrawBlob({size}, dtype, shift, 12);
    const Blob gradient = DrawBlob(input.shape(), dtype, 0);
    const Blob output = SoftRelu(input, threshold);
    const Values x = input.ToVector<double>();
    const Values y = output.ToVector<double>();
    const Values dy = gradient.ToVector<double>();
    Expected value(x.size());
    Expected slope(x.size());
    Expected paddle(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      value.values[i] = std::log1p(std::exp(std::clamp(x[i], -threshold, threshold)));
      slope.values[i] = std::abs(x[i]) <= threshold ? dy[i] / (1 + std::exp(-x[i])) : 0;
      paddle.values[i] = y[i] < threshold ? -dy[i] * std::expm1(-y[i]) : 0;
      for (Expected* each : {&value, &slope, &paddle})
        each->terms[i] = 2 * std::abs(each->values[i]);
    }
    EXPECT_TRUE(Matches(output, value));
    EXPECT_TRUE(Matches(SoftReluGradient(input, gradient, threshold), slope));
    EXPECT_TRUE(Matches(SoftReluGradientFromOutput(output, gradient, threshold), paddle));
  }

  // On the CPU, once with each instruction set that this processor has.
  void ForEachKernelSet(const std::function<void()>& check) const {
    if (GetParam() != "cpu") return check();
    for (const int64_t off : {int64_t{0}, int64_t{HWY_AVX3}, int64_t{HWY_AVX3 | HWY_AVX2}}) {
      hwy::DisableTargets(off);
      check();
    }
    hwy::DisableTargets(0);
  }

 private:
  uint64_t draws_ = 0;
};
LAMINA_ON_EACH_DEVICE(OperatorProperties);

TEST_P(OperatorProperties, SoftmaxOnRandomShapes) {
  ForEachKernelSet([&] {
    for (int round = 0; round < 240; ++round) {
      const Shape shape = DrawShape(1);
      const int64_t out_shift = Draw(0, 2) / 2;
      const int64_t shift = Draw(0, 2) / 2;
      const bool log = Draw(0, 1) == 0;
      const auto axis = static_cast<int>(Draw(0, shape.rank() - 1));
      CheckSoftmax(shape, axis, kFloating[round % 4], log, shift, out_shift);
    }
  });
}

TEST_P(OperatorProperties, SoftmaxOnShapesOfEachKernel) {
  for (const Shape& shape :
       {Shape{3001, 10, 1}, Shape{700, 31, 1}, Shape{301, 21, 5}, Shape{2, 21, 1031},
        Shape{501, 49, 1}, Shape{35, 127, 1}, Shape{70, 128, 1}, Shape{9, 1000, 1},
        Shape{3, 4099, 1}, Shape{2, 20000, 1}, Shape{3, 50257, 1}, Shape{1, 270001, 1},
        Shape{2, 150, 300}, Shape{1, 30000, 3}}) {
    for (const DType dtype : kFloating) {
      for (const bool log : {false, true}) CheckSoftmax(shape, 1, dtype, log, 0, 0);
    }
  }
}

TEST_P(OperatorProperties, SoftmaxWithNoAxisIsOverTheWholeRow) {
  const Blob x = DrawBlob({3, 4, 5}, DType::kFloat32, 0);
  EXPECT_TRUE(Near(Softmax(x), Softmax(x.Reshaped({3, 20}), 1).Reshaped(x.shape()), 0));
  EXPECT_TRUE(Near(Softmax(x.Reshaped({60})), Softmax(x.Reshaped({60}), 0), 0));
  EXPECT_TRUE(Near(LogSoftmax(x), LogSoftmax(x, 2), 0));
}

TEST_P(OperatorProperties, TheCudnnTypeServesEveryAxisAndType) {
  for (int round = 0; round < 40; ++round) {
    const Shape shape = DrawShape(2);
    const auto axis = static_cast<int>(Draw(1, shape.rank() - 1));
    const DType dtype = kFloating[round % 4];
    const LoneLayer layer(
        ParseLayer(fmt::format("type: kCudnnSoftmax softmax_conf {{ axis: {} }}", axis)), {{shape}},
        {.device = &device(), .dtype = dtype});
    ASSERT_EQ(layer.class_name(), GetParam() == "gpu" ? "CudnnSoftmaxLayer" : "SoftmaxLayer");
    const Bindings& blobs = layer.blobs();
    blobs.sources[0]->CopyFrom(DrawBlob(shape, dtype, 0));
    blobs.output_grads[0]->CopyFrom(DrawBlob(shape, dtype, 0));
    layer.Forward();
    layer.Backward();
    // In CHANNEL mode cuDNN rounds each exponential to the element type, and then the quotient.
    const int roundings = GetParam() == "gpu" && shape.Count(axis + 1, shape.rank()) > 1 ? 2 : 1;
    EXPECT_TRUE(Matches(*blobs.outputs[0], PlainSoftmax(*blobs.sources[0], axis, false), roundings))
        << axis;
    EXPECT_TRUE(
        Matches(*blobs.source_grads[0],
                PlainSoftmaxGradient(*blobs.outputs[0], *blobs.output_grads[0], axis, false)))
        << axis;
  }
}

constexpr std::array kTraceable{DType::kInt32,    DType::kInt64,   DType::kFloat16,
                                DType::kBFloat16, DType::kFloat32, DType::kFloat64};

TEST_P(OperatorProperties, TraceOnRandomShapes) {
  ForEachKernelSet([&] {
    for (int round = 0; round < 240; ++round) {
      const Shape shape = DrawShape(2);
      const auto axis1 = static_cast<int>(Draw(0, shape.rank() - 1));
      const auto axis2 = static_cast<int>((axis1 + Draw(1, shape.rank() - 1)) % shape.rank());
      CheckTrace(shape, Draw(-shape[axis1], shape[axis2]), axis1, axis2, kTraceable[round % 6]);
    }
  });
}

TEST_P(OperatorProperties, TraceOnShapesOfEachKernel) {
  for (const DType dtype : kTraceable) {
    CheckTrace({5001, 3, 3}, 0, 1, 2, dtype);
    CheckTrace({77, 19, 17}, -2, 1, 2, dtype);
    CheckTrace({7, 70, 65}, -3, 1, 2, dtype);
    CheckTrace({3, 100, 2, 101}, 1, 3, 1, dtype);
    CheckTrace({300, 310, 2}, 5, 0, 1, dtype);
  }
  CheckTrace({1600, 1601}, 0, 0, 1, DType::kFloat16);
  CheckTrace({1601, 1600}, -1, 0, 1, DType::kInt32);
}

TEST_P(OperatorProperties, SoftReluOnRandomSizes) {
  ForEachKernelSet([&] {
    for (int round = 0; round < 40; ++round) CheckSoftRelu(kFloating[round % 4]);
  });
}

}  // namespace
}  // namespace lamina::test
