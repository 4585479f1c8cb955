#pragma once

#include "ops/image_kernels.h"
#include "ops/portable/portable.h"

namespace lamina::portable {

template <class Loop, class T>
struct ImagesIn {
  using R = Accumulator<T>;

  static void Im2col(Device& device, Window w, ChannelRange range, const T* x, T* patches) {
    const int64_t depth = w.taps() * range.count;
    const auto channels = static_cast<uint32_t>(range.count);  // Narrow numbers divide much sooner.
    const auto across = static_cast<uint32_t>(w.x.kernel);
    Loop::Run(device, w.images * w.out_pixels(), depth,
              [=] LAMINA_HOST_DEVICE(int64_t patch, uint32_t i) {
                const Place at(patch, w.y.out, w.x.out);
                const int64_t row = w.y.Pixel(at.row, i / channels / across);
                const int64_t column = w.x.Pixel(at.column, i / channels % across);
                const bool inside = w.y.Inside(row) && w.x.Inside(column);
                patches[patch * depth + i] =
                    inside ? x[w.In(at.image, row, column) + range.first + i % channels] : T{};
              });
  }

  // The window that has `pixel` under `tap`, or -1.
  LAMINA_HOST_DEVICE static int64_t WindowOver(const Slide& slide, int64_t pixel, int64_t tap) {
    const int64_t start = pixel - slide.Pixel(0, tap);
    if (slide.stride == 1) return start < slide.out ? start : -1;
    return start >= 0 && start % slide.stride == 0 && start / slide.stride < slide.out
               ? start / slide.stride
               : -1;
  }

  static void Col2im(Device& device, Window w, ChannelRange range, const T* patches, T* dx) {
    Loop::Run(device, w.images * w.in_pixels(), range.count,
              [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
                const Place at(pixel, w.y.in, w.x.in);
                R sum = 0;
                for (int64_t i = 0; i < w.y.kernel; ++i) {
                  const int64_t row = WindowOver(w.y, at.row, i);
                  for (int64_t j = 0; row >= 0 && j < w.x.kernel; ++j) {
                    const int64_t column = WindowOver(w.x, at.column, j);
                    if (column < 0) continue;
                    const int64_t patch = (at.image * w.y.out + row) * w.x.out + column;
                    sum += Loop::Load(patches +
                                      (patch * w.taps() + i * w.x.kernel + j) * range.count + c);
                  }
                }
                Loop::Store(dx + pixel * w.channels + range.first + c, sum);
              });
  }

  // The first maximum wins, and a NaN beats any number.
  static void Pool(Device& device, PoolingTask task, const T* x, T* y, int32_t* argmax) {
    const Window w = task.window;
    Loop::Run(device, w.images * w.out_pixels(), w.channels,
              [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
                const Place at(pixel, w.y.out, w.x.out);
                R result = task.average ? 0 : -INFINITY;
                int64_t argmax_index = w.y.Begin(at.row) * w.x.in + w.x.Begin(at.column);
                for (int64_t row = w.y.Begin(at.row); row < w.y.End(at.row); ++row) {
                  for (int64_t column = w.x.Begin(at.column); column < w.x.End(at.column);
                       ++column) {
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
                if (argmax != nullptr)
                  argmax[pixel * w.channels + c] = static_cast<int32_t>(argmax_index);
              });
  }

  // The gradient of a global average.
  static void SpreadEvenly(Device& device, Window w, const T* dy, T* dx) {
    Loop::Run(device, w.images * w.in_pixels(), w.channels,
              [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
                const R all = Loop::Load(dy + pixel / w.in_pixels() * w.channels + c);
                Loop::Store(dx + pixel * w.channels + c, all / static_cast<R>(w.in_pixels()));
              });
  }

  static void PoolGradient(Device& device, PoolingTask task, const T* dy, const int32_t* argmax,
                           T* dx) {
    const Window w = task.window;
    if (task.average && w.y.whole() && w.x.whole()) return SpreadEvenly(device, w, dy, dx);
    Loop::Run(device, w.images * w.in_pixels(), w.channels,
              [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
                const Place at(pixel, w.y.in, w.x.in);
                const int64_t top = w.y.FirstWindow(at.row);
                const int64_t bottom = w.y.EndWindow(at.row);
                const int64_t left = w.x.FirstWindow(at.column);
                const int64_t right = w.x.EndWindow(at.column);
                R sum = 0;
                for (int64_t row = top; row < bottom; ++row) {
                  for (int64_t column = left; column < right; ++column) {
                    const int64_t i = w.Out(at.image, row, column) + c;
                    if (task.average) {
                      sum += Loop::Load(dy + i) / static_cast<R>(task.Counted(row, column));
                    } else if (argmax[i] == at.row * w.x.in + at.column) {
                      sum += Loop::Load(dy + i);
                    }
                  }
                }
                Loop::Store(dx + pixel * w.channels + c, sum);
              });
  }

  // Channel c's sum takes size / 2 channels before it, and (size - 1) / 2 after it.
  LAMINA_HOST_DEVICE static R LrnBase(const LrnTask& task, const T* pixel, int64_t c) {
    R squares = 0;
    for (int64_t j = c > task.size / 2 ? c - task.size / 2 : 0;
         j <= c + (task.size - 1) / 2 && j < task.channels; ++j) {
      squares += Loop::Load(pixel + j) * Loop::Load(pixel + j);
    }
    return static_cast<R>(task.k) +
           static_cast<R>(task.alpha / static_cast<double>(task.size)) * squares;
  }
  LAMINA_HOST_DEVICE static R LrnFactor(const LrnTask& task, R base) {
    return task.beta == 0.75 ? 1 / std::sqrt(base * std::sqrt(base))
                             : std::pow(base, static_cast<R>(-task.beta));
  }

  static void Lrn(Device& device, LrnTask task, int64_t pixels, const T* x, T* y) {
    Loop::Run(device, pixels, task.channels, [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
      const int64_t i = pixel * task.channels + c;
      Loop::Store(y + i, Loop::Load(x + i) * LrnFactor(task, LrnBase(task, x + i - c, c)));
    });
  }

  static void LrnGradient(Device& device, LrnTask task, int64_t pixels, const T* x, const T* dy,
                          R* scratch, T* dx) {
    R* direct = scratch;
    R* through_sum = scratch + pixels * task.channels;
    Loop::Run(device, pixels, task.channels, [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
      const int64_t i = pixel * task.channels + c;
      const R base = LrnBase(task, x + i - c, c);
      direct[i] = Loop::Load(dy + i) * LrnFactor(task, base);
      through_sum[i] = direct[i] * Loop::Load(x + i) / base;
    });
    const auto slope = static_cast<R>(2 * task.alpha * task.beta / static_cast<double>(task.size));
    const int64_t before = (task.size - 1) / 2;
    Loop::Run(device, pixels, task.channels, [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
      const int64_t i = pixel * task.channels + c;
      R sum = 0;
      for (int64_t j = c > before ? c - before : 0; j <= c + task.size / 2 && j < task.channels;
           ++j) {
        sum += through_sum[i - c + j];
      }
      Loop::Store(dx + i, direct[i] - slope * Loop::Load(x + i) * sum);
    });
  }
};

template <class Loop>
class Images : public ImageKernels {
 public:
  void Im2col(const Window& window, ChannelRange range, const Blob& x,
              const Blob& patches) const override {
    Loop::Dispatch(x.dtype(), [&]<class T>() {
      ImagesIn<Loop, T>::Im2col(x.device(), window, range, x.data<T>(), patches.data<T>());
    });
  }
  void Col2im(const Window& window, ChannelRange range, const Blob& patches,
              const Blob& dx) const override {
    Loop::Dispatch(dx.dtype(), [&]<class T>() {
      ImagesIn<Loop, T>::Col2im(dx.device(), window, range, patches.data<T>(), dx.data<T>());
    });
  }
  void Pool(const PoolingTask& task, const Blob& x, const Blob& y,
            const Blob& argmax) const override {
    Loop::Dispatch(x.dtype(), [&]<class T>() {
      ImagesIn<Loop, T>::Pool(x.device(), task, x.data<T>(), y.data<T>(),
                              DataOrNull<int32_t>(argmax));
    });
  }
  void PoolGradient(const PoolingTask& task, const Blob& dy, const Blob& argmax,
                    const Blob& dx) const override {
    Loop::Dispatch(dx.dtype(), [&]<class T>() {
      ImagesIn<Loop, T>::PoolGradient(dx.device(), task, dy.data<T>(), DataOrNull<int32_t>(argmax),
                                      dx.data<T>());
    });
  }
  void Lrn(const LrnTask& task, const Blob& x, const Blob& y) const override {
    Loop::Dispatch(x.dtype(), [&]<class T>() {
      ImagesIn<Loop, T>::Lrn(x.device(), task, x.size() / task.channels, x.data<T>(), y.data<T>());
    });
  }
  void LrnGradient(const LrnTask& task, const Blob& x, const Blob& dy, const Blob& scratch,
                   const Blob& dx) const override {
    Loop::Dispatch(x.dtype(), [&]<class T>() {
      ImagesIn<Loop, T>::LrnGradient(x.device(), task, x.size() / task.channels, x.data<T>(),
                                     dy.data<T>(), scratch.data<Accumulator<T>>(), dx.data<T>());
    });
  }
};

}  // namespace lamina::portable
