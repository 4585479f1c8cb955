#pragma once

#include <deque>
#include <filesystem>
#include <string>
#include <vector>

#include "data/feed.h"
#include "model/model_file.h"
#include "model/prediction.h"
#include "net/neural_net.h"

namespace lamina {

// A model file on its way to running on a device. It holds no training state.
class LoadedNet {
 public:
  LoadedNet(ModelFile file, const std::string& device, const std::vector<std::string>& overrides);

  // A job that has no model file. Its params start as they would for training.
  LoadedNet(const Job& job, Device& device);

  const Job& job() const { return file_.job; }
  DType dtype() const { return params_.dtype(); }

  const ParamStore& params() const { return params_; }
  const Setting& setting() const { return options_.setting; }

  // Each plans `spec`, fills in its params, and binds it. The first reads the feeds, which must
  // last.
  const NeuralNet& ForScoring(NetSpec spec, const std::vector<Feed*>& feeds, bool once_through);
  // The second has memory for one batch of each input, which the caller fills. It may be called
  // again for another batch size.
  const NeuralNet& ForPredicting(const Prediction& prediction);
  // Before that, unless fusions are switched off.
  void Fold(Prediction& prediction);

 private:
  void Allocate(int64_t data_bytes);
  BoundInput Place(const Dataset& data) const;
  const NeuralNet& Bind(std::vector<BoundInput> inputs);

  ModelFile file_;
  bool is_trained_ = true;
  PlanOptions options_;
  ParamStore params_;
  std::deque<NeuralNet> nets_;
  NeuralNet* net_ = nullptr;  // The newest.
  Blob arena_;                // The nets take turns, so they share the largest so far.
  bool data_fits_ = true;
};

}  // namespace lamina
