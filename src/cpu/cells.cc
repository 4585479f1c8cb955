// The forward step in fp32, in vectors, since its time goes into sigmoids. The rest is portable.
#include "portable/cells.h"

#include "cpu/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/cells.cc"
#include <hwy/foreach_target.h>

#include "cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// One row of one step.
class CellRow {
 public:
  using V = Vector<float>;

  CellRow(int64_t gates, const CellBlobs& blobs, int64_t row, int64_t t)
      : width_(blobs.y.shape()[2]),
        first_(t == 0),
        at_((row * blobs.y.shape()[1] + t) * width_),
        gates_(blobs.gates.data<float>() + at_ * gates),
        memory_(blobs.memory.data<float>() + at_),
        y_(blobs.y.data<float>() + at_),
        recurrent_(first_ ? nullptr : blobs.recurrent.data<float>() + row * gates * width_),
        input_bias_(portable::DataOrNull<float>(blobs.input_bias)),
        hidden_bias_(portable::DataOrNull<float>(blobs.hidden_bias)) {}

  void Gru() const {
    ForVectors<float>(0, width_, [&](int64_t j, int64_t n) {
      const V reset = Keep(0, j, n, Sigmoid(Both(0, j, n)));
      const V update = Keep(1, j, n, Sigmoid(Both(1, j, n)));
      const V hidden = FromHidden(2, j, n);
      const V fresh = Keep(2, j, n, Tanh(FromInput(2, j, n) + reset * hidden));
      Store(hidden, memory_ + j, n);
      Store(fresh + update * (Before(y_, j, n) - fresh), y_ + j, n);
    });
  }

  void Lstm() const {
    ForVectors<float>(0, width_, [&](int64_t j, int64_t n) {
      const V in = Keep(0, j, n, Sigmoid(Both(0, j, n)));
      const V forget = Keep(1, j, n, Sigmoid(Both(1, j, n)));
      const V fresh = Keep(2, j, n, Tanh(Both(2, j, n)));
      const V out = Keep(3, j, n, Sigmoid(Both(3, j, n)));
      const V memory = forget * Before(memory_, j, n) + in * fresh;
      Store(memory, memory_ + j, n);
      Store(out * Tanh(memory), y_ + j, n);
    });
  }

 private:
  HWY_INLINE V Part(const float* all, int gate, int64_t j, int64_t n) const {
    return all != nullptr ? Load(all + gate * width_ + j, n) : Splat<V>(0);
  }
  HWY_INLINE V FromInput(int gate, int64_t j, int64_t n) const {
    return Part(gates_, gate, j, n) + Part(input_bias_, gate, j, n);
  }
  HWY_INLINE V FromHidden(int gate, int64_t j, int64_t n) const {
    return Part(recurrent_, gate, j, n) + Part(hidden_bias_, gate, j, n);
  }
  HWY_INLINE V Both(int gate, int64_t j, int64_t n) const {
    return FromInput(gate, j, n) + FromHidden(gate, j, n);
  }
  HWY_INLINE V Before(const float* states, int64_t j, int64_t n) const {
    return first_ ? Splat<V>(0) : Load(states - width_ + j, n);
  }
  HWY_INLINE V Keep(int gate, int64_t j, int64_t n, V value) const {
    Store(value, gates_ + gate * width_ + j, n);
    return value;
  }

  int64_t width_;
  bool first_;
  int64_t at_;
  float *gates_, *memory_, *y_;
  const float *recurrent_, *input_bias_, *hidden_bias_;
};

void StepCells(Cell cell, const CellBlobs& blobs, int64_t t) {
  ParallelFor(blobs.y.shape()[0], blobs.gates.shape()[2], [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const CellRow cells(GatesOf(cell), blobs, row, t);
      cell == Cell::kGru ? cells.Gru() : cells.Lstm();
    }
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(StepCells);

class CpuCells : public portable::Cells<Loop> {
 public:
  void Step(Cell cell, const CellBlobs& blobs, int64_t t) const override {
    if (blobs.y.dtype() != DType::kFloat32 || (t == 0 && !blobs.initial.empty()))
      return Cells::Step(cell, blobs, t);
    HWY_DYNAMIC_DISPATCH(StepCells)(cell, blobs, t);
  }
};

LAMINA_REGISTER(registry) { registry.Add<CpuCells>(kBuiltIn); }

}  // namespace lamina::cpu
#endif
