#pragma once

#include "ops/custom_update.h"
#include "ops/loss_scale.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

static_assert(UpdateTask::kNormParts * sizeof(double) == kMetricSlots * sizeof(Metric));

// The task's scratch, zeroed, for Loop::Sum.
inline Metric* ClearedSums(const UpdateTask& task) {
  task.norm_parts.Zero();
  return static_cast<Metric*>(task.norm_parts.raw());
}

LAMINA_HOST_DEVICE inline double TotalOf(const Metric* sums) {
  double total = 0;
  for (int slot = 0; slot < kMetricSlots; ++slot) total += sums[slot].sum;
  return total;
}

// The values, and then each state.
inline std::vector<Blob> UpdatedBlobs(const UpdateTask& task) {
  std::vector<Blob> blobs{task.values.Rows(0, task.grads.size())};
  blobs.insert(blobs.end(), task.states.begin(), task.states.end());
  return blobs;
}

template <class Loop, class T>
void SumSquaredGradients(const BeginUpdateOp& op, Metric* sums) {
  const UpdateRule rule = op.task.rule;
  const auto* chunks = static_cast<const UpdateChunk*>(op.task.chunks.raw());
  const auto* scale = static_cast<const LossScale*>(op.task.loss_scale.raw());
  const StepRecord* step = op.step;
  const T* grads = op.task.grads.data<T>();
  Loop::Sum(op.key().device(), op.task.num_chunks() * UpdateChunk::kLength, sums,
            [=] LAMINA_HOST_DEVICE(int64_t i) {
              const UpdateChunk chunk = chunks[i / UpdateChunk::kLength];
              if (i % UpdateChunk::kLength >= chunk.count) return Metric{0, 0};
              const T raw = grads[chunk.offset + i % UpdateChunk::kLength];
              const double g =
                  ElementUpdate<T>(rule, chunk, *step, 1, scale != nullptr ? scale->scale : 1)
                      .Prepare(raw);
              // Clamping must not hide an overflow.
              return Metric{g * g + (scale != nullptr ? raw * 0 : 0), 0};
            });
}

// `sums` is null if the job has no clip_norm and no loss scale.
template <class Loop, class T>
void FillUpdateScalars(const BeginUpdateOp& op, const Metric* sums) {
  const double clip_norm = op.task.rule.clip_norm;
  auto* scale = static_cast<LossScale*>(op.task.loss_scale.raw());
  auto* first_bad_step = op.task.first_bad_step.data<int64_t>();
  const StepRecord* step = op.step;
  const double* lr_scales = op.buffers.lr_scales.data<double>();
  const int64_t calls = op.buffers.rates.size();
  T* rates = op.buffers.rates.data<T>();
  T* number = op.buffers.step.data<T>();
  auto* outcome = static_cast<GradientOutcome*>(op.buffers.outcome.raw());
  Loop::Run(op.key().device(), calls + 1, 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    if (i < calls) {
      rates[i] = static_cast<T>(step->learning_rate * lr_scales[i]);
      return;
    }
    *number = static_cast<T>(step->step);
    const double squares = sums != nullptr ? TotalOf(sums) : 0;
    *outcome = {clip_norm > 0 ? ClipFactor(clip_norm, squares) : 1,
                scale != nullptr ? scale->scale : 1.0, scale != nullptr && !std::isfinite(squares)};
    if (scale != nullptr && !scale->Advance(outcome->overflowed) && *first_bad_step < 0)
      *first_bad_step = step->step;
  });
}

template <class Loop, class T>
void PrepareGradients(const BeginUpdateOp& op) {
  const UpdateRule rule = op.task.rule;
  const auto* chunks = static_cast<const UpdateChunk*>(op.task.chunks.raw());
  const int64_t count = op.task.num_chunks();
  const int64_t size = op.task.grads.size();
  const StepRecord* step = op.step;
  const auto* outcome = static_cast<const GradientOutcome*>(op.buffers.outcome.raw());
  T* grads = op.task.grads.data<T>();
  Loop::Run(op.key().device(), count, UpdateChunk::kLength,
            [=] LAMINA_HOST_DEVICE(int64_t c, int64_t i) {
              const UpdateChunk chunk = chunks[c];
              const int64_t at = chunk.offset + i;
              if (i < chunk.count) {
                grads[at] =
                    ElementUpdate<T>(rule, chunk, *step, outcome->clip_factor, outcome->loss_scale)
                        .Prepare(grads[at]);
              } else if (at < (c + 1 < count ? chunks[c + 1].offset : size)) {
                grads[at] = 0;
              }
            });
}

template <class Loop, class T>
void CopyIfOverflowed(const CustomUpdateBuffers& buffers, const Blob& source, const Blob& target) {
  const auto* outcome = static_cast<const GradientOutcome*>(buffers.outcome.raw());
  const T* from = source.data<T>();
  T* to = target.data<T>();
  Loop::Run(target.device(), 1, target.size(), [=] LAMINA_HOST_DEVICE(int64_t, int64_t i) {
    if (outcome->overflowed) to[i] = from[i];
  });
}

// Adds 0, or NaN if an element is not finite.
template <class Loop, class T>
void SumNonFinite(const Blob& blob, Metric* sums) {
  const T* values = blob.data<T>();
  if (blob.empty()) return;
  Loop::Sum(blob.device(), blob.size(), sums, [=] LAMINA_HOST_DEVICE(int64_t i) {
    return Metric{static_cast<double>(values[i] * 0), 0};
  });
}

template <class Loop, class T>
void Plain(const BeginUpdateOp& op) {
  const UpdateTask& task = op.task;
  Metric* sums = task.rule.clip_norm > 0 || !task.loss_scale.empty() ? ClearedSums(task) : nullptr;
  if (sums != nullptr && task.num_chunks() > 0) SumSquaredGradients<Loop, T>(op, sums);
  FillUpdateScalars<Loop, T>(op, sums);
  if (task.num_chunks() == 0) return;
  PrepareGradients<Loop, T>(op);
  const std::vector<Blob> updated = UpdatedBlobs(task);
  for (size_t i = 0; i < op.buffers.backups.size(); ++i)
    CopyIfOverflowed<Loop, T>(op.buffers, updated[i], op.buffers.backups[i]);
}

template <class Loop, class T>
void Plain(const EndUpdateOp& op) {
  const std::vector<Blob> updated = UpdatedBlobs(op.task);
  for (size_t i = 0; i < op.buffers.backups.size() && op.task.num_chunks() > 0; ++i)
    CopyIfOverflowed<Loop, T>(op.buffers, op.buffers.backups[i], updated[i]);
  Metric* sums = ClearedSums(op.task);
  for (const Blob& blob : updated) SumNonFinite<Loop, T>(blob, sums);
  SumNonFinite<Loop, double>(op.task.metrics, sums);
  auto* first_bad_step = op.task.first_bad_step.data<int64_t>();
  const StepRecord* step = op.step;
  Loop::Run(op.key().device(), 1, 1, [=] LAMINA_HOST_DEVICE(int64_t, int64_t) {
    if (TotalOf(sums) != 0 && *first_bad_step < 0) *first_bad_step = step->step;
  });
}

template <class Loop, class T>
void Plain(const GroupStepOp& op) {
  const UpdateRule rule = op.task.rule;
  const double rate_scale = op.rate_scale;
  const StepRecord* step = op.step;
  auto* record = static_cast<StepRecord*>(op.record.raw());
  Loop::Run(op.key().device(), 1, 1, [=] LAMINA_HOST_DEVICE(int64_t, int64_t) {
    *record = rule.Describe(*step, step->update, step->learning_rate * rate_scale);
  });
}

}  // namespace lamina::plain
