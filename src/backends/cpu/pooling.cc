// Pooling in fp32.
#include "ops/pooling.h"
#include "backends/cpu/kernels.h"
#include "base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/pooling.cc"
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

LAMINA_REGISTER_KERNELS() {
  static constexpr auto kSupports = [](const auto& op) {
    return op.key().dtype() == DType::kFloat32 && (op.argmax.empty() || HoldsPixels(op.argmax));
  };
  AddKernel<PoolingOp>(
      kVectorKernel,
      [](const PoolingOp& op) {
        HWY_DYNAMIC_DISPATCH(Pool)
        (op.task, op.x.data<float>(), op.y.data<float>(), DataOrNull<int32_t>(op.argmax));
      },
      kSupports);
  AddKernel<PoolingGradientOp>(
      kVectorKernel,
      [](const PoolingGradientOp& op) {
        HWY_DYNAMIC_DISPATCH(PoolGradient)
        (op.task, op.dy.data<float>(), DataOrNull<int32_t>(op.argmax), op.dx.data<float>());
      },
      [](const PoolingGradientOp& op) { return kSupports(op) && op.earlier.empty(); });
}

}  // namespace lamina::cpu
#endif
