#pragma once

#include <cstring>

#include "ops/decoding.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const CacheStepsOp& op) {
  using R = Accumulator<T>;
  const StepInfo* step = op.step;
  const int64_t heads = op.heads;
  const int64_t kv_heads = op.kv_heads;
  const int64_t width = op.queries.shape()[2] / heads;
  const HeadsView<const T> q(op.q, width), k(op.k, width), v(op.v, width);
  const HeadsView<T> cache({op.cache}, width), queries({op.queries}, width);
  const R* turns = DataOrNull<R>(op.turns);
  auto* lengths = op.lengths.data<int32_t>();
  Loop::Run(op.cache.device(), op.lengths.size(), (heads + 2 * kv_heads) * width,
            [=] LAMINA_HOST_DEVICE(int64_t t, int64_t feature) {
              const bool fits = step->step + t < cache.steps;
              const int64_t position = fits ? step->step + t : cache.steps - 1;
              if (feature == 0) lengths[t] = static_cast<int32_t>(position + 1);
              const int64_t i = feature % width;
              const int64_t head = feature / width - heads;  // In the cache; a query's is negative.
              const T* from = head < 0          ? q.At(0, t, head + heads)
                              : head < kv_heads ? k.At(0, t, head)
                                                : v.At(0, t, head - kv_heads);
              R value = Loop::Load(from + i);
              if (turns != nullptr && head < kv_heads) {
                const int64_t half = width / 2;
                const R* turn = turns + 2 * (position * half + i % half);
                value = value * turn[0] + turn[1] * (i < half ? -Loop::Load(from + i + half)
                                                              : Loop::Load(from + i - half));
              }
              if (head < 0) Loop::Store(queries.At(t, 0, head + heads) + i, value);
              if (head >= 0 && fits) Loop::Store(cache.At(0, position, head) + i, value);
            });
}

// SampleTokenOp for a team of threads, which may be one. It sorts nothing: each limit is found by
// bisection, since non-negative floats are in the order of their bits. A Team has
//
//   Team::Sum(count, term), Team::Max(count, term)    of term(i), which every thread gets
//
// and a thread has the same i in each of them.
template <class R>
struct TokenSampler {
  explicit TokenSampler(const SampleTokenOp& op)
      : sampling(op.sampling),
        step(op.step),
        scores(op.scores.data<R>()),
        count(static_cast<int>(op.scores.size())),
        are_probabilities(op.are_probabilities),
        weights(op.weights.data<R>()),
        id(op.id.data<int32_t>()),
        history(op.history.data<int32_t>()),
        history_size(op.history.size()) {}

  template <class Team>
  LAMINA_HOST_DEVICE int32_t Draw() const {
    const double best = Team::Max(count, [&](int i) -> double { return scores[i]; });
    if (sampling.temperature == 0) {
      return static_cast<int32_t>(
          -Team::Max(count, [&](int i) -> double { return scores[i] == best ? -i : 1 - count; }));
    }
    const auto temperature = static_cast<R>(sampling.temperature);
    Team::Sum(count, [&](int i) -> double {
      const R log_odds = are_probabilities ? std::log(scores[i] / static_cast<R>(best))
                                           : scores[i] - static_cast<R>(best);
      return weights[i] = log_odds == 0 ? 1 : static_cast<float>(std::exp(log_odds / temperature));
    });
    float least = 0;
    const auto mass = [&](float from, int end) {
      return Team::Sum(end, [&](int i) -> double { return weights[i] >= from ? weights[i] : 0; });
    };
    if (sampling.top_k > 0 && sampling.top_k < count) {
      least = GreatestWeight([&](float from) {
        return Team::Sum(count, [&](int i) -> double { return weights[i] >= from; }) >=
               static_cast<double>(sampling.top_k);
      });
    }
    if (sampling.top_p < 1) {
      const double wanted = sampling.top_p * mass(least, count);
      least =
          std::fmax(least, GreatestWeight([&](float from) { return mass(from, count) >= wanted; }));
    }
    const double drawn = sampling.random.Uniform(step->epoch) * mass(least, count);
    return Greatest(count - 1, [&](int32_t end) { return mass(least, end) <= drawn; });
  }

  LAMINA_HOST_DEVICE void Keep(int32_t drawn) const {
    *id = history[step->epoch % history_size] = drawn;
  }

  // The greatest number in [0, most] for which `holds` does, given that it does for all below that.
  template <class Holds>
  LAMINA_HOST_DEVICE static int32_t Greatest(int32_t most, const Holds& holds) {
    int32_t found = 0;
    while (found < most) {
      const int32_t middle = most - (most - found) / 2;
      holds(middle) ? found = middle : most = middle - 1;
    }
    return found;
  }
  template <class Holds>
  LAMINA_HOST_DEVICE static float GreatestWeight(const Holds& holds) {
    constexpr int32_t kOne = 0x3F800000;
    const auto weight = [](int32_t bits) {
      float value;  // NOLINT(cppcoreguidelines-init-variables)
      memcpy(&value, &bits, sizeof value);
      return value;
    };
    return weight(Greatest(kOne, [&](int32_t bits) { return holds(weight(bits)); }));
  }

  TokenSampling sampling;
  const StepInfo* step;
  const R* scores;
  int count;
  bool are_probabilities;
  R* weights;
  int32_t *id, *history;
  int64_t history_size;
};

struct OneThread {
  template <class Term>
  static double Sum(int count, const Term& term) {
    double sum = 0;
    for (int i = 0; i < count; ++i) sum += term(i);
    return sum;
  }
  template <class Term>
  static double Max(int count, const Term& term) {
    double largest = -HUGE_VAL;
    for (int i = 0; i < count; ++i) largest = term(i) > largest ? term(i) : largest;
    return largest;
  }
};

// For the CPU alone.
template <class Loop, class T>
void Plain(const SampleTokenOp& op) {
  const TokenSampler<T> sampler(op);
  sampler.Keep(sampler.template Draw<OneThread>());
}

}  // namespace lamina::plain
