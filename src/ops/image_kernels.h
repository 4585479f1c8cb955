#pragma once

#include "ops/window.h"
#include "runtime/kernels.h"

namespace lamina {

struct PoolingTask {
  Window window;
  bool average = false;
  bool count_padding = false;

  LAMINA_HOST_DEVICE int64_t Counted(int64_t row, int64_t column) const {
    return window.y.Counted(row, count_padding) * window.x.Counted(column, count_padding);
  }
};

struct LrnTask {
  int64_t channels = 0;
  int64_t size = 1;
  double alpha = 1;
  double beta = 1;
  double k = 1;
};

// The channels [first, first + count).
struct ChannelRange {
  int64_t first = 0;
  int64_t count = 0;
};

// Kernels on images whose channels are stored last. Each blob starts with the window's first image.
class ImageKernels : public Component {
 public:
  static constexpr std::string_view kFamily = "image kernels";

  // `patches` is [images * output pixels, taps, range.count]. Fold is the transpose of Im2col, and
  // writes only that range of dx.
  virtual void Im2col(const Window& window, ChannelRange range, const Blob& x,
                      const Blob& patches) const = 0;
  virtual void Col2im(const Window& window, ChannelRange range, const Blob& patches,
                      const Blob& dx) const = 0;

  // For a maximum, `winners` is like y, in int32: which pixel of the image each came from.
  virtual void Pool(const PoolingTask& task, const Blob& x, const Blob& y,
                    const Blob& argmax) const = 0;
  virtual void PoolGradient(const PoolingTask& task, const Blob& dy, const Blob& argmax,
                            const Blob& dx) const = 0;

  // `scratch` has two numbers of the real type for each of x.
  virtual void Lrn(const LrnTask& task, const Blob& x, const Blob& y) const = 0;
  virtual void LrnGradient(const LrnTask& task, const Blob& x, const Blob& dy, const Blob& scratch,
                           const Blob& dx) const = 0;
};

}  // namespace lamina
