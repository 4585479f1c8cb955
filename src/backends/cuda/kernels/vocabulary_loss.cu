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

struct Softmax {
  float largest, sum;
  int above;  // The scores that outrank the label's.
};

// Calls `use(first class, scores, is whole)` for this thread's packs. What lies past the classes is
// -infinity.
template <class T, class Use>
__device__ void ForScores(const T* line, int classes, const Use& use) {
  constexpr int kSize = Pack<T>::kSize;
  const auto* packs = reinterpret_cast<const Pack<T>*>(line);
  ForLoaded<2>(
      threadIdx.x, classes / kSize, kThreads, [&](int i) { return packs[i].Whole(); },
      [&](int i, const Pack<T>& pack) { use(i * kSize, pack, std::true_type()); });
  if (threadIdx.x != kThreads - 1 || classes % kSize == 0) return;
  Pack<T> last = packs[classes / kSize];
#pragma unroll
  for (int e = 0; e < kSize; ++e) {
    if (e >= classes % kSize) last.at[e] = Narrow<T>(-INFINITY);
  }
  use(classes / kSize * kSize, last, std::false_type());
}

template <class T>
__device__ Softmax SoftmaxOf(const T* line, int classes, int label, float own) {
  Softmax s{-FLT_MAX, 0, 0};
  ForScores(line, classes, [&](int first, const Pack<T>& pack, auto) {
    float largest = -INFINITY;
    for (const T score : pack.at) largest = fmaxf(largest, Widen(score));
    if (!(largest < own)) {
#pragma unroll
      for (int e = 0; e < pack.kSize; ++e)
        s.above += Outranks(Widen(pack.at[e]), first + e, own, label);
    }
    largest = fmaxf(largest, s.largest);
    s.sum *= ExpFor<T>(s.largest - largest);
    s.largest = largest;
    for (const T score : pack.at) s.sum += ExpFor<T>(Widen(score) - largest);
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
      const Softmax s = SoftmaxOf(x, classes, label, own);
      log_sum = s.largest + logf(s.sum);
      weight = factor * static_cast<float>(a.rule.Weight(label));
      if (threadIdx.x == 0) {
        metrics[0].sum += a.rule.scale * a.rule.Weight(label) * (logf(s.sum) - (own - s.largest));
        metrics[1].sum += s.above < a.rule.top_k;
      }
    }
    if (a.gradient == nullptr) continue;
    T* dx = a.gradient + line * a.ld;
    ForScores(x, classes, [&](int first, Pack<T> pack, auto whole) {
#pragma unroll
      for (int e = 0; e < pack.kSize; ++e) {
        const float p = ExpFor<T>(Widen(pack.at[e]) - log_sum);
        pack.at[e] = Narrow<T>(weight == 0 ? 0 : weight * (first + e == label ? p - 1 : p));
        if (!whole && first + e < classes) dx[first + e] = pack.at[e];
      }
      if (whole) pack.StoreWhole(dx + first);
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
