#include "layers/input/store_input.h"

#include <cstring>

#include "cpu/kernels.h"
#include "lamina/job.pb.h"

namespace lamina {

void StoreInputLayer::Setup(const LayerProto& conf, SetupContext& net) {
  const StoreProto& store = conf.store_conf();
  const int64_t batch = store.batchsize(0);
  const Shape& data = net.source(0).shape;
  order_ = {data[0], net.phase() == Phase::kTrain && store.shuffle(), net.random()};
  mean_ = store.mean_value();
  scale_ = 1 / store.std_value();
  net.AddOutput(data.Row().Batched(batch));
  if (net.num_sources() > 1) {
    net.AddOutput(BlobSpec{net.source(1).shape.Row().Batched(batch), net.source(1).dtype});
  }
  net.AddScratch({{batch}, DType::kInt64});
}

void StoreInputLayer::ComputeFeature(Phase, const Pass& pass) {
  const std::span<int64_t> rows = pass.buffer(0).span<int64_t>();
  for (int64_t r = 0; r < std::ssize(rows); ++r) rows[r] = order_.RowOf(*pass.step(), r);
  cpu::Gather(pass.source(0), rows.data(), mean_, scale_, pass.output(0));
  if (pass.num_sources() == 1) return;
  const int64_t bytes = pass.output(1).bytes() / std::ssize(rows);
  const auto* from = static_cast<const char*>(pass.source(1).raw());
  auto* to = static_cast<char*>(pass.output(1).raw());
  for (size_t r = 0; r < rows.size(); ++r)
    std::memcpy(to + r * bytes, from + rows[r] * bytes, bytes);
}

LAMINA_REGISTER(registry) { registry.Add<StoreInputLayer>(StoreInputLayer::kType); }

}  // namespace lamina
