// The Decodable methods of the layers of sequences.
#include "ops/decoding.h"

#include "layers/sequence/attention.h"
#include "layers/sequence/positions.h"
#include "ops/sequence.h"

namespace lamina {

Decodable::State AttentionLayer::NewState(int64_t steps, int64_t steps_at_once, DType dtype,
                                          Device& device) const {
  return {Blob({1, steps, 2 * shape_.kv_heads * shape_.width}, dtype, device),
          frequencies_.empty() ? Blob() : Turns(steps, dtype).To(device),
          Blob({steps_at_once, 1, shape_.heads * shape_.width}, dtype, device),
          Blob({steps_at_once}, DType::kInt32, device),
          Blob({steps_at_once, shape_.heads, 1}, MasterType(dtype), device)};
}

// Each new step is a row of one query, whose length hides the keys after it.
void AttentionLayer::Decode(const Pass& pass, const State& state) const {
  const int64_t steps = shape_.queries;
  const Blob queries = state.queries.Rows(0, steps);
  const Blob lengths = state.lengths.Rows(0, steps);
  RunOp(CacheStepsOp{pass.step(), shape_.heads, shape_.kv_heads, q_.In(pass), k_.In(pass),
                     v_.In(pass), state.turns, state.cache, queries, lengths});
  const AttentionShape shape{
      steps, 1,           state.cache.shape()[1], shape_.heads, shape_.kv_heads, shape_.width,
      false, shape_.scale};
  RunOp(AttentionOp{{.shape = shape,
                     .q = {queries},
                     .k = {state.cache},
                     .v = {state.cache, shape_.kv_heads * shape_.width},
                     .lengths = lengths,
                     .y = pass.output(0).Reshaped(queries.shape()),
                     .log_sums = state.log_sums.Rows(0, steps),
                     .tf32 = tf32_}});
}

void PositionsLayer::Decode(const Pass& pass, const State&) const {
  RunOp(AddPositionsOp{pass.step(), pass.source(0), pass.param(0).Rows(offset_, MostSteps()),
                       pass.output(0)});
}

}  // namespace lamina
