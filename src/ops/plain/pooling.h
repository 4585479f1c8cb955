#pragma once

#include "ops/plain/loop.h"
#include "ops/pooling.h"

namespace lamina::plain {

// Reads and writes either kind of argmax as pixels of the image.
class Argmax {
 public:
  Argmax(const Window& window, const Blob& blob)
      : y_(window.y),
        x_(window.x),
        pixels_(HoldsPixels(blob) ? blob.data<int32_t>() : nullptr),
        taps_(HoldsPixels(blob) ? nullptr : DataOrNull<uint8_t>(blob)) {}

  // Element i belongs to the window at (row, column).
  LAMINA_HOST_DEVICE void Set(int64_t i, int64_t row, int64_t column, int64_t pixel) const {
    if (pixels_ != nullptr) pixels_[i] = static_cast<int32_t>(pixel);
    if (taps_ != nullptr) {
      taps_[i] = static_cast<uint8_t>((pixel / x_.in - y_.Pixel(row, 0)) * x_.kernel +
                                      pixel % x_.in - x_.Pixel(column, 0));
    }
  }
  LAMINA_HOST_DEVICE int64_t Get(int64_t i, int64_t row, int64_t column) const {
    if (pixels_ != nullptr) return pixels_[i];
    return y_.Pixel(row, taps_[i] / x_.kernel) * x_.in + x_.Pixel(column, taps_[i] % x_.kernel);
  }

 private:
  Slide y_, x_;
  int32_t* pixels_;
  uint8_t* taps_;
};

// The first maximum is taken, and a NaN beats any number.
template <class Loop, class T>
void Plain(const PoolingOp& op) {
  using R = Accumulator<T>;
  const PoolingTask task = op.task;
  const T* x = op.x.data<T>();
  T* y = op.y.data<T>();
  const Argmax argmax(task.window, op.argmax);
  const Window w = task.window;
  Loop::Run(op.y.device(), w.images * w.out_pixels(), w.channels,
            [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
              const Place at(pixel, w.y.out, w.x.out);
              R result = task.average ? 0 : -INFINITY;
              int64_t argmax_index = w.y.Begin(at.row) * w.x.in + w.x.Begin(at.column);
              for (int64_t row = w.y.Begin(at.row); row < w.y.End(at.row); ++row) {
                for (int64_t column = w.x.Begin(at.column); column < w.x.End(at.column); ++column) {
                  const R value = Loop::Load(x + w.In(at.image, row, column) + c);
                  if (task.average) {
                    result += value;
                  } else if (value > result || std::isnan(value)) {
                    result = value;
                    argmax_index = row * w.x.in + column;
                  }
                }
              }
              if (task.average) result /= static_cast<R>(task.Counted(at.row, at.column));
              Loop::Store(y + pixel * w.channels + c, result);
              argmax.Set(pixel * w.channels + c, at.row, at.column, argmax_index);
            });
}

template <class Loop, class T>
void Plain(const PoolingGradientOp& op) {
  using R = Accumulator<T>;
  Device& device = op.dx.device();
  const PoolingTask task = op.task;
  const T* dy = op.dy.data<T>();
  const Argmax argmax(task.window, op.argmax);
  const T* earlier = DataOrNull<T>(op.earlier);
  T* dx = op.dx.data<T>();
  const Window w = task.window;
  Loop::Run(device, w.images * w.in_pixels(), w.channels,
            [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
              const Place at(pixel, w.y.in, w.x.in);
              const int64_t top = w.y.FirstWindow(at.row);
              const int64_t bottom = w.y.EndWindow(at.row);
              const int64_t left = w.x.FirstWindow(at.column);
              const int64_t right = w.x.EndWindow(at.column);
              R sum = earlier != nullptr ? Loop::Load(earlier + pixel * w.channels + c) : 0;
              for (int64_t row = top; row < bottom; ++row) {
                for (int64_t column = left; column < right; ++column) {
                  const int64_t i = w.Out(at.image, row, column) + c;
                  if (task.average) {
                    sum += Loop::Load(dy + i) / static_cast<R>(task.Counted(row, column));
                  } else if (argmax.Get(i, row, column) == at.row * w.x.in + at.column) {
                    sum += Loop::Load(dy + i);
                  }
                }
              }
              Loop::Store(dx + pixel * w.channels + c, sum);
            });
}

}  // namespace lamina::plain
