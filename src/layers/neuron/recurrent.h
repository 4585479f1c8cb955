// A GRU or an LSTM over [batch, time, features], as PyTorch's. Each row starts from
// the h of a second source, or from 0. A source of [batch, features] is one step, and so is the
// output. With a = x W_ih' + b_ih and b = h W_hh' + b_hh, each cut into its gates:
//   kGRU   r, z = sigmoid(a + b)       n = tanh(a + r b)    h = (1 - z) n + z h
//   kLSTM  i, f, o = sigmoid(a + b)    g = tanh(a + b)      c = f c + i g    h = o tanh(c)
// The gates are stored in the order r, z, n, or i, f, g, o.
#pragma once

#include "layers/built_in.h"
#include "ops/cell.h"

namespace lamina {

class RecurrentLayer : public Floating<NeuronLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) final;
  void ComputeFeature(Phase phase, const Pass& pass) final;
  void ComputeGradient(const Pass& pass) final;
  Values Export(GraphBuilder& graph, const Context& layer) const override;

  Cell cell() const { return cell_; }
  int64_t rows() const { return rows_; }
  int64_t steps() const { return steps_; }
  int64_t hidden() const { return hidden_; }

 protected:
  enum Param { kInputWeight, kHiddenWeight, kInputBias, kHiddenBias };

  // The methods that a variant overrides. y and dy cover every time step.
  virtual void Prepare(SetupContext& net);
  virtual void Forward(const Pass& pass, const Blob& y);
  virtual void Backward(const Pass& pass, const Blob& y, const Blob& dy);
  // A variant may override only these parts instead, in which each time step depends on its
  // neighbour.
  virtual void RunSteps(const Pass& pass, const CellBlobs& blobs) const;
  virtual void RunStepGradients(const Pass& pass, const CellBlobs& blobs) const;

  int64_t gate_width() const { return GatesOf(cell_) * hidden_; }
  Blob initial(const Pass& pass) const { return has_initial_ ? pass.source(1) : Blob(); }

  Cell cell_ = Cell::kGru;
  int64_t rows_ = 0;
  int64_t steps_ = 0;
  int64_t in_ = 0;
  int64_t hidden_ = 0;
  bool has_bias_ = true;
  GemmMath math_;
  bool has_initial_ = false;

 private:
  void ComputeParamGradients(const Pass& pass, const CellBlobs& blobs) const;
  void ComputeInitialGradient(const Pass& pass, const CellBlobs& blobs) const;
  Blob AllSteps(const Blob& blob) const { return blob.Reshaped({rows_, steps_, hidden_}); }

  // With last_step, the buffers of every step's y and dy; else -1.
  int all_steps_ = -1;
  int all_step_grads_ = -1;
};

}  // namespace lamina
