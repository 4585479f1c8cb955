// Pooling in fp32, in vectors of channels. The rest is portable.
#include "portable/images.h"

#include <algorithm>

#include "cpu/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/images.cc"
#include <hwy/foreach_target.h>

#include "cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

using Floats = Vector<float>;
using Indices = hn::RebindToSigned<Tag<float>>;

// Calls `work(offset in the input, number in the image)` for each pixel of a window.
template <class Work>
HWY_INLINE void ForPixels(const Window& w, const Place& at, const Work& work) {
  for (int64_t row = w.y.Begin(at.row); row < w.y.End(at.row); ++row) {
    for (int64_t column = w.x.Begin(at.column); column < w.x.End(at.column); ++column) {
      work(w.In(at.image, row, column), static_cast<int32_t>(row * w.x.in + column));
    }
  }
}

void PoolWindow(const PoolingTask& task, const Place& at, const float* x, float* y,
                int32_t* winners) {
  const Window w = task.window;
  const int64_t out = w.Out(at.image, at.row, at.column);
  ForVectors<float>(0, w.channels, [&](int64_t c, int64_t n) {
    auto result = Splat<Floats>(task.average ? 0 : -HUGE_VAL);
    if (task.average) {
      ForPixels(w, at, [&](int64_t in, int32_t) { result += Load(x + in + c, n); });
      return Store(result / Splat<Floats>(task.Counted(at.row, at.column)), y + out + c, n);
    }
    auto winner = hn::Set(Indices(), w.y.Begin(at.row) * w.x.in + w.x.Begin(at.column));
    ForPixels(w, at, [&](int64_t in, int32_t pixel) {
      const Floats value = Load(x + in + c, n);
      const auto wins = hn::Or(value > result, hn::IsNaN(value));
      result = hn::IfThenElse(wins, value, result);
      winner = hn::IfThenElse(hn::RebindMask(Indices(), wins), hn::Set(Indices(), pixel), winner);
    });
    Store(result, y + out + c, n);
    if (winners != nullptr) StoreRaw(winner, Indices(), winners + out + c, n);
  });
}

void Pool(const PoolingTask& task, const float* x, float* y, int32_t* winners) {
  const Window& w = task.window;
  ParallelFor(w.images * w.y.out, w.x.out * w.taps() * w.channels, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      for (Place at(line * w.x.out, w.y.out, w.x.out); at.column < w.x.out; ++at.column) {
        PoolWindow(task, at, x, y, winners);
      }
    }
  });
}

void SpreadWindow(const PoolingTask& task, const Place& at, const float* dy, const int32_t* winners,
                  float* dx) {
  const Window& w = task.window;
  const int64_t out = w.Out(at.image, at.row, at.column);
  if (!task.average) {
    float* image = dx + w.In(at.image, 0, 0);
    for (int64_t c = 0; c < w.channels; ++c)
      image[winners[out + c] * w.channels + c] += dy[out + c];
    return;
  }
  ForVectors<float>(0, w.channels, [&](int64_t c, int64_t n) {
    const Floats share = Load(dy + out + c, n) / Splat<Floats>(task.Counted(at.row, at.column));
    ForPixels(w, at,
              [&](int64_t in, int32_t) { Store(Load(dx + in + c, n) + share, dx + in + c, n); });
  });
}

// Windows may overlap, so a thread takes whole images.
void PoolGradient(const PoolingTask& task, const float* dy, const int32_t* winners, float* dx) {
  const Window& w = task.window;
  ParallelFor(w.images, w.in_pixels() * w.channels, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      std::fill(dx + w.In(image, 0, 0), dx + w.In(image + 1, 0, 0), 0.0F);
      for (Place at(image * w.out_pixels(), w.y.out, w.x.out); at.row < w.y.out; ++at.row) {
        for (at.column = 0; at.column < w.x.out; ++at.column)
          SpreadWindow(task, at, dy, winners, dx);
      }
    }
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(Pool);
HWY_EXPORT(PoolGradient);

class CpuImages : public portable::Images<Loop> {
 public:
  void Pool(const PoolingTask& task, const Blob& x, const Blob& y,
            const Blob& winners) const override {
    if (x.dtype() != DType::kFloat32) return Images::Pool(task, x, y, winners);
    HWY_DYNAMIC_DISPATCH(Pool)
    (task, x.data<float>(), y.data<float>(), portable::DataOrNull<int32_t>(winners));
  }
  void PoolGradient(const PoolingTask& task, const Blob& dy, const Blob& winners,
                    const Blob& dx) const override {
    if (dx.dtype() != DType::kFloat32) return Images::PoolGradient(task, dy, winners, dx);
    HWY_DYNAMIC_DISPATCH(PoolGradient)
    (task, dy.data<float>(), portable::DataOrNull<int32_t>(winners), dx.data<float>());
  }
};

LAMINA_REGISTER(registry) { registry.Add<CpuImages>(kBuiltIn); }

}  // namespace lamina::cpu
#endif
