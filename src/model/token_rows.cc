// The part of ModelRunner for padded rows of tokens. Each runs in the net of its own length bucket.
#include <bit>

#include "base/fail.h"
#include "base/text.h"
#include "data/integers.h"
#include "data/length_buckets.h"
#include "job/text_inputs.h"
#include "model/model_runner.h"

namespace lamina {
namespace {

std::span<int32_t> WithoutPadding(const Blob& ids, int64_t row) {
  std::span<int32_t> own = ids.span<int32_t>().subspan(row * ids.shape()[1], ids.shape()[1]);
  while (!own.empty() && own.back() == kPaddingId) own = own.first(own.size() - 1);
  return own;
}

Blob PaddedRows(const Blob& ids, std::span<const int64_t> rows, int64_t steps) {
  Blob padded({std::ssize(rows), steps}, DType::kInt32);
  std::ranges::fill(padded.span<int32_t>(), kPaddingId);
  for (int64_t i = 0; i < std::ssize(rows); ++i)
    std::ranges::copy(WithoutPadding(ids, rows[i]), padded.data<int32_t>() + i * steps);
  return padded;
}

// As int32 of [rows, steps], on the CPU. `given` may also be one row on its own.
Blob AsTokenRows(const Blob& given, const ModelRunner::Input& input) {
  const Shape& shape = given.shape();
  const int64_t steps = shape.rank() == 1 ? shape[0] : shape.row_size();
  if (shape.rank() == 0 || steps == 0 || steps > input.row.size()) {
    Fail("its shape is {}, and the model takes rows of up to {}", shape.ToString(),
         Plural(input.row.size(), "token"));
  }
  const Blob rows = given.To(Cpu()).Reshaped({given.size() / steps, steps});
  RequireIntegers(rows, 0, fmt::format("input \"{}\"", input.name));
  return rows.As(DType::kInt32);
}

}  // namespace

void ModelRunner::FindOutputsWithSteps() {
  const int64_t length = inputs_[0].row.size();
  const NeuralNet& shorter = NetOfSize(1, BucketFor(1, length - 1)).net;
  for (size_t i = 0; i < outputs_.size(); ++i)
    outputs_[i].has_steps = shorter.result(i).shape().Row() != outputs_[i].row;
}

std::vector<Blob> ModelRunner::RunTokens(const Blob& given, int64_t first_row) {
  const Blob ids = AsTokenRows(given, inputs_[0]);
  const int64_t count = ids.shape()[0];
  const int64_t length = inputs_[0].row.size();
  std::vector<Blob> outputs;
  for (const Output& output : outputs_) {
    const Shape row = output.has_steps ? output.row.Row().Batched(ids.shape()[1]) : output.row;
    outputs.emplace_back(row.Batched(count));
  }
  std::map<int64_t, std::vector<int64_t>> buckets;
  for (int64_t row = 0; row < count; ++row)
    buckets[has_buckets_ ? BucketFor(std::ssize(WithoutPadding(ids, row)), length) : length]
        .push_back(row);
  for (const auto& [steps, rows] : buckets) RunBucket(ids, rows, steps, outputs);
  for (const int64_t row : id_check_->BadRows({ids}, first_row)) BlankRow(outputs, row);
  return outputs;
}

void ModelRunner::RunBucket(const Blob& ids, std::span<const int64_t> rows, int64_t steps,
                            const std::vector<Blob>& outputs) {
  constexpr int64_t kEfficientTokens = 4096;
  constexpr int64_t kLargestArena = 128 << 20;
  const int64_t bytes_a_token = plan().arena_bytes / inputs_[0].row.size() + 1;
  const int64_t most_rows =
      std::max<int64_t>(std::min(kEfficientTokens, kLargestArena / bytes_a_token) / steps, 1);
  const std::lock_guard lock(DeviceMutex());
  while (!rows.empty()) {
    const auto whole_batch =
        static_cast<int64_t>(std::bit_floor(std::min<size_t>(rows.size(), most_rows)));
    auto& [net, replayer] = has_buckets_ ? NetOfSize(whole_batch, steps) : NetFor(std::ssize(rows));
    const int64_t count = std::min(std::ssize(rows), net.batches().batch_size);
    net.inputs()[0].data.features.Rows(0, count).CopyFrom(
        PaddedRows(ids, rows.first(count), steps));
    replayer.Run(0, 1, [&](int64_t) { return StepRecord{{0, 0, 0, count}}; });
    for (size_t o = 0; o < outputs.size(); ++o) {
      const Blob results = net.result(o).Rows(0, count).To(Cpu()).As(DType::kFloat32);
      const int64_t width = results.shape().row_size();
      for (int64_t i = 0; i < count; ++i) {
        // The steps after a row's end stay 0.
        const int64_t real = outputs_[o].has_steps
                                 ? width / steps * std::ssize(WithoutPadding(ids, rows[i]))
                                 : width;
        std::copy_n(results.data<float>() + i * width, real,
                    outputs[o].Rows(rows[i], 1).data<float>());
      }
    }
    rows = rows.subspan(count);
  }
}

}  // namespace lamina
