#include "data/array_file.h"
#include "support/fixtures.h"
#include "support/references.h"

namespace lamina::test {
namespace {

using TrainingAgainstPyTorch = DeviceTest;
LAMINA_ON_EACH_DEVICE(TrainingAgainstPyTorch);

TEST_P(TrainingAgainstPyTorch, TwentyStepsEndInTheSameWeights) {
  TensorFile file = ReadReference("training");
  TensorFile groups = ReadReference("param_groups");
  file.tensors.merge(groups.tensors);
  file.metadata.merge(groups.metadata);
  WriteNpy("x.npy", file.tensors.at("data/x"));
  WriteNpy("y.npy", file.tensors.at("data/y"));
  ASSERT_GE(file.metadata.size(), 14);
  for (const auto& [name, text] : file.metadata) {
    const NamedBlobs start = Under(file, name + "/start/");
    const NamedBlobs end = Under(file, name + "/end/");
    ASSERT_FALSE(Near(start, end, 0.01)) << name << " hardly trains";
    WriteSafetensors("start.safetensors", {start, {}});
    for (const std::string precision : {"kFP32", "kFP64"}) {
      Job job = Job::FromText(text);
      job.Set("precision=" + precision);
      EXPECT_TRUE(Near(WeightsOf(TrainHere(job).model), end, 1e-5)) << name << " in " << precision;
    }
  }
}

}  // namespace
}  // namespace lamina::test
