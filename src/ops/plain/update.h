#pragma once

#include "ops/plain/loop.h"
#include "ops/update.h"
#include "runtime/finite.h"

namespace lamina::plain {

// It runs on the host, in a job that has no loss scale.
template <class Loop, class T>
void Plain(const UpdateOp& op) {
  const UpdateTask& task = op.task;
  const std::span chunks(static_cast<const UpdateChunk*>(task.chunks.raw()), task.num_chunks());
  const T* grads = task.grads.data<T>();
  double squares = 0;
  for (const UpdateChunk& chunk : chunks) {
    const ElementUpdate<T> unclipped(task.rule, chunk, *op.step, 1);
    for (const T g : std::span(grads + chunk.offset, chunk.count))
      squares += std::pow(unclipped.Prepare(g), 2);
  }
  const double clip = task.rule.clip_norm > 0 ? ClipFactor(task.rule.clip_norm, squares) : 1;
  T check = 0;
  DispatchRule(task.rule.kind, [&]<UpdateRule::Kind kKind>() {
    for (const UpdateChunk& chunk : chunks) {
      const ElementUpdate<T> update(task.rule, chunk, *op.step, clip);
      for (int64_t i = chunk.offset; i < chunk.offset + chunk.count; ++i) {
        T unused = 0;
        const auto state = [&](size_t which) -> T& {
          return which < task.states.size() ? task.state<T>(which)[i] : unused;
        };
        check +=
            update.template Apply<kKind>(grads[i], task.values.data<T>()[i], state(0), state(1));
      }
    }
  });
  int64_t& first_bad_step = *task.first_bad_step.data<int64_t>();
  if ((check != 0 || FirstNonFinite(task.metrics)) && first_bad_step < 0)
    first_bad_step = op.step->step;
}

}  // namespace lamina::plain
