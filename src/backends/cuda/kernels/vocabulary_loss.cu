// Cross-entropy over a large vocabulary, at the speed of memory. A block reads a line once for its
// softmax's sum and its label's rank, and once more, from the L2 cache, to write its gradient.
#include <cfloat>

#include "backends/cuda/kernels/class_scores.cuh"

namespace lamina::cuda {
namespace {

constexpr int kThreads = 1024;
// Only these cards hold 2,048 threads on a multiprocessor.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int kBlocksTogether = 2;
#else
constexpr int kBlocksTogether = 1;
#endif

template <class T>
struct Arguments {
  ClassLabels rule;
  const T* scores;
  T* gradient;
  const int32_t* labels;
  int64_t lines, ld;
  Metric*
      of_blocks;  // Each block's loss and accuracy. There are more blocks than a metric has slots.
};

struct OneScore {
  static constexpr int kSize = 1;

  __device__ float operator[](int) const { return value; }

  float value;
};

struct Softmax {
  float largest, sum;
  int above;  // The scores that outrank the label's. A thread stops counting at top_k.
};

// Calls `use(first class, scores)` for this thread's whole packs, and then for its one score after
// them, if any.
template <class T, class Use>
__device__ void ForScores(const T* line, int classes, const Use& use) {
  constexpr int kSize = Words<T>::kSize;
  ForLoaded<3>(
      threadIdx.x, classes / kSize, kThreads,
      [&](int i) { return Words<T>::Load(line + i * kSize); },
      [&](int i, const Words<T>& scores) { use(i * kSize, scores); });
  const int rest = classes / kSize * kSize + threadIdx.x;
  if (rest < classes) use(rest, OneScore{Widen(line[rest])});
}

template <class T>
__device__ Softmax SoftmaxOf(const T* line, int classes, int label, float own, int top_k) {
  Softmax s{-FLT_MAX, 0, 0};
  ForScores(line, classes, [&]<class Scores>(int first, const Scores& scores) {
    float largest = s.largest;
#pragma unroll
    for (int e = 0; e < Scores::kSize; ++e) {
      largest = fmaxf(largest, scores[e]);
    }
    if (s.above < top_k && !(largest < own)) {
#pragma unroll
      for (int e = 0; e < Scores::kSize; ++e) s.above += Outranks(scores[e], first + e, own, label);
    }
    s.sum *= ExpFor<T>(s.largest - largest);
    s.largest = largest;
#pragma unroll
    for (int e = 0; e < Scores::kSize; ++e) s.sum += ExpFor<T>(scores[e] - largest);
  });
  const float largest = BlockAll(s.largest, Larger(), -FLT_MAX);
  return {largest, BlockAll(s.sum * ExpFor<T>(s.largest - largest), Plus(), 0.0F),
          BlockAll(s.above, Plus(), 0)};
}

template <class T>
__global__ void __launch_bounds__(kThreads, kBlocksTogether)
    VocabularyLossKernel(DependentLaunch dependency, Arguments<T> a, const StepInfo* step) {
  __shared__ Metric metrics[2];
  const int64_t real_lines = step->rows * a.rule.lines_in_row;
  const auto classes = static_cast<int>(a.rule.classes);
  dependency.Await();
  const Metric totals = LabelTotals(a.rule, a.labels, real_lines);
  const float factor = GradientFactor<float>(a.rule, totals);
  if (threadIdx.x == 0) {
    metrics[0] = {0, blockIdx.x == 0 ? totals.sum : 0};
    metrics[1] = {0, blockIdx.x == 0 ? totals.count : 0};
  }
  for (int line = blockIdx.x; line < a.lines; line += gridDim.x) {
    const T* x = a.scores + line * a.ld;
    const int label = a.labels[line];
    float weight = 0;
    float log_sum = 0;
    if (line < real_lines && a.rule.Counts(label)) {
      const float own = Widen(x[label]);
      const Softmax s = SoftmaxOf(x, classes, label, own, a.rule.top_k);
      log_sum = s.largest + logf(s.sum);
      weight = factor * static_cast<float>(a.rule.Weight(label));
      if (threadIdx.x == 0) {
        metrics[0].sum += a.rule.scale * a.rule.Weight(label) * (logf(s.sum) - (own - s.largest));
        metrics[1].sum += s.above < a.rule.top_k;
      }
    }
    if (a.gradient == nullptr) continue;
    T* dx = a.gradient + line * a.ld;
    ForScores(x, classes, [&]<class Scores>(int first, const Scores& scores) {
      Pack<T, Scores::kSize> gradient{};
#pragma unroll
      for (int e = 0; e < Scores::kSize && weight != 0; ++e) {
        const float p = ExpFor<T>(scores[e] - log_sum);
        gradient.at[e] = Narrow<T>(weight * (e == label - first ? p - 1 : p));
      }
      gradient.StoreWhole(dx + first);
    });
  }
  if (threadIdx.x != 0) return;
  a.of_blocks[2 * blockIdx.x] = metrics[0];
  a.of_blocks[2 * blockIdx.x + 1] = metrics[1];
}

__global__ void AddMetricsKernel(DependentLaunch dependency, const Metric* of_blocks, int blocks,
                                 Metric* loss, Metric* accuracy) {
  dependency.Await();
  for (int block = threadIdx.x; block < blocks; block += kMetricSlots) {
    if (loss != nullptr)
      loss[threadIdx.x].Add(of_blocks[2 * block].sum, of_blocks[2 * block].count);
    accuracy[threadIdx.x].Add(of_blocks[2 * block + 1].sum, of_blocks[2 * block + 1].count);
  }
}

bool Suits(const CrossEntropyOp& op) {
  const DType dtype = op.key().dtype();
  return op.softmax && op.probabilities == nullptr && op.rule.smoothing == 0 &&
         op.rule.classes > 2048 && op.labels->size() < INT32_MAX / 2 && dtype != DType::kFloat64 &&
         op.ld() * SizeOf(dtype) % 16 == 0;
}

void ScoreVocabulary(const CrossEntropyOp& op) {
  Device& device = op.key().device();
  const int64_t lines = op.labels->size();
  const int64_t blocks = std::min<int64_t>(lines, 2 * SpecOf(device).multiprocessors);
  auto* of_blocks = static_cast<Metric*>(CudaDevice::Of(device).workspace());
  Dispatch<float, Float16, BFloat16>(op.key().dtype(), [&]<class T>() {
    Launch(VocabularyLossKernel<T>, device, {blocks, kThreads},
           Arguments<T>{op.rule, op.scores->data<T>(),
                        op.gradient != nullptr ? op.gradient->data<T>() : nullptr,
                        op.labels->data<int32_t>(), lines, op.ld(), of_blocks},
           op.step);
  });
  if (op.accuracy != nullptr)
    Launch(AddMetricsKernel, device, {1, kMetricSlots}, of_blocks, blocks, op.loss, op.accuracy);
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel({"vocabulary", DeviceKind::kGpu, 2}, ScoreVocabulary, Suits);
}

}  // namespace lamina::cuda
