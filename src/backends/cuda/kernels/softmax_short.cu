// Softmax of lines of up to 32 elements: a thread keeps a whole line in its registers.
#include "backends/cuda/kernels/softmax_math.cuh"

namespace lamina::cuda {
namespace {

template <class T, bool kGradient, int kMost>
struct OwnLine {
  static constexpr bool kLong = false;
  static constexpr bool kSplit = false;

  __device__ OwnLine(const T* from_a, const T* from_b, T* to, int count, int step)
      : out(to), length(count), stride(step) {
#pragma unroll
    for (int i = 0; i < kMost; ++i) {
      a[i] = Has(i) ? Widen(from_a[i * stride]) : 0;
      b[i] = kGradient && Has(i) ? Widen(from_b[i * stride]) : 0;
    }
  }

  // The smallest kMost that fits the line is chosen, so only the last few elements can be absent.
  __device__ bool Has(int i) const { return i < kMost - 8 || i < length; }

  template <class Visit>
  __device__ void Each(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < kMost; ++i) {
      if (Has(i)) visit(a[i], b[i]);
    }
  }
  template <class Make>
  __device__ void Write(const Make& make) const {
#pragma unroll
    for (int i = 0; i < kMost; ++i) {
      if (Has(i)) out[i * stride] = Narrow<T>(make(a[i], b[i]));
    }
  }
  template <class W, class Combine>
  __device__ W All(W value, Combine, W) const {
    return value;
  }

  Wide<T> a[kMost];
  Wide<T> b[kMost];
  T* out;
  int length;
  int stride;
};

// Many lines lie side by side, so that neighbouring threads read neighbouring elements.
template <class T, bool kGradient, int kMost>
__global__ void __launch_bounds__(kBlock) SideBySideKernel(SoftmaxBlobs<T> blobs) {
  const SoftmaxTask& task = blobs.task;
  const int64_t index = GridThread();
  if (index >= task.outer * task.inner) return;
  const int64_t start = index + index / task.inner * (task.length - 1) * task.inner;
  OwnLine<T, kGradient, kMost> line(blobs.a + start, blobs.b + start, blobs.out + start,
                                    task.length, task.inner);
  SoftmaxLine<T, kGradient>(line, task.log);
}

constexpr int kStagedPacks = 5;  // For each thread.

// For when few lines or none lie side by side. The block stages whole [length, inner] slabs through
// shared memory, in packs.
template <class T, bool kGradient, int kMost>
__global__ void __launch_bounds__(kBlock) StagedKernel(SoftmaxBlobs<T> blobs, int slabs_per_block) {
  constexpr int kSize = Pack<T>::kSize;
  __shared__ Pack<T> staged[kGradient ? 2 : 1][kStagedPacks * kBlock];
  T* a = staged[0][0].at;
  T* b = staged[kGradient ? 1 : 0][0].at;
  const SoftmaxTask& task = blobs.task;
  const int inner = task.inner;
  const int slab = task.length * inner;
  const int64_t first_slab = int64_t{blockIdx.x} * slabs_per_block;
  const int slabs = min(int64_t{slabs_per_block}, task.outer - first_slab);
  const int64_t start = first_slab * slab;
  const int packs = slabs * slab / kSize;
  const int loose = packs * kSize + threadIdx.x;  // The tensor's last elements may fill no pack.

  Pack<T> in[kStagedPacks][kGradient ? 2 : 1];
#pragma unroll
  for (int i = 0, p = threadIdx.x; i < kStagedPacks; ++i, p += kBlock) {
    if (p < packs) in[i][0] = Pack<T>::Load(blobs.a + start + p * kSize);
    if (p < packs && kGradient) in[i][kGradient] = Pack<T>::Load(blobs.b + start + p * kSize);
  }
#pragma unroll
  for (int i = 0, p = threadIdx.x; i < kStagedPacks; ++i, p += kBlock) {
    if (p < packs) staged[0][p] = in[i][0];
    if (p < packs && kGradient) staged[kGradient][p] = in[i][kGradient];
  }
  if (loose < slabs * slab) a[loose] = blobs.a[start + loose];
  if (loose < slabs * slab && kGradient) b[loose] = blobs.b[start + loose];
  __syncthreads();
#pragma unroll 1
  for (int index = threadIdx.x; index < slabs * inner; index += kBlock) {
    const int at = inner == 1 ? index * slab : index / inner * slab + index % inner;
    OwnLine<T, kGradient, kMost> line(a + at, b + at, a + at, task.length, inner);
    SoftmaxLine<T, kGradient>(line, task.log);
  }
  __syncthreads();
  for (int p = threadIdx.x; p < packs; p += kBlock)
    staged[0][p].Store(blobs.out + start + p * kSize);
  if (loose < slabs * slab) blobs.out[start + loose] = a[loose];
}

template <class T, bool kGradient, int kMost>
bool Run(Device& device, const SoftmaxBlobs<T>& blobs) {
  constexpr int kSize = Pack<T>::kSize;
  const SoftmaxTask& task = blobs.task;
  if (task.length > kMost) {
    if constexpr (kMost < 32) return Run<T, kGradient, kMost + 8>(device, blobs);
    return false;
  }
  // Rows of a few whole packs are faster in the row kernel, because here they would cause bank
  // conflicts.
  if (task.inner == 1 && task.length % kSize == 0 && task.length >= 4 * kSize) return false;
  const int64_t slab = task.length * task.inner;
  if (slab > INT32_MAX) return false;
  const bool aligned = Misalignment(blobs.a) + Misalignment(blobs.b) + Misalignment(blobs.out) == 0;
  int64_t slabs = kStagedPacks * kBlock / slab * kSize;  // So that every block starts on a pack.
  if (task.inner == 1 && slabs > kBlock) slabs -= slabs % kBlock;
  if (task.inner < kWarp && aligned && slabs > 0) {
    Launch(StagedKernel<T, kGradient, kMost>, device, {CeilDiv(task.outer, slabs)}, blobs,
           static_cast<int>(slabs));
  } else {
    Launch(SideBySideKernel<T, kGradient, kMost>, device,
           {CeilDiv(task.outer * task.inner, kBlock)}, blobs);
  }
  return true;
}

}  // namespace

template <class T, bool kGradient>
bool SoftmaxOfShortLines(Device& device, const SoftmaxBlobs<T>& blobs) {
  return Run<T, kGradient, 8>(device, blobs);
}

LAMINA_INSTANTIATE_SOFTMAX(SoftmaxOfShortLines, float);
LAMINA_INSTANTIATE_SOFTMAX(SoftmaxOfShortLines, Float16);
LAMINA_INSTANTIATE_SOFTMAX(SoftmaxOfShortLines, BFloat16);

}  // namespace lamina::cuda
