// The filters are the eigenvectors of the patches' second moments, from the largest eigenvalue
// down, each divided by the root of its eigenvalue. Their negatives follow, so that a rectifier
// after them loses nothing.
#include "train/whitening.h"

#include <cmath>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "lamina/ops.h"
#include "layers/connection/change_layout.h"

// LAPACK's, which OpenBLAS includes. The last two are the lengths of Fortran's strings.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void dsyev_(const char* job, const char* triangle, const int* n, double* a,
                       const int* lda, double* eigenvalues, double* work, const int* work_size,
                       int* status, size_t, size_t);

namespace lamina {
namespace {

constexpr int64_t kMostDepth = 2048;

// [patches, channels * taps], from places that are spread evenly over the images, and scaled as the
// input layer scales them.
Blob SamplePatches(const Blob& images, const Shape& image, const Shape& filter,
                   const StoreProto& store) {
  constexpr int64_t kImages = 2000, kNumbers = 1 << 20;
  const int64_t channels = filter[0], tall = filter.rank() > 2 ? filter[1] : 1, wide = filter[-1];
  const int64_t width = image[-1], height = image.size() / channels / width;
  if (tall > height || wide > width) Fail("kWhiteningInit needs filters no larger than the images");
  const int64_t count = std::min(images.shape()[0], kImages);
  const int64_t each = std::max<int64_t>(kNumbers / filter.size(), 32 * filter.size()) / count + 1;
  const Blob patches({count * each, filter.size()}, DType::kFloat64);
  const Random random(0);
  double* to = patches.data<double>();
  for (int64_t i = 0; i < count; ++i) {
    const auto pixels = images.Rows(i * images.shape()[0] / count, 1).ToVector<double>();
    for (int64_t patch = i * each; patch < (i + 1) * each; ++patch) {
      const uint64_t top = random.Bits(2 * patch) % (height - tall + 1);
      const uint64_t left = random.Bits(2 * patch + 1) % (width - wide + 1);
      for (int c = 0; c < channels; ++c) {
        const double mean =
            store.channel_mean().empty() ? store.mean_value() : store.channel_mean(c);
        const double spread =
            store.channel_std().empty() ? store.std_value() : store.channel_std(c);
        for (int64_t tap = 0; tap < tall * wide; ++tap)
          *to++ =
              (pixels[(c * height + top + tap / wide) * width + left + tap % wide] - mean) / spread;
      }
    }
  }
  return patches;
}

std::vector<float> WhiteningFilters(const Blob& patches, int64_t filters, double factor) {
  constexpr double kEpsilon = 5e-4;  // It bounds the gain on directions in which nothing varies.
  const int depth = static_cast<int>(patches.shape()[1]);
  const Blob vectors({depth, depth}, DType::kFloat64);
  ops::MatMul(patches, patches, vectors, ops::Transpose::kA,
              {{}, 1 / static_cast<double>(patches.shape()[0])});
  const int work_size = 8 * depth;
  std::vector<double> variances(depth), work(work_size);
  int status = 0;
  dsyev_("V", "U", &depth, vectors.data<double>(), &depth, variances.data(), work.data(),
         &work_size, &status, 1, 1);
  if (status != 0)
    Fail("kWhiteningInit found no eigenvectors; the images' values may be too large");
  const int64_t half = (filters + 1) / 2;
  std::vector<float> values;
  for (int64_t filter = 0; filter < filters; ++filter) {
    const int64_t rank = depth - 1 - filter % half;
    const double gain = (filter < half ? factor : -factor) / std::sqrt(variances[rank] + kEpsilon);
    for (const double value : vectors.span<double>().subspan(rank * depth, depth))
      values.push_back(static_cast<float>(gain * value));
  }
  return values;
}

// Which input layer makes the tensor, in whatever layout, or -1.
int InputOf(const Plan& plan, int tensor) {
  for (const Node& node : plan.nodes) {
    if (node.outputs.empty() || node.outputs[0] != tensor) continue;
    if (node.spec->type == ChangeLayoutLayer::kType) return InputOf(plan, node.sources[0]);
    if (node.spec->role == Role::kInput) return plan.tensors[tensor].input;
  }
  return -1;
}

void Whiten(const Plan& plan, const Node& node, Param& param, std::span<const Dataset> data) {
  const LayerProto& conf = node.spec->conf;
  const int input = InputOf(plan, node.sources[0]);
  if ((conf.type() != kConvolution && conf.type() != kCudnnConv) || input < 0) {
    Fail("kWhiteningInit is for the weight of a kConvolution whose source is an input layer");
  }
  const ConvolutionProto& own = conf.convolution_conf();
  if (own.groups() > 1 || own.dilation() * own.dilation_x() * own.dilation_y() > 1)
    Fail("kWhiteningInit needs a convolution without groups or dilation");
  const int64_t filters = param.shape[0], depth = param.shape.row_size();
  if (filters > 2 * depth || depth > kMostDepth) {
    Fail(
        "kWhiteningInit makes at most twice as many filters as each has weights, which may be {}; "
        "here {} filters have {} each",
        kMostDepth, filters, depth);
  }
  const StoreProto& store = plan.spec.Inputs()[input]->conf.store_conf();
  const Blob& images = data[input].features;
  if (images.empty())
    Fail(
        "kWhiteningInit needs the images in memory; give the input store_conf {{ stream: false }}");
  if (store.has_mean_file() || store.has_std_file())
    Fail("kWhiteningInit cannot follow mean_file or std_file; use channel_mean and channel_std");
  const Shape image = plan.inputs[input].features.shape.Row();
  param.from_data = WhiteningFilters(SamplePatches(images, image, param.shape.Row(), store),
                                     filters, param.conf.init().value());
}

}  // namespace

void FindWhiteningFilters(const NeuralNet& net, std::span<const Dataset> data) {
  const Plan& plan = net.plan();
  for (const Node& node : plan.nodes) {
    for (Param* param : node.params) {
      if (param->conf.init().type() != kWhiteningInit || !param->from_data.empty()) continue;
      At(param->place, [&] { Whiten(plan, node, *param, data); });
    }
  }
}

}  // namespace lamina
