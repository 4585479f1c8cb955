// The walks of pooling, for one pack of channels at one pixel.
#pragma once

#include "backends/cuda/kernels/window.cuh"
#include "ops/pooling.h"

namespace lamina::cuda {

struct Windows {
  Windows(const PoolingTask& task, int pack, int64_t pixels)
      : y(task.window.y),
        x(task.window.x),
        packs(task.window.channels / pack),
        threads(static_cast<unsigned>(task.window.images * pixels * packs.value())),
        average(task.average),
        count_padding(task.count_padding),
        tiled(Tiles(task.window.y) && Tiles(task.window.x)) {}

  static bool Tiles(const Slide& s) { return s.pad == 0 && (s.stride == s.kernel || s.whole()); }

  // As Slide::Counted.
  __device__ int Counted(const Slide32& slide, int window) const {
    const int margin = count_padding ? slide.pad : 0;
    return min(slide.Pixel(window, slide.kernel), slide.in.value() + margin) -
           max(slide.Pixel(window, 0), -margin);
  }
  __device__ int Counted(int row, int column) const { return Counted(y, row) * Counted(x, column); }
  Grid grid() const { return {CeilDiv(threads, kBlock)}; }

  Slide32 y, x;
  Divisor packs;
  unsigned threads;
  bool average, count_padding;
  bool tiled;  // No pixel is in two windows.
};

// The pixels of a window, or the windows that hold a pixel: [begin, end).
struct Span {
  __device__ static Span Under(const Slide32& slide, int window) {
    return {max(slide.Pixel(window, 0), 0),
            min(slide.Pixel(window, slide.kernel), slide.in.value())};
  }
  __device__ static Span Over(const Slide32& slide, int pixel) {
    const unsigned past = pixel + slide.pad + slide.stride.value();
    return {static_cast<int>((max(past, slide.kernel) - slide.kernel) / slide.stride),
            min(static_cast<int>(past / slide.stride), slide.out.value())};
  }

  int begin, end;
};

// Calls `use(tap, values)` for each pixel of x in the window of that element of y, which counts
// packs.
template <int kSize, class T, class Use>
__device__ void ForWindow(const Windows& w, unsigned element, const T* x, const Use& use) {
  const unsigned pixel = element / w.packs, line = pixel / w.x.out;
  const int out_row = line % w.y.out, out_column = pixel % w.x.out;
  const Span rows = Span::Under(w.y, out_row), columns = Span::Under(w.x, out_column);
  const int corner = w.y.Pixel(out_row, 0) * w.x.kernel + w.x.Pixel(out_column, 0);
  for (int row = rows.begin; row < rows.end; ++row) {
    const int first = (line / w.y.out * w.y.in.value() + row) * w.x.in.value();
    const auto load = [&](int column) {
      return Words<T, kSize>::Load(x + ((first + column) * w.packs.value() + element % w.packs) *
                                           kSize);
    };
    ForLoaded<3>(columns.begin, columns.end, 1, load, [&](int column, const auto& values) {
      use(row * w.x.kernel + column - corner, values);
    });
  }
}

// The first of a window's largest values, and its tap. A NaN beats any number.
template <class T, int kSize>
struct Maxima {
  // The values are compared after they are multiplied by `sign(e)`.
  template <class Sign>
  __device__ Maxima(const Windows& w, unsigned element, const T* x, const Sign& sign) {
    bool first = true;
    ForWindow<kSize>(w, element, x, [&](int tap, const auto& next) {
#pragma unroll
      for (int e = 0; e < kSize; ++e) {
        if (first || sign(e) * next[e] > sign(e) * values[e] || isnan(next[e])) {
          values[e] = next[e];
          taps[e] = tap;
        }
      }
      first = false;
    });
  }

  __device__ void StoreTaps(uint8_t* to) const {
    Pack<uint8_t, kSize> bytes;
    for (int e = 0; e < kSize; ++e) bytes.at[e] = taps[e];
    bytes.StoreWhole(to);
  }

  Wide<T> values[kSize] = {};
  int taps[kSize] = {};
};

// Adds what the windows send back to that element of x, which counts packs.
template <bool kAverage, class T, int kSize>
__device__ void AddPooledGradients(const Windows& w, unsigned element, const T* dy,
                                   const uint8_t* argmax, Wide<T> (&sums)[kSize]) {
  struct Terms {
    Words<T, kSize> gradients;
    Pack<uint8_t, kSize> taps;
  };
  const unsigned pixel = element / w.packs, line = pixel / w.x.in;
  const int in_row = line % w.y.in, in_column = pixel % w.x.in;
  const auto load = [&](int row, int column) {
    const int window = (line / w.y.in * w.y.out.value() + row) * w.x.out.value() + column;
    const int i = (window * w.packs.value() + element % w.packs) * kSize;
    return Terms{Words<T, kSize>::Load(dy + i),
                 kAverage ? Pack<uint8_t, kSize>{} : Pack<uint8_t, kSize>::Load(argmax + i)};
  };
  const auto add = [&](int row, int column, const Terms& terms) {
    const Wide<T> share = kAverage ? Wide<T>{1} / w.Counted(row, column) : 1;
    const int tap = (in_row - w.y.Pixel(row, 0)) * w.x.kernel + in_column - w.x.Pixel(column, 0);
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      if (kAverage || terms.taps.at[e] == tap) sums[e] += share * terms.gradients[e];
    }
  };
  if (w.tiled) {
    const int row = w.y.kernel == w.y.in.value() ? 0 : static_cast<unsigned>(in_row) / w.y.stride;
    const int column =
        w.x.kernel == w.x.in.value() ? 0 : static_cast<unsigned>(in_column) / w.x.stride;
    if (row < w.y.out.value() && column < w.x.out.value()) add(row, column, load(row, column));
    return;
  }
  const Span rows = Span::Over(w.y, in_row), columns = Span::Over(w.x, in_column);
  for (int row = rows.begin; row < rows.end; ++row) {
    ForLoaded<2>(
        columns.begin, columns.end, 1, [&](int column) { return load(row, column); },
        [&](int column, const Terms& terms) { add(row, column, terms); });
  }
}

}  // namespace lamina::cuda
