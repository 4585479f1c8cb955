#include "net/lone_layer.h"
#include "support/fixtures.h"
#include "support/references.h"

namespace lamina::test {
namespace {

using Blobs = std::vector<std::optional<Blob>>;

void Load(const Blobs& blobs, const NamedBlobs& stored, const std::string& role) {
  for (size_t i = 0; i < blobs.size(); ++i) {
    blobs[i]->CopyFrom(stored.at(role + std::to_string(i)).As(blobs[i]->dtype()));
  }
}

void ExpectGradients(const Blobs& grads, const NamedBlobs& stored, const std::string& role) {
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i]) continue;
    EXPECT_TRUE(Near(*grads[i], stored.at(role + std::to_string(i) + "_grad"), 2e-6, 1e-5))
        << role << i;
  }
}

using LayersAgainstPyTorch = DeviceTest;
LAMINA_ON_EACH_DEVICE(LayersAgainstPyTorch);

TEST_P(LayersAgainstPyTorch, OutputsAndGradientsMatch) {
  const TensorFile file = ReadReference("layers");
  ASSERT_GE(file.metadata.size(), 15);
  for (const auto& [name, text] : file.metadata) {
    SCOPED_TRACE(name);
    const NamedBlobs stored = Under(file, name + "/");
    std::vector<BlobSpec> sources;
    while (stored.contains("source" + std::to_string(sources.size()))) {
      const Blob& source = stored.at("source" + std::to_string(sources.size()));
      sources.push_back(
          {source.shape(), IsFloating(source.dtype()) ? DType::kFloat32 : DType::kInt32});
    }
    const LoneLayer layer(ParseLayer(text), sources, {.device = &device()});
    const Bindings& blobs = layer.blobs();
    ASSERT_EQ(blobs.device, &device());
    Load(blobs.sources, stored, "source");
    Load(blobs.params, stored, "param");
    layer.Forward();
    if (stored.contains("loss")) {
      EXPECT_NEAR(*layer.Mean("loss"), stored.at("loss").ToVector<double>()[0], 2e-6);
    } else {
      EXPECT_TRUE(Near(*blobs.outputs[0], stored.at("output"), 2e-6, 1e-5));
      blobs.output_grads[0]->CopyFrom(stored.at("output_grad"));
    }
    layer.Backward();
    ExpectGradients(blobs.source_grads, stored, "source");
    ExpectGradients(blobs.param_grads, stored, "param");
  }
}

}  // namespace
}  // namespace lamina::test
