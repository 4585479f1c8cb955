// im2col and col2im, with as many channels in each access as the shapes allow.
#include "backends/cuda/kernels/columns.cuh"
#include "backends/cuda/kernels/window.cuh"
#include "ops/convolution.h"

namespace lamina::cuda {
namespace {

// All but the slides count accesses, and not elements.
struct Patches {
  Patches(const Window& window, ChannelRange range, int64_t row_size, int64_t in_access)
      : y(window.y),
        x(window.x),
        channels(static_cast<int>(window.channels / in_access)),
        first(static_cast<int>(range.first / in_access)),
        count(range.count / in_access),
        across(window.x.kernel),
        length(row_size / in_access) {}

  Slide32 y, x;
  int channels, first;
  Divisor count, across, length;
};

constexpr int kPatchesEach = 16;

// A thread copies one place of the patch for a run of neighbouring patches, which share nearly all
// of its index arithmetic.
template <class Word>
__global__ void __launch_bounds__(kBlock)
    Im2colKernel(DependentLaunch dependency, Patches p, Divisor runs_in_row, unsigned threads,
                 const Word* x, Word* patches) {
  dependency.Await();
  const unsigned thread = blockIdx.x * kBlock + threadIdx.x;
  if (thread >= threads) return;
  const unsigned place = thread % p.length, run = thread / p.length, line = run / runs_in_row;
  const unsigned tap = place / p.count;
  const int tap_row = tap / p.across, tap_column = tap % p.across;
  const int row = tap_row < p.y.kernel ? p.y.PixelUnder(line % p.y.out, tap_row) : -1;
  const int from = (static_cast<int>(line / p.y.out) * p.y.in.value() + row) * p.x.in.value();
  const Word* pixels = x + p.first + place % p.count;
  Word* to = patches + line * p.x.out.value() * p.length.value() + place;
  const int left = run % runs_in_row * kPatchesEach;
  ForLoaded<8>(
      left, min(left + kPatchesEach, p.x.out.value()), 1,
      [&](int window) {
        const int column = p.x.Pixel(window, tap_column);
        return row >= 0 && p.x.Inside(column) ? pixels[(from + column) * p.channels] : Word{};
      },
      [&](int window, Word word) { to[window * p.length.value()] = word; });
}

template <class T, int kSize>
__global__ void __launch_bounds__(kBlock)
    Col2imKernel(DependentLaunch dependency, Patches p, unsigned threads, const T* patches,
                 bool adds, T* dx) {
  dependency.Await();
  const unsigned thread = blockIdx.x * kBlock + threadIdx.x;
  if (thread >= threads) return;
  const unsigned c = thread % p.count, pixel = thread / p.count, line = pixel / p.x.in;
  T* to = dx + (pixel * p.channels + p.first + c) * kSize;
  const auto before = adds ? Words<T, kSize>::Load(to) : Words<T, kSize>{};
  Wide<T> sums[kSize] = {};
  for (int tap_row = 0; tap_row < p.y.kernel; ++tap_row) {
    const int row = p.y.WindowOver(line % p.y.in, tap_row);
    if (row < 0) continue;
    const int first = (line / p.y.in * p.y.out.value() + row) * p.x.out.value();
    ForLoaded<5>(
        0, p.x.kernel, 1,
        [&](int tap) {
          const int column = p.x.WindowOver(pixel % p.x.in, tap);
          const int at = (first + column) * p.length.value() +
                         (tap_row * p.x.kernel + tap) * p.count.value() + c;
          return column >= 0 ? Words<T, kSize>::Load(patches + at * kSize) : Words<T, kSize>{};
        },
        [&](int, const auto& terms) {
#pragma unroll
          for (int e = 0; e < kSize; ++e) sums[e] += terms[e];
        });
  }
  for (int e = 0; e < kSize; ++e) sums[e] += before[e];
  StoreNarrowed(sums, to);
}

// A number of bytes that any access's size must divide.
template <class Op>
int64_t CommonBytes(const Op& op, const Blob& images) {
  return (op.window.channels | op.range.first | op.range.count | op.patches.shape()[-1]) *
             SizeOf(images.dtype()) |
         Misalignment(images.raw()) | Misalignment(op.patches.raw());
}

void Im2col(const Im2colOp& op) {
  const Window& w = op.window;
  DispatchWord(CommonBytes(op, op.x), [&]<class Word>() {
    const Patches patches(w, op.range, op.patches.shape()[-1], sizeof(Word) / SizeOf(op.x.dtype()));
    const Divisor runs(CeilDiv(w.x.out, kPatchesEach));
    const int64_t threads = w.images * w.y.out * runs.value() * patches.length.value();
    Launch(Im2colKernel<Word>, op.x.device(), {CeilDiv(threads, kBlock)}, patches, runs, threads,
           static_cast<const Word*>(op.x.raw()), static_cast<Word*>(op.patches.raw()));
  });
}

void Col2im(const Col2imOp& op) {
  const Window& w = op.window;
  DispatchFloating(op.dx.dtype(), [&]<class T>() {
    DispatchPack<T>(CommonBytes(op, op.dx) / sizeof(T), [&]<int kSize>() {
      const Patches patches(w, op.range, op.patches.shape()[-1], kSize);
      const int64_t threads = w.images * w.in_pixels() * patches.count.value();
      Launch(Col2imKernel<T, kSize>, op.dx.device(), {CeilDiv(threads, kBlock)}, patches, threads,
             op.patches.data<T>(), op.adds, op.dx.data<T>());
    });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  constexpr auto kSupports = [](const auto& op) {
    return op.window.FitsIn32Bits(op.window.channels) && op.patches.size() < INT32_MAX;
  };
  AddKernel<Im2colOp>(kCudaKernel, Im2col, kSupports);
  AddKernel<Col2imOp>(kCudaKernel, Col2im, kSupports);
}

}  // namespace lamina::cuda
