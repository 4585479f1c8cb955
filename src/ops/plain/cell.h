// One step of a GRU and of an LSTM, as layers/neuron/recurrent.h states them. A step and its
// gradient have one form:
//
//   Operand(row, t)            the vector that is multiplied with W_hh first; null if there is none
//   Fetch(at)                  reads what does not depend on that GEMM
//   Finish(at, fetched, sums)  does the rest, given the GEMM's kSums numbers for that feature
#pragma once

#include "ops/cell.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

struct CellFeature {
  int64_t row, t, j;
};

template <class Loop, class T, Cell kCell>
class CellArrays {
 public:
  using Element = T;
  using R = Accumulator<T>;
  static constexpr int kGates = GatesOf(kCell);

  explicit CellArrays(const CellBlobs& blobs)
      : steps_(blobs.y.shape()[1]),
        width_(blobs.y.shape()[2]),
        gates_(blobs.gates.data<T>()),
        memory_(blobs.memory.data<R>()),
        y_(blobs.y.data<T>()),
        initial_(DataOrNull<T>(blobs.initial)) {}

 protected:
  LAMINA_HOST_DEVICE int64_t At(const CellFeature& at) const {
    return (at.row * steps_ + at.t) * width_ + at.j;
  }
  LAMINA_HOST_DEVICE int64_t GateAt(const CellFeature& at, int gate) const {
    return ((at.row * steps_ + at.t) * kGates + gate) * width_ + at.j;
  }
  LAMINA_HOST_DEVICE void LoadGates(const CellFeature& at, R (&values)[kGates]) const {
    for (int gate = 0; gate < kGates; ++gate) values[gate] = Loop::Load(gates_ + GateAt(at, gate));
  }
  LAMINA_HOST_DEVICE void StoreGates(T* to, const CellFeature& at,
                                     const R (&values)[kGates]) const {
    for (int gate = 0; gate < kGates; ++gate) Loop::Store(to + GateAt(at, gate), values[gate]);
  }

  LAMINA_HOST_DEVICE const T* StateBefore(int64_t row, int64_t t) const {
    if (t > 0) return y_ + At({row, t - 1, 0});
    return initial_ != nullptr ? initial_ + row * width_ : nullptr;
  }
  // What the cell keeps from the step before: a GRU's h, or an LSTM's c.
  LAMINA_HOST_DEVICE R Kept(const CellFeature& at) const {
    if constexpr (kCell == Cell::kGru) {
      const T* state = StateBefore(at.row, at.t);
      return state != nullptr ? Loop::Load(state + at.j) : 0;
    } else {
      return at.t > 0 ? memory_[At(at) - width_] : 0;
    }
  }

  int64_t steps_, width_;
  T* gates_;
  R* memory_;
  T* y_;
  const T* initial_;
};

template <class Loop, class T, Cell kCell>
class CellStep : public CellArrays<Loop, T, kCell> {
 public:
  using R = Accumulator<T>;
  static constexpr bool kBackward = false;
  static constexpr int kSums = GatesOf(kCell);

  struct Fetched {
    R inputs[kSums], input_bias[kSums], hidden_bias[kSums], kept;
  };

  explicit CellStep(const CellBlobs& blobs)
      : CellArrays<Loop, T, kCell>(blobs),
        input_bias_(DataOrNull<T>(blobs.input_bias)),
        hidden_bias_(DataOrNull<T>(blobs.hidden_bias)) {}

  LAMINA_HOST_DEVICE const T* Operand(int64_t row, int64_t t) const {
    return this->StateBefore(row, t);
  }

  LAMINA_HOST_DEVICE Fetched Fetch(const CellFeature& at) const {
    Fetched own{};
    this->LoadGates(at, own.inputs);
    for (int gate = 0; gate < kSums && input_bias_ != nullptr; ++gate) {
      own.input_bias[gate] = Loop::Load(input_bias_ + gate * this->width_ + at.j);
      own.hidden_bias[gate] = Loop::Load(hidden_bias_ + gate * this->width_ + at.j);
    }
    own.kept = this->Kept(at);
    return own;
  }

  LAMINA_HOST_DEVICE void Finish(const CellFeature& at, const Fetched& own,
                                 const R (&sums)[kSums]) const {
    R a[kSums];
    R b[kSums];
    for (int gate = 0; gate < kSums; ++gate) {
      a[gate] = own.inputs[gate] + own.input_bias[gate];
      b[gate] = sums[gate] + own.hidden_bias[gate];
    }
    if constexpr (kCell == Cell::kGru) {
      const R r = Sigmoid(a[0] + b[0]);
      const R z = Sigmoid(a[1] + b[1]);
      const R n = std::tanh(a[2] + r * b[2]);
      Store(at, {r, z, n}, b[2], n + z * (own.kept - n));
    } else {
      const R i = Sigmoid(a[0] + b[0]);
      const R f = Sigmoid(a[1] + b[1]);
      const R g = std::tanh(a[2] + b[2]);
      const R o = Sigmoid(a[3] + b[3]);
      const R c = f * own.kept + i * g;
      Store(at, {i, f, g, o}, c, o * std::tanh(c));
    }
  }

 private:
  LAMINA_HOST_DEVICE void Store(const CellFeature& at, const R (&gates)[kSums], R memory,
                                R h) const {
    this->StoreGates(this->gates_, at, gates);
    this->memory_[this->At(at)] = memory;
    Loop::Store(this->y_ + this->At(at), h);
  }

  const T *input_bias_, *hidden_bias_;
};

template <class Loop, class T, Cell kCell>
class CellStepGradient : public CellArrays<Loop, T, kCell> {
 public:
  using R = Accumulator<T>;
  static constexpr bool kBackward = true;
  static constexpr int kSums = 1;

  struct Fetched {
    R gates[GatesOf(kCell)], memory, kept, dy, carried;
  };

  explicit CellStepGradient(const CellBlobs& blobs)
      : CellArrays<Loop, T, kCell>(blobs),
        dy_(blobs.dy.data<T>()),
        input_grads_(blobs.input_grads.data<T>()),
        hidden_grads_(blobs.hidden_grads.data<T>()),
        carry_(blobs.carry.data<R>()) {}

  LAMINA_HOST_DEVICE const T* Operand(int64_t row, int64_t t) const {
    return t + 1 < this->steps_ ? hidden_grads_ + this->GateAt({row, t + 1, 0}, 0) : nullptr;
  }

  LAMINA_HOST_DEVICE Fetched Fetch(const CellFeature& at) const {
    Fetched own{};
    this->LoadGates(at, own.gates);
    own.memory = this->memory_[this->At(at)];
    own.kept = this->Kept(at);
    own.dy = Loop::Load(dy_ + this->At(at));
    if (at.t + 1 < this->steps_) own.carried = Carry(at);
    return own;
  }

  LAMINA_HOST_DEVICE void Finish(const CellFeature& at, const Fetched& own,
                                 const R (&sums)[kSums]) const {
    if constexpr (kCell == Cell::kGru) {
      const auto& [r, z, n] = own.gates;
      const R dh = own.dy + sums[0] + own.carried;
      const R dn = dh * (1 - z) * (1 - n * n);
      const R dz = dh * (own.kept - n) * z * (1 - z);
      const R dr = dn * own.memory * r * (1 - r);
      this->StoreGates(input_grads_, at, {dr, dz, dn});
      this->StoreGates(hidden_grads_, at, {dr, dz, dn * r});
      Carry(at) = dh * z;
    } else {
      const auto& [i, f, g, o] = own.gates;
      const R squashed = std::tanh(own.memory);
      const R dh = own.dy + sums[0];
      const R dc = own.carried + dh * o * (1 - squashed * squashed);
      this->StoreGates(input_grads_, at,
                       {dc * g * i * (1 - i), dc * own.kept * f * (1 - f), dc * i * (1 - g * g),
                        dh * squashed * o * (1 - o)});
      Carry(at) = dc * f;
    }
  }

 private:
  LAMINA_HOST_DEVICE R& Carry(const CellFeature& at) const {
    return carry_[at.row * this->width_ + at.j];
  }

  const T* dy_;
  T *input_grads_, *hidden_grads_;
  R* carry_;
};

// The GEMM's result comes from CellBlobs::recurrent.
template <class Loop, class Form>
void RunCellStep(const CellBlobs& blobs, int64_t t) {
  const Form step(blobs);
  const auto* product = blobs.recurrent.data<typename Form::Element>();
  const int64_t width = blobs.y.shape()[2];
  Loop::Run(blobs.y.device(), blobs.y.shape()[0], width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t j) {
              typename Form::R sums[Form::kSums] = {};
              for (int i = 0; i < Form::kSums && step.Operand(row, t) != nullptr; ++i)
                sums[i] = Loop::Load(product + (row * Form::kSums + i) * width + j);
              step.Finish({row, t, j}, step.Fetch({row, t, j}), sums);
            });
}

template <class Loop, class T>
void Plain(const CellOp& op) {
  op.cell == Cell::kGru ? RunCellStep<Loop, CellStep<Loop, T, Cell::kGru>>(op.blobs, op.t)
                        : RunCellStep<Loop, CellStep<Loop, T, Cell::kLstm>>(op.blobs, op.t);
}

template <class Loop, class T>
void Plain(const CellGradientOp& op) {
  op.cell == Cell::kGru ? RunCellStep<Loop, CellStepGradient<Loop, T, Cell::kGru>>(op.blobs, op.t)
                        : RunCellStep<Loop, CellStepGradient<Loop, T, Cell::kLstm>>(op.blobs, op.t);
}

}  // namespace lamina::plain
