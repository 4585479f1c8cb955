#include <algorithm>

#include "support/fixtures.h"
#include "support/layers.h"
#include "support/references.h"

namespace lamina::test {
namespace {

using Matcher = std::function<testing::AssertionResult(const Blob&, const Blob&)>;

std::vector<BlobSpec> SourcesOf(const NamedBlobs& stored) {
  std::vector<BlobSpec> sources;
  while (stored.contains("source" + std::to_string(sources.size()))) {
    const Blob& source = stored.at("source" + std::to_string(sources.size()));
    sources.push_back(
        {source.shape(), IsFloating(source.dtype()) ? DType::kFloat32 : DType::kInt32});
  }
  return sources;
}

void ExpectPyTorchsNumbers(const std::string& text, const NamedBlobs& stored,
                           const Setting& setting, const Matcher& matches,
                           const Matcher& output_matches = nullptr) {
  SCOPED_TRACE(text);
  const LoneLayer layer(ParseLayer(text), SourcesOf(stored), setting);
  const Bindings& blobs = layer.blobs();
  const Declaration& declared = layer.declared();
  const auto of = [&](const char* role, size_t i, const char* what = "") {
    return stored.at(role + std::to_string(i) + what);
  };
  ASSERT_EQ(blobs.device, setting.device);
  for (size_t i = 0; i < blobs.sources.size(); ++i)
    Put(of("source", i), declared.source_layout, *blobs.sources[i]);
  for (size_t i = 0; i < blobs.params.size(); ++i)
    Put(of("param", i), Layout::kPlanar, *blobs.params[i]);

  layer.Forward();
  if (stored.contains("loss")) {
    EXPECT_TRUE(matches(Blob::From<double>({}, {*layer.Mean("loss")}), stored.at("loss")));
  } else {
    EXPECT_TRUE((output_matches ? output_matches : matches)(OutputOf(layer), stored.at("output")));
    if (declared.outputs[0].view_of) {  // The planner passes a view's gradient on unchanged.
      const Blob dx = Reordered(of("source", 0, "_grad"), declared.source_layout, true);
      EXPECT_TRUE(matches(
          Reordered(stored.at("output_grad"), declared.output_layout, true).Reshaped(dx.shape()),
          dx));
      return;
    }
    Put(stored.at("output_grad"), declared.output_layout, *blobs.output_grads[0]);
  }
  layer.Backward();
  for (size_t i = 0; i < blobs.sources.size(); ++i) {
    if (!blobs.source_grads[i]) continue;
    EXPECT_TRUE(matches(Reordered(*blobs.source_grads[i], declared.source_layout, false),
                        of("source", i, "_grad")))
        << "source " << i;
  }
  for (size_t i = 0; i < blobs.params.size(); ++i) {
    EXPECT_TRUE(declared.params[i].state ? matches(*blobs.params[i], of("param", i, "_after"))
                                         : matches(*blobs.param_grads[i], of("param", i, "_grad")))
        << declared.params[i].name;
  }
}

// For results that are sums, whose errors follow their largest terms. Those are taken to be at
// least `least`, since terms may cancel.
Matcher Within(double share, double least = 1) {
  return [share, least](const Blob& actual, const Blob& expected) {
    double largest = least;
    for (const double value : expected.ToVector<double>())
      largest = std::max(largest, std::abs(value));
    return Near(actual, expected, share * largest);
  };
}

// A case of max pooling with each pixel's rank in place of its value, counted from the median.
// Rounding the values would make ties, which send a gradient elsewhere. Ranks are exact in 16 bits
// and have the same winners, so PyTorch's gradient holds for them.
NamedBlobs WithRanksForPixels(NamedBlobs stored) {
  std::vector<float> sorted = stored.at("source0").ToVector<float>();
  std::ranges::sort(sorted);
  for (const char* name : {"source0", "output"}) {
    std::vector<float> values = stored.at(name).ToVector<float>();
    for (float& value : values) {
      const auto median = sorted.begin() + std::ssize(sorted) / 2;
      value = static_cast<float>(std::ranges::lower_bound(sorted, value) - median);
    }
    const Blob ranks = Blob::From(stored.at(name).shape(), values);
    EXPECT_TRUE(Near(ranks.As(DType::kBFloat16), ranks, 0));
    stored[name] = ranks;
  }
  return stored;
}

using LayersAgainstPyTorch = DeviceTest;
LAMINA_ON_EACH_DEVICE(LayersAgainstPyTorch);

TEST_P(LayersAgainstPyTorch, OutputsAndGradientsMatch) {
  const TensorFile file = ReadReference("layers");
  ASSERT_GE(file.metadata.size(), 15);
  for (const auto& [name, text] : file.metadata) {
    ExpectPyTorchsNumbers(text, Under(file, name + "/"), {.device = &device()},
                          [](const Blob& actual, const Blob& expected) {
                            return expected.shape().rank() == 0
                                       ? Near(actual, expected, 2e-6)
                                       : Near(actual, expected, 2e-6, 1e-5);
                          });
  }
}

TEST_P(LayersAgainstPyTorch, SoDoThoseOfImagesAndSequences) {
  const TensorFile file = ReadReference("net_layers");
  ASSERT_GE(file.metadata.size(), 80);
  for (const auto& [name, text] : file.metadata) {
    const NamedBlobs stored = Under(file, name + "/");
    ExpectPyTorchsNumbers(text, stored, {.device = &device(), .libraries = false}, Within(1e-5));
    if (name.starts_with("convolution"))
      ExpectPyTorchsNumbers(text, stored, {.device = &device()}, Within(1e-5));
    if (name.starts_with("max"))
      ExpectPyTorchsNumbers(text, WithRanksForPixels(stored), {.device = &device()}, Within(1e-5),
                            Within(0));
    if (!InCudnn(text).empty())
      ExpectPyTorchsNumbers(InCudnn(text), stored, {.device = &device()}, Within(1e-5));
  }
}

TEST_P(LayersAgainstPyTorch, SoDoThoseOfPaddedSequences) {
  const TensorFile file = ReadReference("sequence_layers");
  ASSERT_GE(file.metadata.size(), 19);
  for (const auto& [name, text] : file.metadata) {
    const NamedBlobs stored = Under(file, name + "/");
    ExpectPyTorchsNumbers(text, stored, {.device = &device()}, Within(1e-5));
    ExpectPyTorchsNumbers(text, stored, {.device = &device(), .dtype = DType::kFloat64},
                          Within(1e-5));
    ExpectPyTorchsNumbers(text, stored, {.device = &device(), .allows_tf32 = true},
                          Within(16 * 0x1p-11));
    if (!InCudnn(text).empty())
      ExpectPyTorchsNumbers(InCudnn(text), stored, {.device = &device()}, Within(1e-5));
  }
}

TEST_P(LayersAgainstPyTorch, SoDoThoseThatResizePadAndSelect) {
  const TensorFile file = ReadReference("vision_layers");
  ASSERT_GE(file.metadata.size(), 74);
  for (const auto& [name, text] : file.metadata) {
    for (const bool libraries : {false, true}) {
      ExpectPyTorchsNumbers(text, Under(file, name + "/"),
                            {.device = &device(), .libraries = libraries}, Within(1e-5));
    }
  }
}

// Infinities and NaNs must be in the same places too.
TEST_P(LayersAgainstPyTorch, SoDoFormulasAtKinksAndExtremes) {
  const TensorFile file = ReadReference("formula_layers");
  ASSERT_GE(file.metadata.size(), 95);
  for (const auto& [name, text] : file.metadata) {
    ExpectPyTorchsNumbers(text, Under(file, name + "/"), {.device = &device()},
                          [](const Blob& actual, const Blob& expected) {
                            return Near(actual, expected, 5e-6, 1e-5);
                          });
  }
}

using Gpu = GpuTest;

// A 16-bit run rounds the sources, the params and each result: a few roundings of the largest
// value. A maximum rounds nothing on its way forward.
TEST_F(Gpu, LayersIn16BitsAreCloseToPyTorch) {
  const TensorFile file = ReadReference("net_layers");
  ASSERT_GE(file.metadata.size(), 80);
  for (const auto& [name, text] : file.metadata) {
    const bool maximum = name.starts_with("max");
    NamedBlobs stored = Under(file, name + "/");
    if (maximum) stored = WithRanksForPixels(stored);
    for (const auto& [dtype, rounding] :
         {std::pair(DType::kFloat16, 0x1p-11), std::pair(DType::kBFloat16, 0x1p-8)}) {
      if (!gpu().Computes(dtype)) continue;  // A T4 has no bf16.
      SCOPED_TRACE(NameOf(dtype));
      // The smallest gradients are about 0.03, and the bound must stay below them.
      const Matcher matches = Within(16 * rounding, 0.25);
      const Matcher output_matches = maximum ? Within(0) : matches;
      ExpectPyTorchsNumbers(text, stored, {.device = &gpu(), .dtype = dtype, .libraries = false},
                            matches, output_matches);
      if (!name.ends_with('0') || (InCudnn(text).empty() && !name.starts_with("convolution")))
        continue;
      ExpectPyTorchsNumbers(InCudnn(text).empty() ? text : InCudnn(text), stored,
                            {.device = &gpu(), .dtype = dtype}, matches, output_matches);
    }
  }
}

}  // namespace
}  // namespace lamina::test
