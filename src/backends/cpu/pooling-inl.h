// Pooling in fp32, in vectors of channels. Included once for each Highway target.
#if defined(LAMINA_CPU_POOLING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_POOLING_INL_H_
#undef LAMINA_CPU_POOLING_INL_H_
#else
#define LAMINA_CPU_POOLING_INL_H_
#endif

#include <algorithm>

#include "backends/cpu/vector-inl.h"
#include "ops/pooling.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

using Floats = Vector<float>;
using Indices = hn::RebindToSigned<Tag<float>>;

// The pixels of a window that lie in the image.
class Pixels {
 public:
  HWY_INLINE Pixels(const Window& w, const Place& at)
      : first_(w.y.Begin(at.row) * w.x.in + w.x.Begin(at.column)),
        rows_(w.y.End(at.row) - w.y.Begin(at.row)),
        columns_(w.x.End(at.column) - w.x.Begin(at.column)),
        width_(w.x.in),
        channels_(w.channels),
        image_(w.In(at.image, 0, 0)) {}

  int32_t first() const { return static_cast<int32_t>(first_); }

  // Calls `work(offset in the input, number in the image)` for each.
  template <class Work>
  HWY_INLINE void ForEach(const Work& work) const {
    for (int64_t row = 0, start = first_; row < rows_; ++row, start += width_) {
      for (int64_t pixel = start; pixel < start + columns_; ++pixel)
        work(image_ + pixel * channels_, static_cast<int32_t>(pixel));
    }
  }

 private:
  int64_t first_, rows_, columns_, width_, channels_, image_;
};

HWY_INLINE void PoolWindow(const PoolingTask& task, const Place& at, const float* x, float* y,
                           int32_t* argmax) {
  const Window& w = task.window;
  const Pixels pixels(w, at);
  const int64_t out = w.Out(at.image, at.row, at.column);
  ForVectors<float>(0, w.channels, [&](int64_t c, int64_t n) {
    auto result = Splat<Floats>(task.average ? 0 : -HUGE_VAL);
    if (task.average) {
      pixels.ForEach([&](int64_t in, int32_t) { result += Load(x + in + c, n); });
      return Store(result / Splat<Floats>(task.Counted(at.row, at.column)), y + out + c, n);
    }
    auto argmax_index = hn::Set(Indices(), pixels.first());
    pixels.ForEach([&](int64_t in, int32_t pixel) {
      const Floats value = Load(x + in + c, n);
      const auto wins = hn::Or(value > result, hn::IsNaN(value));
      result = hn::IfThenElse(wins, value, result);
      argmax_index =
          hn::IfThenElse(hn::RebindMask(Indices(), wins), hn::Set(Indices(), pixel), argmax_index);
    });
    Store(result, y + out + c, n);
    if (argmax != nullptr) StoreRaw(argmax_index, Indices(), argmax + out + c, n);
  });
}

HWY_INLINE void SpreadWindow(const PoolingTask& task, const Place& at, const float* dy,
                             const int32_t* argmax, float* dx) {
  const Window& w = task.window;
  const int64_t out = w.Out(at.image, at.row, at.column);
  if (!task.average) {
    float* image = dx + w.In(at.image, 0, 0);
    for (int64_t c = 0; c < w.channels; ++c) image[argmax[out + c] * w.channels + c] += dy[out + c];
    return;
  }
  ForVectors<float>(0, w.channels, [&](int64_t c, int64_t n) {
    const Floats pixel_grad =
        Load(dy + out + c, n) / Splat<Floats>(task.Counted(at.row, at.column));
    Pixels(w, at).ForEach(
        [&](int64_t in, int32_t) { Store(Load(dx + in + c, n) + pixel_grad, dx + in + c, n); });
  });
}

// Lines are rows of output pixels, counted through the batch.
HWY_FLATTEN inline void PoolLines(const PoolingTask task, int64_t begin, int64_t end,
                                  const float* x, float* y, int32_t* argmax) {
  const Window& w = task.window;
  for (int64_t line = begin; line < end; ++line) {
    for (Place at(line * w.x.out, w.y.out, w.x.out); at.column < w.x.out; ++at.column)
      PoolWindow(task, at, x, y, argmax);
  }
}

inline void SpreadImage(const PoolingTask task, int64_t image, const float* dy,
                        const int32_t* argmax, float* dx) {
  const Window& w = task.window;
  std::fill(dx + w.In(image, 0, 0), dx + w.In(image + 1, 0, 0), 0.0F);
  for (Place at(image * w.out_pixels(), w.y.out, w.x.out); at.row < w.y.out; ++at.row) {
    for (at.column = 0; at.column < w.x.out; ++at.column) SpreadWindow(task, at, dy, argmax, dx);
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
