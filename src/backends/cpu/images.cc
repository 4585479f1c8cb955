// Pooling in fp32 has kernels of its own. The rest is portable.
#include "ops/portable/images.h"

#include "backends/cpu/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/images.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/pooling-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

void Pool(const PoolingTask& task, const float* x, float* y, int32_t* argmax) {
  const Window& w = task.window;
  ParallelFor(w.images * w.y.out, w.x.out * w.taps() * w.channels,
              [&](int64_t begin, int64_t end) { PoolLines(task, begin, end, x, y, argmax); });
}

// Windows may overlap, so a thread takes whole images.
void PoolGradient(const PoolingTask& task, const float* dy, const int32_t* argmax, float* dx) {
  const Window& w = task.window;
  ParallelFor(w.images, w.in_pixels() * w.channels, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) SpreadImage(task, image, dy, argmax, dx);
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
            const Blob& argmax) const override {
    if (x.dtype() != DType::kFloat32) return Images::Pool(task, x, y, argmax);
    HWY_DYNAMIC_DISPATCH(Pool)
    (task, x.data<float>(), y.data<float>(), portable::DataOrNull<int32_t>(argmax));
  }
  void PoolGradient(const PoolingTask& task, const Blob& dy, const Blob& argmax,
                    const Blob& dx) const override {
    if (dx.dtype() != DType::kFloat32) return Images::PoolGradient(task, dy, argmax, dx);
    HWY_DYNAMIC_DISPATCH(PoolGradient)
    (task, dy.data<float>(), portable::DataOrNull<int32_t>(argmax), dx.data<float>());
  }
};

LAMINA_REGISTER(registry) { registry.Add<CpuImages>(kBuiltIn); }

}  // namespace lamina::cpu
#endif
