// Random cases of the optimizer's ops.
#include "ops/average.h"
#include "ops/custom_update.h"
#include "ops/kernel_trial.h"
#include "ops/loss_scale.h"
#include "ops/update.h"

namespace lamina::test {
namespace {

void RunUpdate(KernelTrial& t) {
  const Shape flat{2 * UpdateChunk::kLength};
  UpdateTask task{
      .rule = {static_cast<UpdateRule::Kind>(t.Draw(0, 8)), 0.9, 0.99, 1e-2, -1.5, 1.5,
               t.Toss() ? 3.0 : 0},
      .chunks = t.Bytes<UpdateChunk>({{0, UpdateChunk::kLength, 1, 0.1, 1},
                                      {UpdateChunk::kLength, 4 * t.Draw(1, 200), 2, 0, 0.5}}),
      .values = t.Master(flat),
      .grads = t.Master(flat),
      .half_copy = {},
      .loss_scale = {},
      .states = {},
      .norm_parts = Blob({UpdateTask::kNormParts}, DType::kFloat64, t.device()),
      .metrics = t.Doubles({4}, 0, 1),
      .first_bad_step = t.Whole({1}, 1, DType::kInt64)};
  task.first_bad_step.CopyFrom(Blob::From<int64_t>({1}, {-1}));
  for (int i = 0; i < UpdateRule::StateCount(task.rule.kind); ++i)
    task.states.push_back(t.Master(flat, 0.1, 1));
  t.Run(UpdateOp{task, t.Step(1)});
}

template <class Op>
void RunAroundCustomUpdate(KernelTrial& t) {
  const Shape flat{2 * UpdateChunk::kLength};
  const bool scaled = t.Toss();
  const UpdateTask task{
      .rule = {.clip_low = -1.5, .clip_high = 1.5, .clip_norm = t.Toss() ? 3.0 : 0},
      .chunks = t.Bytes<UpdateChunk>({{0, UpdateChunk::kLength, 1, 0.1, 1},
                                      {UpdateChunk::kLength, t.Draw(1, 800), 2, 0, 0.5}}),
      .values = t.Master(flat),
      .grads = t.Master(flat),
      .half_copy = {},
      .loss_scale = scaled ? t.Bytes<LossScale>({LossScale{0.5}}) : Blob(),
      .states = {t.Master(flat)},
      .norm_parts = Blob({UpdateTask::kNormParts}, DType::kFloat64, t.device()),
      .metrics = t.Doubles({4}, 0, t.Toss() ? 1 : HUGE_VAL),
      .first_bad_step = t.Whole({1}, 1, DType::kInt64)};
  task.first_bad_step.CopyFrom(Blob::From<int64_t>({1}, {-1}));
  CustomUpdateBuffers buffers{t.Doubles({2}, 0, 2),
                              t.Master({2}),
                              t.Master({}),
                              t.Bytes<GradientOutcome>({{1, 1, t.Toss()}}),
                              {}};
  if (scaled) buffers.backups = {t.Master(flat), t.Master(flat)};
  t.Run(Op{task, buffers, t.Step(1)});
}

void RunGroupStep(KernelTrial& t) {
  UpdateTask task;
  task.rule = {UpdateRule::kAdam, 0.9, 0.99};
  task.values = t.Master({1});
  const Blob record({sizeof(StepRecord)}, DType::kUInt8, t.device());
  t.Run(GroupStepOp{task, 3, t.Step(1), record});
  StepRecord made;
  t.device().Copy(&made, record.raw(), sizeof made);
  t.Doubles({3}, 0, 1).CopyFrom(
      Blob::From<double>({3}, {made.learning_rate, made.first_correction, made.second_correction}));
}

void RunAverage(KernelTrial& t) {
  StepRecord step;
  step.update = t.Draw(1, 40);
  t.Run(AverageOp{0.7, t.Toss(), t.OnDevice(std::vector{step}), t.Master({300}), t.Master({300})});
}

}  // namespace

void AddUpdateCases(std::map<std::string, KernelCase>& cases) {
  cases[UpdateOp::kName] = {RunUpdate, false};
  cases[BeginUpdateOp::kName] = {RunAroundCustomUpdate<BeginUpdateOp>, false};
  cases[EndUpdateOp::kName] = {RunAroundCustomUpdate<EndUpdateOp>, false};
  cases[GroupStepOp::kName] = {RunGroupStep, false};
  cases[AverageOp::kName] = {RunAverage, false};
}

}  // namespace lamina::test
