// Ops for generating text a token at a time. They read the position of their first step from
// StepInfo::step, so that one captured graph serves every position.
#pragma once

#include "lamina/random.h"
#include "ops/attention.h"

namespace lamina {

// Adds the keys and the values of one row's next steps to a key-value cache. Steps that lie past
// its end are left out.
struct CacheStepsOp {
  static constexpr const char* kName = "cache_steps";

  const StepInfo* step;
  int64_t heads, kv_heads;
  Heads q, k, v;
  const Blob& turns;  // As in RotaryOp, for each step of the cache. Empty for no rotary positions.
  const Blob& cache;  // [1, steps, 2 * kv_heads * width]: each step's keys, then its values.
  const Blob& queries;  // [new steps, 1, heads * width]. It receives q, turned as the keys are.
  const Blob& lengths;  // Receives the number of keys that each new step sees.

  const Blob& key() const { return cache; }
};

// How the next token is drawn. The temperature applies first, then top_k, then top_p. Tokens that
// tie with the last one that is kept are kept too.
struct TokenSampling {
  double temperature = 1;  // With 0, the first of the likeliest is taken.
  int64_t top_k = 0;       // Keeps that many of the likeliest. With 0, all stay.
  double top_p = 1;        // Keeps the fewest of the likeliest that have this much probability.
  Random random{0};
};

// Draws a token with the random number StepInfo::epoch, and writes it to `id` and to that place,
// modulo its size, in `history`.
struct SampleTokenOp {
  static constexpr const char* kName = "sample_token";

  TokenSampling sampling;
  const StepInfo* step;
  const Blob& scores;  // One for each token: logits, unless they are probabilities.
  bool are_probabilities;
  const Blob& weights;  // Scratch like the scores.
  const Blob& id;
  const Blob& history;

  const Blob& key() const { return scores; }
};

}  // namespace lamina
