// Vectorised fp32 kernels for one time step of a GRU or an LSTM, and for its gradient.
#include "backends/cpu/kernels.h"
#include "base/parallel.h"
#include "ops/cell.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/cells.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// The forward pass of one batch row at one time step.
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
        input_bias_(DataOrNull<float>(blobs.input_bias)),
        hidden_bias_(DataOrNull<float>(blobs.hidden_bias)) {}

  HWY_FLATTEN void Gru() const {
    ForVectors<float>(0, width_, [&](int64_t j, int64_t n) {
      const V reset = Keep(0, j, n, Sigmoid(Both(0, j, n)));
      const V update = Keep(1, j, n, Sigmoid(Both(1, j, n)));
      const V hidden = FromHidden(2, j, n);
      const V fresh = Keep(2, j, n, Tanh(FromInput(2, j, n) + reset * hidden));
      Store(hidden, memory_ + j, n);
      Store(fresh + update * (Before(y_, j, n) - fresh), y_ + j, n);
    });
  }

  HWY_FLATTEN void Lstm() const {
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

// The backward pass of one batch row at one time step.
class CellRowGradient {
 public:
  using V = Vector<float>;

  CellRowGradient(int64_t gates, const CellBlobs& blobs, int64_t row, int64_t t)
      : width_(blobs.y.shape()[2]),
        first_(t == 0),
        last_(t + 1 == blobs.y.shape()[1]),
        at_((row * blobs.y.shape()[1] + t) * width_),
        gates_(blobs.gates.data<float>() + at_ * gates),
        memory_(blobs.memory.data<float>() + at_),
        y_(blobs.y.data<float>() + at_),
        dy_(blobs.dy.data<float>() + at_),
        recurrent_(blobs.recurrent.data<float>() + row * width_),
        input_grads_(blobs.input_grads.data<float>() + at_ * gates),
        hidden_grads_(blobs.hidden_grads.data<float>() + at_ * gates),
        carry_(blobs.carry.data<float>() + row * width_) {}

  HWY_FLATTEN void Gru() const {
    const V one = Splat<V>(1);
    ForVectors<float>(0, width_, [&](int64_t j, int64_t n) {
      const V reset = Gate(0, j, n), update = Gate(1, j, n), fresh = Gate(2, j, n);
      const V dh = Load(dy_ + j, n) + Later(recurrent_, j, n) + Later(carry_, j, n);
      const V d_fresh = dh * (one - update) * (one - fresh * fresh);
      const V d_update = dh * (Before(y_, j, n) - fresh) * update * (one - update);
      const V d_reset = d_fresh * Load(memory_ + j, n) * reset * (one - reset);
      StoreGates(input_grads_ + j, n, d_reset, d_update, d_fresh);
      StoreGates(hidden_grads_ + j, n, d_reset, d_update, d_fresh * reset);
      Store(dh * update, carry_ + j, n);
    });
  }

  HWY_FLATTEN void Lstm() const {
    const V one = Splat<V>(1);
    ForVectors<float>(0, width_, [&](int64_t j, int64_t n) {
      const V in = Gate(0, j, n), forget = Gate(1, j, n), fresh = Gate(2, j, n),
              out = Gate(3, j, n);
      const V squashed = Tanh(Load(memory_ + j, n));
      const V dh = Load(dy_ + j, n) + Later(recurrent_, j, n);
      const V dc = Later(carry_, j, n) + dh * out * (one - squashed * squashed);
      StoreGates(input_grads_ + j, n, dc * fresh * in * (one - in),
                 dc * Before(memory_, j, n) * forget * (one - forget),
                 dc * in * (one - fresh * fresh), dh * squashed * out * (one - out));
      Store(dc * forget, carry_ + j, n);
    });
  }

 private:
  HWY_INLINE V Gate(int gate, int64_t j, int64_t n) const {
    return Load(gates_ + gate * width_ + j, n);
  }
  HWY_INLINE V Before(const float* states, int64_t j, int64_t n) const {
    return first_ ? Splat<V>(0) : Load(states - width_ + j, n);
  }
  // The gradient that flows back from the next time step.
  HWY_INLINE V Later(const float* sent, int64_t j, int64_t n) const {
    return last_ ? Splat<V>(0) : Load(sent + j, n);
  }
  template <class... Values>
  HWY_INLINE void StoreGates(float* to, int64_t n, Values... values) const {
    int gate = 0;
    (Store(values, to + gate++ * width_, n), ...);
  }

  int64_t width_;
  bool first_, last_;
  int64_t at_;
  const float *gates_, *memory_, *y_, *dy_, *recurrent_;
  float *input_grads_, *hidden_grads_, *carry_;
};

template <class Row>
void ForRows(Cell cell, const CellBlobs& blobs, int64_t t) {
  ParallelFor(blobs.y.shape()[0], blobs.gates.shape()[2], [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Row cells(GatesOf(cell), blobs, row, t);
      cell == Cell::kGru ? cells.Gru() : cells.Lstm();
    }
  });
}

void StepCells(Cell cell, bool gradient, const CellBlobs& blobs, int64_t t) {
  gradient ? ForRows<CellRowGradient>(cell, blobs, t) : ForRows<CellRow>(cell, blobs, t);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(StepCells);

LAMINA_REGISTER_KERNELS() {
  constexpr auto kSupports = [](const auto& op) {
    return op.blobs.y.dtype() == DType::kFloat32 && (op.t > 0 || op.blobs.initial.empty());
  };
  AddKernel<CellOp>(
      kVectorKernel,
      [](const auto& op) {
        HWY_DYNAMIC_DISPATCH(StepCells)
        (op.cell, false, op.blobs, op.t);
      },
      kSupports);
  AddKernel<CellGradientOp>(
      kVectorKernel,
      [](const auto& op) {
        HWY_DYNAMIC_DISPATCH(StepCells)
        (op.cell, true, op.blobs, op.t);
      },
      kSupports);
}

}  // namespace lamina::cpu
#endif
