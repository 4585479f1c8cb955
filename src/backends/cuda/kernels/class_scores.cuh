// Softmax, cross-entropy, top-k accuracy and the gradient, as a part of a kernel.
#pragma once

#include "backends/cuda/kernels/common.cuh"
#include "ops/cross_entropy.h"
#include "ops/top_k.h"

namespace lamina::cuda {

// The threads that work on one line (one label's scores): a warp, or the whole block.
template <bool kWholeBlock>
struct Team {
  __device__ static int size() { return kWholeBlock ? blockDim.x : kWarp; }
  __device__ static int member() { return kWholeBlock ? threadIdx.x : threadIdx.x % kWarp; }

  template <class T, class Combine>
  __device__ static T All(T value, Combine combine, T identity) {
    return kWholeBlock ? BlockAll(value, combine, identity) : WarpAll(value, combine);
  }
  // Calls `work(c)` for each class that this thread handles.
  template <class Work>
  __device__ static void ForEach(int64_t classes, const Work& work) {
#pragma unroll(kWholeBlock ? 4 : 1)
    for (unsigned c = member(); c < static_cast<unsigned>(classes); c += size())
      work(static_cast<int>(c));
  }
};

// A team of one thread, for lines of a few classes.
struct Alone {
  __device__ static int size() { return 1; }
  __device__ static int member() { return 0; }

  template <class T, class Combine>
  __device__ static T All(T value, Combine, T) {
    return value;
  }
  template <class Work>
  __device__ static void ForEach(int64_t classes, const Work& work) {
#pragma unroll 4
    for (int c = 0; c < static_cast<int>(classes); ++c) work(c);
  }
};

// The total weight and the number of the labels that are not ignored. Every block computes them for
// itself.
template <int kTogether = 1>
__device__ Metric LabelTotals(const ClassLabels& rule, const int32_t* labels, int64_t lines) {
  if (rule.all_alike()) return {static_cast<double>(lines), static_cast<double>(lines)};
  Metric totals{};
  constexpr int64_t kMostAtOnce = 1 << 30;
  for (int64_t first = 0; first < lines; first += kMostAtOnce) {
    ForLoaded<kTogether>(
        threadIdx.x, static_cast<int>(min(lines - first, kMostAtOnce)), blockDim.x,
        [&](int line) { return labels[first + line]; },
        [&](int, int32_t label) {
          if (rule.Counts(label)) totals.Add(rule.Weight(label), 1);
        });
  }
  return {BlockAll(totals.sum, Plus(), 0.0), BlockAll(totals.count, Plus(), 0.0)};
}

// The factor on the gradient of a label that is not ignored.
template <class W>
__device__ W GradientFactor(const ClassLabels& rule, const Metric& totals) {
  return totals.sum > 0 ? static_cast<W>(rule.scale) / static_cast<W>(totals.sum) : 0;
}

// The scores of one label, and where their results go. Either may be null.
template <class T>
struct Line {
  const T* x;
  T* probabilities;
  T* gradient;
};

// Returns the line's loss. Without `softmax`, the scores are log-probabilities already.
template <class Team, class T, class W>
__device__ W ScoreLine(const ClassLabels& rule, const Line<T>& line, bool softmax, int32_t label,
                       W factor) {
  const T* x = line.x;
  const W own_score = Widen(x[label]);  // Before the gradient may overwrite it.
  W most = 0;
  W sum = 1;
  if (softmax) {
    most = -INFINITY;
    Team::ForEach(rule.classes, [&](int c) { most = fmax(most, Widen(x[c])); });
    most = Team::All(most, Larger(), W{-INFINITY});
    sum = 0;
    Team::ForEach(rule.classes, [&](int c) { sum += std::exp(Widen(x[c]) - most); });
    sum = Team::All(sum, Plus(), W{0});
  }
  const bool smooths = rule.smoothing > 0;
  const W log_sum = std::log(sum);
  const W own = rule.Own(label);
  const W mass = rule.Mass(label);
  W spread_loss = 0;
  Team::ForEach(rule.classes, [&](int c) {
    const W p = softmax ? std::exp(Widen(x[c]) - most) / sum : 0;
    const W spread = smooths ? rule.Spread(c) : 0;
    if (smooths) spread_loss += spread * (log_sum - (Widen(x[c]) - most));
    if (line.probabilities != nullptr) line.probabilities[c] = Narrow<T>(p);
    if (line.gradient == nullptr) return;
    line.gradient[c] =
        Narrow<T>(factor == 0 ? 0 : factor * (mass * p - spread - (c == label ? own : 0)));
  });
  if (smooths) spread_loss = Team::All(spread_loss, Plus(), W{0});
  return own * (log_sum - (own_score - most)) + spread_loss;
}

template <class Team, class T>
__device__ bool InTopK(const ClassLabels& rule, const T* x, int32_t label) {
  int above = 0;
  Team::ForEach(rule.classes,
                [&](int c) { above += Outranks(Widen(x[c]), c, Widen(x[label]), label); });
  return Team::All(above, Plus(), 0) < rule.top_k;
}

}  // namespace lamina::cuda
