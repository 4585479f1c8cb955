#pragma once

#include <mutex>
#include <optional>

#include "lamina/predictor.h"
#include "model/id_check.h"
#include "model/loaded_net.h"
#include "model/prediction.h"
#include "net/replayer.h"
#include "table/encoder.h"

namespace lamina {

// Runs a model's net on what its input layers read: raw rows, or a table's encoded ones.
class ModelRunner {
 public:
  struct Input {
    std::string name;
    Shape row;
    DType dtype;  // Rows are converted to it: int32, or the model's own type.
  };
  struct Output : Prediction::Output {
    Shape row{};
    std::vector<std::string> class_names{};
    // Null unless it predicts a table's target. Numbers then come back in the user's units.
    const FoundColumnProto* target = nullptr;
    TableOutputProto meaning{};
    bool has_steps = false;  // It has a value for each step that a row of tokens is given with.
    std::string suffix{};    // Tells its columns from those of the model's other outputs.

    bool is_regression() const { return target != nullptr && target->kind() == NUMBER; }
    bool is_quantiles() const { return !meaning.quantile().empty(); }
  };

  // Which of its heads a net predicts, where neither its job nor the options name a layer.
  enum class Heads { kFirst, kAll };

  ModelRunner(const std::filesystem::path& model, const PredictOptions& options,
              Heads heads = Heads::kFirst)
      : ModelRunner(ReadModel(model), options, heads) {}
  ModelRunner(ModelFile model, const PredictOptions& options, Heads heads = Heads::kFirst);

  // From any thread. It takes a blob for each input, and gives one of fp32 for each output. A
  // message counts the rows from `first_row`. Rows of tokens may be shorter than the model's.
  std::vector<Blob> RunAll(const std::vector<Blob>& inputs, int64_t first_row = 0);
  Blob Run(const std::vector<Blob>& inputs) { return RunAll(inputs)[0]; }
  // The same in parts, for rows that are known to suit the model. RunInto fills the rows of
  // `outputs` from `first` on.
  std::vector<Blob> AllocateOutputs(int64_t rows) const;
  void RunInto(const std::vector<Blob>& inputs, const std::vector<Blob>& outputs, int64_t first);

  const Job& job() const { return loaded_.job(); }
  DType dtype() const { return loaded_.dtype(); }
  const Plan& plan() const { return first_->plan(); }
  const ParamStore& params() const { return loaded_.params(); }
  const std::vector<Input>& inputs() const { return inputs_; }
  std::vector<std::string> input_names() const;
  const std::vector<Output>& outputs() const { return outputs_; }
  bool outputs_are_listed() const { return prediction_.listed; }
  // Null unless the model's one input is a table.
  const TableProto* table() const { return table_ ? &*table_ : nullptr; }
  // Null unless the model's one input is tokens.
  const LayerProto* token_input() const;
  const std::vector<CategoryIndex>& categories() const { return categories_; }
  // These are the first output's.
  Prediction::Kind kind() const { return outputs_[0].kind; }
  const std::vector<std::string>& class_names() const { return outputs_[0].class_names; }
  bool is_regression() const { return outputs_[0].is_regression(); }

 private:
  struct Sized {
    explicit Sized(const NeuralNet& planned)
        : net(planned),
          replayer(net.ops(), net.device(), net.plan().options.Enabled(kCapturePass)) {}

    const NeuralNet& net;
    Replayer replayer;
  };

  ModelRunner(ModelFile model, const PredictOptions& options, Heads heads,
              const std::lock_guard<std::mutex>& gpu_lock);
  void FindTarget(Output& output) const;
  std::vector<std::string> ClassNames(const Output& output) const;
  // Checks them, and gives each the shape [rows, row size].
  std::vector<Blob> AsInputRows(const std::vector<Blob>& given) const;
  // A net for about that many rows, which is planned when it is first wanted.
  Sized& NetFor(int64_t rows);
  // With `steps`, it is for rows of that many tokens.
  Sized& NetOfSize(int64_t batch, std::optional<int64_t> steps = std::nullopt);
  std::mutex& DeviceMutex();

  // These are in token_rows.cc.
  void FindOutputsWithSteps();
  std::vector<Blob> RunTokens(const Blob& given, int64_t first_row);
  void RunBucket(const Blob& ids, std::span<const int64_t> rows, int64_t steps,
                 const std::vector<Blob>& outputs);

  LoadedNet loaded_;
  Prediction prediction_;
  std::map<std::pair<int64_t, int64_t>, Sized> nets_;  // By batch size and steps.
  const NeuralNet* first_ = nullptr;
  int64_t largest_batch_ = 0;
  bool batch_is_fixed_ = false;
  bool has_buckets_ = false;
  std::mutex mutex_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::optional<TableProto> table_;
  std::vector<CategoryIndex> categories_;
  std::optional<IdCheck> id_check_;
};

// Fills that row of each output with NaN, which stands for no prediction.
void BlankRow(const std::vector<Blob>& outputs, int64_t row);

// `given` as [rows, row size]. It may also be one row on its own.
Blob AsRows(const Blob& given, const Shape& row);

}  // namespace lamina
