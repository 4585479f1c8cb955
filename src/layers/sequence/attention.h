// Multi-head attention: y = dropout(softmax(scale q k')) v. It has no params; inner products before
// and after it project its queries, keys, values and output.
//
// Its sources are q, k and v side by side; or q, and then k and v side by side; or q, k and v. A
// last source of one number for each row gives the lengths of the keys.
#pragma once

#include <array>

#include "layers/sequence/decodable.h"
#include "layers/sequence/lengths.h"
#include "ops/attention.h"

namespace lamina {

class AttentionProto;

class AttentionLayer : public Floating<NeuronLayer>, public Exportable, public Decodable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Values Export(GraphBuilder& graph, const Context& layer) const override;

  bool CanDecode() const override { return shape_.causal; }
  State NewState(int64_t steps, int64_t steps_at_once, DType dtype, Device& device) const override;
  void Decode(const Pass& pass, const State& state) const override;

 private:
  // Where the queries, the keys or the values lie.
  struct Part {
    int source = 0;
    int64_t offset = 0;

    Heads In(const Pass& pass) const { return {pass.source(source), offset}; }
    Heads GradientIn(const Pass& pass) const { return {pass.source_grad(source), offset}; }
  };

  // Finds the shape, the parts and the rotary frequencies.
  void ReadSettings(const AttentionProto& conf, SetupContext& net);
  // The cosines and sines of that many steps, as RotaryOp takes them, on the CPU.
  Blob Turns(int64_t steps, DType dtype) const;

  AttentionShape shape_;
  Part q_, k_, v_;
  LengthsSource lengths_;
  std::vector<double> frequencies_;  // Empty without rotary positions.

  void FindParts(SetupContext& net);
  // With rotary positions, this first turns the queries and keys into scratch.
  AttentionTask TaskOf(const Pass& pass, Phase phase);
  Value ExportHeads(GraphBuilder& graph, const Context& layer, const Part& part, int64_t heads,
                    bool turned) const;

  AttentionDropout dropout_;
  bool tf32_ = false;
  int log_sums_ = 0, deltas_ = 0, turned_queries_ = 0, turned_keys_ = 0;  // Buffers.
  Blob turns_;
};

}  // namespace lamina
