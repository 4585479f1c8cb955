// One step of a GRU and of an LSTM, as layers/neuron/recurrent.h states them.
#pragma once

#include "core/cell_kernels.h"
#include "portable/portable.h"

namespace lamina::portable {

// Each method does feature j of one row.
template <class Loop, class T>
class CellStep {
 public:
  using R = Real<T>;

  CellStep(const CellBlobs& blobs, int64_t t)
      : steps_(blobs.y.shape()[1]),
        width_(blobs.y.shape()[2]),
        t_(t),
        gates_(blobs.gates.data<T>()),
        memory_(blobs.memory.data<R>()),
        y_(blobs.y.data<T>()),
        recurrent_(blobs.recurrent.data<T>()),
        input_bias_(DataOrNull<T>(blobs.input_bias)),
        hidden_bias_(DataOrNull<T>(blobs.hidden_bias)),
        initial_(DataOrNull<T>(blobs.initial)),
        dy_(DataOrNull<T>(blobs.dy)),
        input_grads_(DataOrNull<T>(blobs.input_grads)),
        hidden_grads_(DataOrNull<T>(blobs.hidden_grads)),
        carry_(DataOrNull<R>(blobs.carry)) {}

  LAMINA_HOST_DEVICE void Gru(int64_t row, int64_t j) const {
    const R r = Sigmoid(FromInput<3>(row, 0, j) + FromHidden<3>(row, 0, j));
    const R z = Sigmoid(FromInput<3>(row, 1, j) + FromHidden<3>(row, 1, j));
    const R hidden = FromHidden<3>(row, 2, j);
    const R n = std::tanh(FromInput<3>(row, 2, j) + r * hidden);
    const R before = StateBefore(row, j);
    StoreGates<3>(gates_, row, j, {r, z, n});
    memory_[At(row, j)] = hidden;
    Loop::Store(y_ + At(row, j), n + z * (before - n));
  }

  LAMINA_HOST_DEVICE void GruGradient(int64_t row, int64_t j) const {
    const R r = Gate<3>(row, 0, j);
    const R z = Gate<3>(row, 1, j);
    const R n = Gate<3>(row, 2, j);
    const R dh = StateGradient(row, j) + Carried(row, j);
    const R dn = dh * (1 - z) * (1 - n * n);
    const R dz = dh * (StateBefore(row, j) - n) * z * (1 - z);
    const R dr = dn * memory_[At(row, j)] * r * (1 - r);
    StoreGates<3>(input_grads_, row, j, {dr, dz, dn});
    StoreGates<3>(hidden_grads_, row, j, {dr, dz, dn * r});
    carry_[row * width_ + j] = dh * z;
  }

  LAMINA_HOST_DEVICE void Lstm(int64_t row, int64_t j) const {
    const R i = Sigmoid(FromInput<4>(row, 0, j) + FromHidden<4>(row, 0, j));
    const R f = Sigmoid(FromInput<4>(row, 1, j) + FromHidden<4>(row, 1, j));
    const R g = std::tanh(FromInput<4>(row, 2, j) + FromHidden<4>(row, 2, j));
    const R o = Sigmoid(FromInput<4>(row, 3, j) + FromHidden<4>(row, 3, j));
    const R c = f * Before(memory_, row, j) + i * g;
    StoreGates<4>(gates_, row, j, {i, f, g, o});
    memory_[At(row, j)] = c;
    Loop::Store(y_ + At(row, j), o * std::tanh(c));
  }

  LAMINA_HOST_DEVICE void LstmGradient(int64_t row, int64_t j) const {
    const R i = Gate<4>(row, 0, j);
    const R f = Gate<4>(row, 1, j);
    const R g = Gate<4>(row, 2, j);
    const R o = Gate<4>(row, 3, j);
    const R squashed = std::tanh(memory_[At(row, j)]);
    const R dh = StateGradient(row, j);
    const R dc = Carried(row, j) + dh * o * (1 - squashed * squashed);
    StoreGates<4>(input_grads_, row, j,
                  {dc * g * i * (1 - i), dc * Before(memory_, row, j) * f * (1 - f),
                   dc * i * (1 - g * g), dh * squashed * o * (1 - o)});
    carry_[row * width_ + j] = dc * f;
  }

  static void Run(Cell cell, bool gradient, const CellBlobs& blobs, int64_t t) {
    const CellStep step(blobs, t);
    Loop::Run(blobs.y.device(), blobs.y.shape()[0], blobs.y.shape()[2],
              [=] LAMINA_HOST_DEVICE(int64_t row, int64_t j) {
                if (cell == Cell::kGru) {
                  gradient ? step.GruGradient(row, j) : step.Gru(row, j);
                } else {
                  gradient ? step.LstmGradient(row, j) : step.Lstm(row, j);
                }
              });
  }

 private:
  LAMINA_HOST_DEVICE int64_t At(int64_t row, int64_t j) const {
    return (row * steps_ + t_) * width_ + j;
  }
  template <int kGates>
  LAMINA_HOST_DEVICE int64_t GateAt(int64_t row, int gate, int64_t j) const {
    return ((row * steps_ + t_) * kGates + gate) * width_ + j;
  }
  template <int kGates>
  LAMINA_HOST_DEVICE R Gate(int64_t row, int gate, int64_t j) const {
    return Loop::Load(gates_ + GateAt<kGates>(row, gate, j));
  }
  template <int kGates>
  LAMINA_HOST_DEVICE void StoreGates(T* to, int64_t row, int64_t j,
                                     const R (&values)[kGates]) const {
    for (int gate = 0; gate < kGates; ++gate)
      Loop::Store(to + GateAt<kGates>(row, gate, j), values[gate]);
  }

  LAMINA_HOST_DEVICE R Bias(const T* bias, int gate, int64_t j) const {
    return bias != nullptr ? Loop::Load(bias + gate * width_ + j) : 0;
  }
  template <int kGates>
  LAMINA_HOST_DEVICE R FromInput(int64_t row, int gate, int64_t j) const {
    return Gate<kGates>(row, gate, j) + Bias(input_bias_, gate, j);
  }
  template <int kGates>
  LAMINA_HOST_DEVICE R FromHidden(int64_t row, int gate, int64_t j) const {
    return (t_ > 0 || initial_ != nullptr
                ? Loop::Load(recurrent_ + (row * kGates + gate) * width_ + j)
                : 0) +
           Bias(hidden_bias_, gate, j);
  }
  template <class State>
  LAMINA_HOST_DEVICE R Before(const State* states, int64_t row, int64_t j) const {
    return t_ > 0 ? Loop::Load(states + At(row, j) - width_) : 0;
  }

  LAMINA_HOST_DEVICE R StateBefore(int64_t row, int64_t j) const {
    return t_ == 0 && initial_ != nullptr ? Loop::Load(initial_ + row * width_ + j)
                                          : Before(y_, row, j);
  }

  LAMINA_HOST_DEVICE R StateGradient(int64_t row, int64_t j) const {
    return Loop::Load(dy_ + At(row, j)) +
           (t_ + 1 < steps_ ? Loop::Load(recurrent_ + row * width_ + j) : 0);
  }
  LAMINA_HOST_DEVICE R Carried(int64_t row, int64_t j) const {
    return t_ + 1 < steps_ ? carry_[row * width_ + j] : 0;
  }

  int64_t steps_, width_, t_;
  T* gates_;
  R* memory_;
  T* y_;
  const T *recurrent_, *input_bias_, *hidden_bias_, *initial_, *dy_;
  T *input_grads_, *hidden_grads_;
  R* carry_;
};

template <class Loop>
class Cells : public CellKernels {
 public:
  void Step(Cell cell, const CellBlobs& blobs, int64_t t) const override {
    Loop::Dispatch(blobs.y.dtype(),
                   [&]<class T>() { CellStep<Loop, T>::Run(cell, false, blobs, t); });
  }
  void StepGradient(Cell cell, const CellBlobs& blobs, int64_t t) const override {
    Loop::Dispatch(blobs.y.dtype(),
                   [&]<class T>() { CellStep<Loop, T>::Run(cell, true, blobs, t); });
  }
};

}  // namespace lamina::portable
