// What gradient checks cannot see: extreme values, counting, and the batches themselves.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "net/lone_layer.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

class Layers : public DeviceTest {
 protected:
  LoneLayer Run(const std::string& text, const std::vector<Blob>& sources) const {
    std::vector<BlobSpec> specs(sources.size());
    for (size_t i = 0; i < sources.size(); ++i) specs[i] = sources[i].spec();
    LoneLayer layer(ParseLayer(text), specs, {.device = &device()});
    for (size_t i = 0; i < sources.size(); ++i) layer.blobs().sources[i]->CopyFrom(sources[i]);
    layer.Forward();
    return layer;
  }
  Blob Output(const std::string& text, const std::vector<float>& row) const {
    return *Run(text, {Row(row)}).blobs().outputs[0];
  }
  static Blob Row(const std::vector<float>& row) { return Blob::From({1, std::ssize(row)}, row); }
};
LAMINA_ON_EACH_DEVICE(Layers);

TEST_P(Layers, ActivationsAreRightAtTheExtremes) {
  const std::vector<float> x{-INFINITY, -1e30F, -200, 0, 200, 1e30F, INFINITY, NAN};
  EXPECT_TRUE(Near(Output("type: kReLU", x), Row({0, 0, 0, 0, 200, 1e30F, INFINITY, NAN}), 0));
  EXPECT_TRUE(Near(Output("type: kSigmoid", x), Row({0, 0, 0, 0.5, 1, 1, 1, NAN}), 0));
  EXPECT_TRUE(Near(Output("type: kTanh", x), Row({-1, -1, -1, 0, 1, 1, 1, NAN}), 0));
  EXPECT_TRUE(Near(Output("type: kGELU", {-1e30F, -200, 0, 200, 1e30F, NAN}),
                   Row({0, 0, 0, 200, 1e30F, NAN}), 0));
}

TEST_P(Layers, LayerScaleMultipliesAlongTheLastAxis) {
  const LoneLayer layer = Run("type: kLayerScale", {Blob::From<float>({1, 2, 2}, {1, 2, 3, 4})});
  layer.blobs().params[0]->CopyFrom(Blob::From<float>({2}, {10, -1}));
  layer.Forward();
  EXPECT_THAT(layer.blobs().outputs[0]->ToVector<float>(), ElementsAre(10, -2, 30, -4));
}

TEST_P(Layers, SoftmaxLossIsNeverClamped) {
  const LoneLayer layer = Run("type: kSoftmaxLoss", {Row({0, 200}), Blob::From<int32_t>({1}, {0})});
  EXPECT_EQ(*layer.Mean("loss"), 200);
  layer.Backward();
  EXPECT_TRUE(Near(*layer.blobs().source_grads[0], Row({-1, 1}), 0));
}

TEST_P(Layers, TopKCountsTiesForTheHigherIndexAndNaNAsWrong) {
  const Blob scores = Blob::From<float>({4, 3}, {1, 1, 0, 1, 1, 0, 3, 2, 1, NAN, 0, 0});
  const Blob labels = Blob::From<int32_t>({4}, {1, 0, 2, 0});
  EXPECT_EQ(*Run("type: kAccuracy", {scores, labels}).Mean("accuracy"), 0.25);
  EXPECT_EQ(*Run("type: kSoftmaxLoss softmaxloss_conf { topk: 2 scale: 3 }", {scores, labels})
                 .Mean("accuracy"),
            0.5);
}

TEST_P(Layers, DropoutDropsItsShareAndScalesTheRest) {
  const std::vector<float> y =
      Output("type: kDropout dropout_conf { dropout_ratio: 0.75 }", std::vector<float>(40000, 1))
          .ToVector<float>();
  const auto kept = std::count(y.begin(), y.end(), 4.0F);
  EXPECT_NEAR(kept, 10000, 350);  // Four standard deviations.
  EXPECT_EQ(kept + std::count(y.begin(), y.end(), 0.0F), 40000);
}

// Reports the rows that it is given, in order.
class RecorderLayer : public OutputLayer {
 public:
  void Setup(const LayerProto&, SetupContext&) override {}
  void ComputeFeature(Phase, const Pass& pass) override {
    const int64_t width = pass.source(0).shape().row_size();
    for (int64_t r = 0; r < pass.step()->rows; ++r) {
      seen.push_back(pass.source(0).data<float>()[r * width + width - 1]);
      EXPECT_EQ(seen.back(), pass.source(1).data<float>()[r]);
    }
  }
  static inline std::vector<float> seen;
};

class Batching : public DeviceTest {
 protected:
  // The numbers of 23 rows as training meets them, over two epochs.
  std::vector<float> RowsSeen(int64_t width, DType dtype, const std::string& more) const {
    if (Registry::Global().Find<Layer>("test_recorder") == nullptr) {
      Registry::Global().Add<RecorderLayer>("test_recorder");
    }
    std::vector<float> x;
    std::vector<float> y;
    for (int r = 0; r < 23; ++r) {
      x.insert(x.end(), width, static_cast<float>(2 * r + 10));
      y.push_back(static_cast<float>(r));
    }
    const Job job =
        Job::FromText(R"(epochs: 2 updater { type: kSGD learning_rate { base_lr: 0 } } neuralnet {
      layer { name: "data" type: kArrayInput include: kTrain store_conf { batchsize: 5 mean_value: 10 std_value: 2 )" +
                      more + R"( } }
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 1 } }
      layer { name: "loss" type: kMSELoss }
      layer { name: "seen" user_type: "test_recorder" srclayers: ["data", "data:1"] } })");
    RecorderLayer::seen.clear();
    Train(job,
          {.device = GetParam(),
           .data = {{Phase::kTrain, {Blob::From({23, width}, x).As(dtype), Blob::From({23}, y)}}}});
    return RecorderLayer::seen;
  }
};
LAMINA_ON_EACH_DEVICE(Batching);

TEST_P(Batching, EachEpochHasEveryRowOnceWithItsLabel) {
  std::vector<float> in_order(23);
  std::iota(in_order.begin(), in_order.end(), 0);
  for (const int64_t width : {1, 7, 12, 9000}) {
    for (const DType dtype : {DType::kUInt8, DType::kFloat32}) {
      const std::vector<float> seen = RowsSeen(width, dtype, "");
      ASSERT_EQ(seen.size(), 46);
      const std::vector<float> first(seen.begin(), seen.begin() + 23);
      const std::vector<float> second(seen.begin() + 23, seen.end());
      EXPECT_THAT(first, testing::UnorderedElementsAreArray(in_order));
      EXPECT_THAT(second, testing::UnorderedElementsAreArray(in_order));
      EXPECT_NE(first, second);
      EXPECT_NE(first, in_order);
    }
  }
  std::vector<float> twice = in_order;
  twice.insert(twice.end(), in_order.begin(), in_order.end());
  EXPECT_EQ(RowsSeen(3, DType::kUInt8, "shuffle: false"), twice);
}

}  // namespace
}  // namespace lamina::test
