// The loss scale around a DeviceUpdater. Only a GPU's jobs have one, so the ops are run directly.
#include "ops/custom_update.h"

#include <limits>

#include "lamina/ops.h"
#include "ops/loss_scale.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

class CustomUpdate : public DeviceTest {
 protected:
  template <class T>
  Blob BytesOf(const T& value) const {
    Blob bytes({sizeof value}, DType::kUInt8, device());
    device().Copy(bytes.raw(), &value, sizeof value);
    return bytes;
  }
  Blob Floats(const std::vector<float>& values) const {
    return Blob::From({std::ssize(values)}, values).To(device());
  }

  // Two weights and their padding. The updater subtracts the gradient, and keeps it as its state.
  UpdateTask Step(float scale, float second_gradient) const {
    UpdateTask task{.rule = {.clip_low = -3, .clip_high = 3},
                    .chunks = BytesOf(UpdateChunk{0, 2, 1, 0, 1}),
                    .values = Floats({1, 2, 0, 0}),
                    .grads = Floats({scale, second_gradient, 9, 9}),
                    .half_copy = {},
                    .loss_scale = BytesOf(LossScale{scale}),
                    .states = {Floats({5, 6, 0, 0})},
                    .norm_parts = Blob({UpdateTask::kNormParts}, DType::kFloat64, device()),
                    .metrics = Blob({2}, DType::kFloat64, device()),
                    .first_bad_step = Blob::From<int64_t>({1}, {-1}).To(device())};
    const CustomUpdateBuffers buffers{Blob({1}, DType::kFloat64, device()),
                                      Floats({0}),
                                      Floats({0}),
                                      BytesOf(GradientOutcome{}),
                                      {Floats({0, 0, 0, 0}), Floats({0, 0, 0, 0})}};
    const Blob record = BytesOf(StepRecord{{7, 0, 0, 1}});
    const auto* step = static_cast<const StepRecord*>(record.raw());
    RunOp(BeginUpdateOp{task, buffers, step});
    ops::Apply(ops::Binary::kSubtract, task.values, task.grads, task.values);
    task.states[0].CopyFrom(task.grads);
    RunOp(EndUpdateOp{task, buffers, step});
    device().Synchronize();
    return task;
  }

  float ScaleOf(const UpdateTask& task) const {
    LossScale scale;
    device().Copy(&scale, task.loss_scale.raw(), sizeof scale);
    return scale.scale;
  }

  static constexpr float kInfinity = std::numeric_limits<float>::infinity();
};
LAMINA_ON_EACH_DEVICE(CustomUpdate);

TEST_P(CustomUpdate, TheUpdaterGetsUnscaledGradients) {
  const UpdateTask task = Step(8, 80);
  EXPECT_THAT(task.values.ToVector<float>(), ElementsAre(0, -1, 0, 0));
  EXPECT_THAT(task.states[0].ToVector<float>(), ElementsAre(1, 3, 0, 0));
  EXPECT_EQ(ScaleOf(task), 8);
  EXPECT_THAT(task.first_bad_step.ToVector<int64_t>(), ElementsAre(-1));
}

TEST_P(CustomUpdate, AStepThatOverflowsChangesOnlyTheScale) {
  for (const float gradient : {kInfinity, std::numeric_limits<float>::quiet_NaN()}) {
    const UpdateTask task = Step(8, gradient);
    EXPECT_THAT(task.values.ToVector<float>(), ElementsAre(1, 2, 0, 0));
    EXPECT_THAT(task.states[0].ToVector<float>(), ElementsAre(5, 6, 0, 0));
    EXPECT_EQ(ScaleOf(task), 4);
    EXPECT_THAT(task.first_bad_step.ToVector<int64_t>(), ElementsAre(-1));
  }
}

TEST_P(CustomUpdate, AnOverflowAtTheLeastScaleIsADivergence) {
  EXPECT_THAT(Step(LossScale::kLeast, kInfinity).first_bad_step.ToVector<int64_t>(),
              ElementsAre(7));
}

}  // namespace
}  // namespace lamina::test
