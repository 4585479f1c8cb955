// A GRU or an LSTM over [batch, time, features], as PyTorch's. Each row starts from
// the h of a second source, or from 0. A source of [batch, features] is one step, and so is the
// output. With a = x W_ih' + b_ih and b = h W_hh' + b_hh, each cut into its gates:
//   kGRU   r, z = sigmoid(a + b)       n = tanh(a + r b)    h = (1 - z) n + z h
//   kLSTM  i, f, o = sigmoid(a + b)    g = tanh(a + b)      c = f c + i g    h = o tanh(c)
// The gates are stored in the order r, z, n, or i, f, g, o.
//
// A last source of one number for each row gives its length: the output is 0 after that, and
// last_step takes the last real step. The reverse direction of a bidirectional layer is the same
// work on rows whose real steps are reversed.
#pragma once

#include "layers/sequence/lengths.h"
#include "ops/cell.h"
#include "ops/copy.h"

namespace lamina {

class PartOfPass;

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

  void AddParams(SetupContext& net, const std::string& suffix) const;
  void AddBuffers(SetupContext& net, const Shape& output);
  // Whether the output is the y of every step as it is computed.
  bool is_direct() const { return directions_ == 1 && !last_step_ && !lengths_.given(); }
  PartOfPass Reversed(const Pass& pass) const;
  // The runs between one direction's features and their place in the output.
  Runs RunsOf(const Blob& output, bool into_output) const;

  int directions_ = 1;
  bool last_step_ = false;
  LengthsSource lengths_;
  // Buffers, unless it is direct. The first is followed by the reverse direction's.
  int all_steps_ = 0, all_step_grads_ = 0;
  int one_direction_ = 0, reversed_source_ = 0, reversed_source_grad_ = 0, source_grad_part_ = 0;
};

}  // namespace lamina
