#pragma once

#include <compare>
#include <cstdint>

#include "lamina/step.h"

namespace lamina {

// How a convolution's or a pooling's window slides along one axis of an image.
struct Slide {
  int64_t in = 0;
  int64_t out = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t pad = 0;
  int64_t dilation = 1;

  LAMINA_HOST_DEVICE int64_t span() const { return (kernel - 1) * dilation + 1; }
  bool whole() const { return kernel == in && pad == 0; }
  // The pixel under one tap of one window. It may lie in the padding.
  LAMINA_HOST_DEVICE int64_t Pixel(int64_t window, int64_t tap) const {
    return window * stride - pad + tap * dilation;
  }
  LAMINA_HOST_DEVICE bool Inside(int64_t pixel) const { return pixel >= 0 && pixel < in; }

  // Without dilation: a window's pixels, and the windows that hold a pixel, as [begin, end).
  LAMINA_HOST_DEVICE int64_t Begin(int64_t window) const { return Max(Pixel(window, 0), 0); }
  LAMINA_HOST_DEVICE int64_t End(int64_t window) const { return Min(Pixel(window, kernel), in); }
  LAMINA_HOST_DEVICE int64_t FirstWindow(int64_t pixel) const {
    return Max(pixel + pad - kernel + stride, 0) / stride;
  }
  LAMINA_HOST_DEVICE int64_t EndWindow(int64_t pixel) const {
    return Min((pixel + pad) / stride + 1, out);
  }
  // The number of pixels by which a window's average divides. The part of a window that reaches
  // past the padding never counts.
  LAMINA_HOST_DEVICE int64_t Counted(int64_t window, bool padding) const {
    return padding ? Min(Pixel(window, kernel), in + pad) - Pixel(window, 0)
                   : End(window) - Begin(window);
  }

  auto operator<=>(const Slide&) const = default;

 private:
  LAMINA_HOST_DEVICE static int64_t Max(int64_t a, int64_t b) { return a > b ? a : b; }
  LAMINA_HOST_DEVICE static int64_t Min(int64_t a, int64_t b) { return a < b ? a : b; }
};

// The same over a batch of images, whose channels are stored last.
struct Window {
  int64_t images = 0;
  int64_t channels = 0;
  Slide y, x;

  LAMINA_HOST_DEVICE int64_t taps() const { return y.kernel * x.kernel; }
  LAMINA_HOST_DEVICE int64_t in_pixels() const { return y.in * x.in; }
  LAMINA_HOST_DEVICE int64_t out_pixels() const { return y.out * x.out; }
  // The offset of a pixel's first channel, in the input and in the output.
  LAMINA_HOST_DEVICE int64_t In(int64_t image, int64_t row, int64_t column) const {
    return ((image * y.in + row) * x.in + column) * channels;
  }
  LAMINA_HOST_DEVICE int64_t Out(int64_t image, int64_t row, int64_t column) const {
    return ((image * y.out + row) * x.out + column) * channels;
  }

  // Whether 31 bits can count the elements on either side, padding included, with that many
  // channels.
  bool FitsIn32Bits(int64_t most_channels) const {
    const auto padded = [](const Slide& s) {
      return static_cast<double>(s.in + 2 * s.pad + s.stride);
    };
    return static_cast<double>(images * most_channels) * padded(y) * padded(x) < INT32_MAX;
  }

  auto operator<=>(const Window&) const = default;
};

// A pixel of a batch, from its number.
struct Place {
  LAMINA_HOST_DEVICE Place(int64_t pixel, int64_t height, int64_t width)
      : image(pixel / width / height), row(pixel / width % height), column(pixel % width) {}

  int64_t image, row, column;
};

}  // namespace lamina
