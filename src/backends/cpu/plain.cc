// The CPU has every op's plain kernel; see ops/plain/loop.h.
#include "base/parallel.h"
#include "ops/plain/add_kernels.h"
#include "ops/plain/formula.h"

namespace lamina::cpu {
namespace {

struct Loop {
  static constexpr DeviceKind kDevice = DeviceKind::kCpu;

  template <class Work>
  static void Dispatch(DType dtype, const Work& work) {
    DispatchFullPrecision(dtype, work);
  }
  template <class T>
  static T Load(const T* from) {
    return *from;
  }
  template <class T>
  static void Store(T* to, plain::Accumulator<T> value) {
    *to = value;
  }

  template <class Work>
  static void Run(Device&, int64_t rows, int64_t width, const Work& work) {
    ParallelFor(rows, width, [&](int64_t begin, int64_t end) {
      const Work own = work;  // A local copy, so that no store can alias its captures.
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t column = 0; column < width; ++column) own(row, column);
      }
    });
  }

  template <class Term>
  static void Sum(Device&, int64_t count, Metric* metric, const Term& term) {
    ParallelFor(kMetricSlots, count / kMetricSlots, [&](int64_t begin, int64_t end) {
      for (int64_t slot = begin; slot < end; ++slot) {
        for (int64_t i = count * slot / kMetricSlots; i < count * (slot + 1) / kMetricSlots; ++i) {
          const Metric part = term(i);
          metric[slot].Add(part.sum, part.count);
        }
      }
    });
  }
};

}  // namespace

LAMINA_REGISTER_KERNELS() {
  plain::AddKernelsOfEveryDevice<Loop>();
  plain::AddKernels<Loop, ActivationGradientOp, ActivationOp, AddOp, BatchNormGradientOp,
                    BatchNormOp, BiasActivationOp, BiasGradientOp, ConvolutionGradientOp,
                    ConvolutionOp, CrossEntropyOp, DropoutOp, GatherRowsOp, GeluTanhOp,
                    LayerNormGradientOp, LayerNormOp, LayerNormParamGradientOp, SampleTokenOp,
                    SoftmaxGradientOp, SoftmaxOp, SquaredErrorGradientOp, SquaredErrorOp, SumByIdOp,
                    SumRowsOp, TraceGradientOp, TraceOp, TransposeOp, UpdateOp>();
  plain::AddFormulaKernels<Loop>();
  AddKernel<ConvertOp>({"plain", DeviceKind::kCpu, 0},
                       [](const ConvertOp& op) { op.to.CopyFrom(op.from.As(op.to.dtype())); });
}

}  // namespace lamina::cpu
