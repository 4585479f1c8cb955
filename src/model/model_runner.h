#pragma once

#include <mutex>
#include <optional>

#include "lamina/predictor.h"
#include "model/loaded_net.h"
#include "model/prediction.h"
#include "net/replayer.h"

namespace lamina {

// Runs a model's net on what its input layers read: raw rows, or a table's encoded ones.
class ModelRunner {
 public:
  ModelRunner(const std::filesystem::path& model, const PredictOptions& options);

  // From any thread. A table's target comes back in the user's units.
  Blob Run(const std::vector<Blob>& inputs);

  const Job& job() const { return loaded_.job(); }
  DType dtype() const { return loaded_.dtype(); }
  const Plan& plan() const { return first_->plan(); }
  const ParamStore& params() const { return loaded_.params(); }
  Prediction::Kind kind() const { return prediction_.kind; }
  const std::vector<Shape>& rows() const { return rows_; }
  const std::vector<std::string>& class_names() const { return class_names_; }
  // Null unless the model's one input is a table.
  const TableProto* table() const { return table_ ? &*table_ : nullptr; }
  bool is_regression() const { return unscales_; }  // Of that table's target.

 private:
  struct Sized {
    explicit Sized(const NeuralNet& planned)
        : net(planned),
          replayer(net.ops(), net.device(), net.plan().options.Enabled(kCapturePass)) {}

    const NeuralNet& net;
    Replayer replayer;
  };

  ModelRunner(const std::filesystem::path& model, const PredictOptions& options,
              const std::lock_guard<std::mutex>& gpu_lock);
  void NameClasses();
  // A net for about that many rows, which is planned when it is first wanted.
  Sized& NetFor(int64_t rows);
  Sized& Add(int64_t batch);

  LoadedNet loaded_;
  Prediction prediction_;
  std::map<int64_t, Sized> nets_;  // By batch size.
  const NeuralNet* first_ = nullptr;
  int64_t largest_batch_ = 0;
  bool batch_is_fixed_ = false;
  std::mutex mutex_;
  std::vector<Shape> rows_;
  std::vector<std::string> class_names_;
  std::optional<TableProto> table_;
  bool unscales_ = false;
};

// `given` as [rows, row size]. It may also be one row on its own.
Blob AsRows(const Blob& given, const Shape& row);

}  // namespace lamina
