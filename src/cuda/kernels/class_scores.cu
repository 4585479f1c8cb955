// Softmax, cross-entropy, top-k accuracy and the gradient, in one kernel.
#include "core/ranking.h"
#include "cuda/kernels/common.cuh"

namespace lamina::cuda {
namespace {

template <class T>
struct Arguments {
  ClassLabels rule;
  const T* scores;
  const int32_t* labels;
  int64_t lines;
  bool softmax;
  Metric* loss;
  Metric* accuracy;
  T* probabilities;
  T* gradient;
};

// The threads of one line: a warp, or the whole block.
template <bool kWholeBlock>
struct Team {
  __device__ static int size() { return kWholeBlock ? blockDim.x : kWarp; }
  __device__ static int member() { return threadIdx.x % size(); }

  template <class T, class Combine>
  __device__ static T All(T value, Combine combine, T identity) {
    return kWholeBlock ? BlockAll(value, combine, identity) : WarpAll(value, combine);
  }
};

// Returns the line's loss. `factor` is that of its gradient.
template <class Team, class T, class W>
__device__ W ScoreLine(const Arguments<T>& a, int64_t line, int32_t label, W factor) {
  const int64_t classes = a.rule.classes;
  const T* x = a.scores + line * classes;
  W most = 0;
  W sum = 1;
  if (a.softmax) {
    most = -INFINITY;
    for (int64_t c = Team::member(); c < classes; c += Team::size()) most = fmax(most, Widen(x[c]));
    most = Team::All(most, Larger(), W{-INFINITY});
    sum = 0;
    for (int64_t c = Team::member(); c < classes; c += Team::size())
      sum += std::exp(Widen(x[c]) - most);
    sum = Team::All(sum, Plus(), W{0});
  }
  const bool smooths = a.rule.smoothing > 0;
  const W log_sum = std::log(sum);
  const W own = a.rule.Own(label);
  const W mass = a.rule.Mass(label);
  W spread_loss = 0;
  for (int64_t c = Team::member(); c < classes; c += Team::size()) {
    const W p = a.softmax ? std::exp(Widen(x[c]) - most) / sum : 0;
    const W spread = smooths ? a.rule.Spread(c) : 0;
    if (smooths) spread_loss += spread * (log_sum - (Widen(x[c]) - most));
    if (a.probabilities != nullptr) a.probabilities[line * classes + c] = Narrow<T>(p);
    if (a.gradient == nullptr) continue;
    a.gradient[line * classes + c] =
        Narrow<T>(factor == 0 ? 0 : factor * (mass * p - spread - (c == label ? own : 0)));
  }
  if (smooths) spread_loss = Team::All(spread_loss, Plus(), W{0});
  return own * (log_sum - (Widen(x[label]) - most)) + spread_loss;
}

template <class Team, class T>
__device__ bool InTopK(const Arguments<T>& a, int64_t line, int64_t label) {
  const T* x = a.scores + line * a.rule.classes;
  int above = 0;
  for (int64_t c = Team::member(); c < a.rule.classes; c += Team::size()) {
    above += Outranks(Widen(x[c]), c, Widen(x[label]), label);
  }
  return Team::All(above, Plus(), 0) < a.rule.top_k;
}

// Of the labels that count: their weight, and their number. Every block finds them for itself.
template <class T>
__device__ Metric Totals(const Arguments<T>& a, int64_t real_lines) {
  if (a.rule.all_alike()) return {static_cast<double>(real_lines), static_cast<double>(real_lines)};
  Metric totals{};
  for (int64_t line = threadIdx.x; line < real_lines; line += blockDim.x) {
    if (a.rule.Counts(a.labels[line])) totals.Add(a.rule.Weight(a.labels[line]), 1);
  }
  return {BlockAll(totals.sum, Plus(), 0.0), BlockAll(totals.count, Plus(), 0.0)};
}

template <class Team, class T>
__global__ void __launch_bounds__(1024) ClassScoresKernel(Arguments<T> a, const StepInfo* step) {
  using W = Wide<T>;
  const int64_t real_lines = step->rows * a.rule.lines_in_row;
  const Metric totals = Totals(a, real_lines);
  const W factor = totals.sum > 0 ? static_cast<W>(a.rule.scale) / static_cast<W>(totals.sum) : 0;
  double loss = 0;
  int right = 0;
  for (int64_t line = GridThread() / Team::size(); line < a.lines;
       line += GridThreads() / Team::size()) {
    const bool counts = line < real_lines && a.rule.Counts(a.labels[line]);
    const int32_t label = counts ? a.labels[line] : 0;
    const bool reports = counts && Team::member() == 0;
    const W line_loss = ScoreLine<Team>(a, line, label, counts ? factor : 0);
    if (reports) loss += line_loss;
    if (a.accuracy != nullptr) right += InTopK<Team>(a, line, label) && reports;
  }
  if (a.accuracy == nullptr) return;
  loss = BlockAll(loss, Plus(), 0.0);
  right = BlockAll(right, Plus(), 0);
  const bool first = blockIdx.x == 0;
  if (threadIdx.x == 0) a.accuracy[blockIdx.x].Add(right, first ? totals.count : 0);
  if (threadIdx.x == 1 && a.loss != nullptr)
    a.loss[blockIdx.x].Add(a.rule.scale * loss, first ? totals.sum : 0);
}

}  // namespace

void ScoreClasses(const ClassScoresTask& task) {
  const int64_t lines = task.labels->size();
  const bool whole_block = task.rule.classes > 2048;
  // A block has one slot of each metric, so many lines need large blocks.
  const unsigned threads = whole_block || lines > kMetricSlots * 4 ? 1024 : 4 * kWarp;
  const int64_t blocks = whole_block ? lines : CeilDiv(lines, threads / kWarp);
  DispatchFloating(task.scores->dtype(), [&]<class T>() {
    const auto data = [](const Blob* blob) { return blob != nullptr ? blob->data<T>() : nullptr; };
    const Arguments<T> arguments{task.rule,
                                 data(task.scores),
                                 task.labels->data<int32_t>(),
                                 lines,
                                 task.softmax,
                                 task.loss,
                                 task.accuracy,
                                 data(task.probabilities),
                                 data(task.gradient)};
    Launch(whole_block ? ClassScoresKernel<Team<true>, T> : ClassScoresKernel<Team<false>, T>,
           task.scores->device(), {std::min<int64_t>(blocks, kMetricSlots), threads}, arguments,
           task.step);
  });
}

}  // namespace lamina::cuda
