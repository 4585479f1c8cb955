// Softmax, cross-entropy, top-k accuracy and the gradient, in one kernel.
#include "core/ranking.h"
#include "cuda/kernels/common.cuh"

namespace lamina::cuda {
namespace {

template <class T>
struct Arguments {
  const T* scores;
  const int32_t* labels;
  int64_t rows;
  int64_t classes;
  int top_k;
  Wide<T> scale;
  bool softmax;
  Metric* loss;
  Metric* accuracy;
  T* probabilities;
  T* gradient;
};

// The threads of one row: a warp, or the whole block.
template <bool kWholeBlock>
struct Team {
  __device__ static int size() { return kWholeBlock ? blockDim.x : kWarp; }
  __device__ static int member() { return threadIdx.x % size(); }

  template <class T, class Combine>
  __device__ static T All(T value, Combine combine, T identity) {
    return kWholeBlock ? BlockAll(value, combine, identity) : WarpAll(value, combine);
  }
};

// Each of these two returns the row's loss.
template <class Team, class T, class W>
__device__ W SoftmaxRow(const Arguments<T>& a, int64_t row, int64_t label, W weight) {
  const T* x = a.scores + row * a.classes;
  W most = -INFINITY;
  for (int64_t c = Team::member(); c < a.classes; c += Team::size()) most = fmax(most, Widen(x[c]));
  most = Team::All(most, Larger(), W{-INFINITY});
  W sum = 0;
  for (int64_t c = Team::member(); c < a.classes; c += Team::size())
    sum += std::exp(Widen(x[c]) - most);
  sum = Team::All(sum, Plus(), W{0});
  for (int64_t c = Team::member(); c < a.classes; c += Team::size()) {
    const W p = std::exp(Widen(x[c]) - most) / sum;
    if (a.probabilities != nullptr) a.probabilities[row * a.classes + c] = Narrow<T>(p);
    if (a.gradient != nullptr)
      a.gradient[row * a.classes + c] = Narrow<T>(weight * (c == label ? p - 1 : p));
  }
  return std::log(sum) - (Widen(x[label]) - most);
}

template <class Team, class T, class W>
__device__ W LikelihoodRow(const Arguments<T>& a, int64_t row, int64_t label, W weight) {
  for (int64_t c = Team::member(); a.gradient != nullptr && c < a.classes; c += Team::size()) {
    a.gradient[row * a.classes + c] = Narrow<T>(c == label ? -weight : 0);
  }
  return -Widen(a.scores[row * a.classes + label]);
}

template <class Team, class T>
__device__ bool InTopK(const Arguments<T>& a, int64_t row, int64_t label) {
  const T* x = a.scores + row * a.classes;
  int above = 0;
  for (int64_t c = Team::member(); c < a.classes; c += Team::size()) {
    above += Outranks(Widen(x[c]), c, Widen(x[label]), label);
  }
  return Team::All(above, Plus(), 0) < a.top_k;
}

template <class Team, class T>
__global__ void __launch_bounds__(1024) ClassScoresKernel(Arguments<T> a, const StepInfo* step) {
  const int64_t real_rows = step->rows;
  double loss = 0;
  int right = 0;
  for (int64_t row = GridThread() / Team::size(); row < a.rows;
       row += GridThreads() / Team::size()) {
    const int64_t label = a.labels[row];
    const bool counts = row < real_rows && Team::member() == 0;
    const Wide<T> weight = row < real_rows ? a.scale / real_rows : 0;
    const Wide<T> row_loss = a.softmax ? SoftmaxRow<Team>(a, row, label, weight)
                                       : LikelihoodRow<Team>(a, row, label, weight);
    if (counts) loss += row_loss;
    if (a.accuracy != nullptr) right += InTopK<Team>(a, row, label) && counts;
  }
  if (a.accuracy == nullptr) return;
  loss = BlockAll(loss, Plus(), 0.0);
  right = BlockAll(right, Plus(), 0);
  const double counted = blockIdx.x == 0 ? real_rows : 0;
  if (threadIdx.x == 0) a.accuracy[blockIdx.x].Add(right, counted);
  if (threadIdx.x == 1 && a.loss != nullptr) a.loss[blockIdx.x].Add(a.scale * loss, counted);
}

}  // namespace

void ScoreClasses(const ClassScoresTask& task, const StepInfo* step) {
  const int64_t rows = task.scores->shape()[0];
  const int64_t classes = task.scores->shape().row_size();
  const bool whole_block = classes > 2048;
  // A block has one slot of each metric, so many rows need large blocks.
  const unsigned threads = whole_block || rows > kMetricSlots * 4 ? 1024 : 4 * kWarp;
  const int64_t blocks = whole_block ? rows : CeilDiv(rows, threads / kWarp);
  DispatchFloating(task.scores->dtype(), [&]<class T>() {
    const auto data = [](const Blob* blob) { return blob != nullptr ? blob->data<T>() : nullptr; };
    const Arguments<T> arguments{data(task.scores),
                                 task.labels->data<int32_t>(),
                                 rows,
                                 classes,
                                 task.top_k,
                                 static_cast<Wide<T>>(task.scale),
                                 task.softmax,
                                 task.loss,
                                 task.accuracy,
                                 data(task.probabilities),
                                 data(task.gradient)};
    Launch(whole_block ? ClassScoresKernel<Team<true>, T> : ClassScoresKernel<Team<false>, T>,
           task.scores->device(), {std::min<int64_t>(blocks, kMetricSlots), threads}, arguments,
           step);
  });
}

}  // namespace lamina::cuda
