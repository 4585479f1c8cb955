// kRandomInput: uniform random numbers, for trying a net out. They repeat after some batches.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "data/row_reader.h"
#include "lamina/job.pb.h"
#include "lamina/random.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

class RandomReader : public RowReader {
 public:
  void ReadRow(int64_t row, void* features, void*) const override {
    const Random random = random_.Fork(row);
    DispatchFullPrecision(spec_.features.dtype, [&]<class T>() {
      for (int64_t i = 0; i < spec_.features.shape.row_size(); ++i) {
        const double value = std::lerp(conf_.low(), conf_.high(), random.Uniform(i));
        static_cast<T*>(features)[i] = static_cast<T>(conf_.integer() ? std::floor(value) : value);
      }
    });
  }

 private:
  DataSpec Describe(const LayerProto& conf, DType real) override {
    constexpr int64_t kValues = 1 << 22;
    conf_ = conf.batch_conf();
    random_ = Random(StableHash(conf.name()));
    if (conf_.shape().empty()) Fail("it needs the shape of a batch");
    const Shape batch(std::vector<int64_t>(conf_.shape().begin(), conf_.shape().end()));
    return {{batch.Row().Batched(batch[0] * std::clamp<int64_t>(kValues / batch.size(), 1, 1000)),
             real}};
  }

  BatchProto conf_;
  Random random_{0};
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<RandomReader>("kRandomInput", {.summary = "Uniform random numbers",
                                              .settings = {"batch_conf", "store_conf"}});
}

}  // namespace lamina
