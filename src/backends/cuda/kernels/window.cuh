// ops/window.h in 32 bits, in which a GPU's index arithmetic is several times as fast.
#pragma once

#include "backends/cuda/kernels/common.cuh"
#include "ops/window.h"

namespace lamina::cuda {

struct Slide32 {
  explicit Slide32(const Slide& slide)
      : in(slide.in),
        out(slide.out),
        stride(slide.stride),
        kernel(static_cast<int>(slide.kernel)),
        pad(static_cast<int>(slide.pad)),
        dilation(static_cast<int>(slide.dilation)) {}

  __device__ int Pixel(int window, int tap) const {
    return window * stride.value() - pad + tap * dilation;
  }
  __device__ bool Inside(int pixel) const { return pixel >= 0 && pixel < in.value(); }
  // The pixel under that tap, or -1 for the padding.
  __device__ int PixelUnder(int window, int tap) const {
    return Inside(Pixel(window, tap)) ? Pixel(window, tap) : -1;
  }
  // The window that has the pixel under that tap, or -1.
  __device__ int WindowOver(int pixel, int tap) const {
    const int start = pixel + pad - tap * dilation;
    const auto window = static_cast<int>(static_cast<unsigned>(max(start, 0)) / stride);
    return window * stride.value() == start && window < out.value() ? window : -1;
  }

  Divisor in, out, stride;
  int kernel, pad, dilation;
};

}  // namespace lamina::cuda
