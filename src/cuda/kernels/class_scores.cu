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
  T scale;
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

// Returns the row's loss.
template <class Team, class T>
__device__ T SoftmaxRow(const Arguments<T>& a, int64_t row, int64_t label, T weight) {
  const T* x = a.scores + row * a.classes;
  T most = -INFINITY;
  for (int64_t c = Team::member(); c < a.classes; c += Team::size()) most = fmax(most, x[c]);
  most = Team::All(most, Larger(), T{-INFINITY});
  T sum = 0;
  for (int64_t c = Team::member(); c < a.classes; c += Team::size()) sum += std::exp(x[c] - most);
  sum = Team::All(sum, Plus(), T{0});
  for (int64_t c = Team::member(); c < a.classes; c += Team::size()) {
    const T p = std::exp(x[c] - most) / sum;
    if (a.probabilities != nullptr) a.probabilities[row * a.classes + c] = p;
    if (a.gradient != nullptr) a.gradient[row * a.classes + c] = weight * (c == label ? p - 1 : p);
  }
  return std::log(sum) - (x[label] - most);
}

template <class Team, class T>
__device__ bool InTopK(const Arguments<T>& a, int64_t row, int64_t label) {
  const T* x = a.scores + row * a.classes;
  int above = 0;
  for (int64_t c = Team::member(); c < a.classes; c += Team::size()) {
    above += Outranks(x[c], c, x[label], label);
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
    if (a.probabilities != nullptr || a.gradient != nullptr) {
      const T row_loss = SoftmaxRow<Team>(a, row, label, row < real_rows ? a.scale / real_rows : 0);
      if (counts) loss += row_loss;
    }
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
  DispatchReal(task.scores->dtype(), [&]<class T>() {
    const auto data = [](const Blob* blob) { return blob != nullptr ? blob->data<T>() : nullptr; };
    const Arguments<T> arguments{data(task.scores),
                                 task.labels->data<int32_t>(),
                                 rows,
                                 classes,
                                 task.top_k,
                                 static_cast<T>(task.scale),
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
