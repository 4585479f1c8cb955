#include "backends/cuda/kernels/class_scores.cuh"
#include "ops/cross_entropy.h"

namespace lamina::cuda {
namespace {

template <class T>
struct Arguments {
  __device__ Line<T> At(int64_t line) const {
    const auto in = [&](auto* all) { return all != nullptr ? all + line * ld : nullptr; };
    return {in(scores), in(probabilities), in(gradient)};
  }

  ClassLabels rule;
  const T* scores;
  const int32_t* labels;
  int64_t lines, ld;
  bool softmax;
  Metric* loss;
  Metric* accuracy;
  T* probabilities;
  T* gradient;
};

template <class Team, class T>
__global__ void __launch_bounds__(1024)
    ClassScoresKernel(DependentLaunch dependency, Arguments<T> a, const StepInfo* step) {
  using W = Wide<T>;
  const int64_t real_lines = step->rows * a.rule.lines_in_row;
  dependency.Await();
  const Metric totals = LabelTotals<8>(a.rule, a.labels, real_lines);
  const W factor = GradientFactor<W>(a.rule, totals);
  double loss = 0;
  int right = 0;
  for (int64_t line = GridThread() / Team::size(); line < a.lines;
       line += GridThreads() / Team::size()) {
    const bool counts = line < real_lines && a.rule.Counts(a.labels[line]);
    const int32_t label = counts ? a.labels[line] : 0;
    const bool reports = counts && Team::member() == 0;
    if (a.accuracy != nullptr) right += InTopK<Team>(a.rule, a.At(line).x, label) && reports;
    const W line_loss = ScoreLine<Team>(a.rule, a.At(line), a.softmax, label, counts ? factor : 0);
    if (reports) loss += line_loss;
  }
  if (a.accuracy == nullptr) return;
  loss = BlockAll(loss, Plus(), 0.0);
  right = BlockAll(right, Plus(), 0);
  const bool first = blockIdx.x == 0;
  if (threadIdx.x == 0) a.accuracy[blockIdx.x].Add(right, first ? totals.count : 0);
  if (threadIdx.x == 1 && a.loss != nullptr)
    a.loss[blockIdx.x].Add(a.rule.scale * loss, first ? totals.sum : 0);
}

void ScoreClasses(const CrossEntropyOp& task) {
  const int64_t lines = task.labels->size();
  const bool whole_block = task.rule.classes > 2048;
  // Each block has one slot of each metric, which limits the number of blocks. So many lines need
  // large blocks.
  const unsigned threads = whole_block || lines > kMetricSlots * 4 ? 1024 : 4 * kWarp;
  const bool alone = task.rule.classes <= kWarp && lines >= kMetricSlots * 256;
  const int64_t blocks = whole_block ? lines : CeilDiv(lines, threads / (alone ? 1 : kWarp));
  DispatchFloating(task.scores->dtype(), [&]<class T>() {
    const auto data = [](const Blob* blob) { return blob != nullptr ? blob->data<T>() : nullptr; };
    const Arguments<T> arguments{task.rule,
                                 data(task.scores),
                                 task.labels->data<int32_t>(),
                                 lines,
                                 task.ld(),
                                 task.softmax,
                                 task.loss,
                                 task.accuracy,
                                 data(task.probabilities),
                                 data(task.gradient)};
    Launch(whole_block ? ClassScoresKernel<Team<true>, T>
           : alone     ? ClassScoresKernel<Alone, T>
                       : ClassScoresKernel<Team<false>, T>,
           task.scores->device(), {std::min<int64_t>(blocks, kMetricSlots), threads}, arguments,
           task.step);
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel(kCudaKernel, ScoreClasses); }

}  // namespace lamina::cuda
