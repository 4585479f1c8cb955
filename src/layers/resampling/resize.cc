// Scales images, as PyTorch's interpolate without antialiasing.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/resampling/resampling.h"

namespace lamina {
namespace {

// Keys' cubic convolution, with the coefficient that PyTorch, OpenCV and ONNX use.
double CubicWeight(double distance) {
  constexpr double kA = -0.75;
  const double d = std::abs(distance);
  return d <= 1 ? ((kA + 2) * d - (kA + 3)) * d * d + 1 : kA * (((d - 5) * d + 8) * d - 4);
}

// `step` is the distance in the source between two pixels of the output.
std::vector<Tap> ResizeTaps(const ResizeProto& conf, int64_t in, double step, int64_t pixel) {
  const auto at = static_cast<double>(pixel);
  if (conf.method() == ResizeProto::NEAREST) {
    // The product must not be rounded to just below a whole number.
    return {{std::min(static_cast<int64_t>(at * step * (1 + 1e-12)), in - 1)}};
  }
  const double centre =
      conf.align_corners() || conf.asymmetric() ? at * step : (at + 0.5) * step - 0.5;
  const int64_t radius = conf.method() == ResizeProto::BILINEAR ? 1 : 2;
  const auto below = static_cast<int64_t>(std::floor(centre));
  std::vector<Tap> taps;
  for (int64_t position = below + 1 - radius; position <= below + radius; ++position) {
    const double distance = centre - static_cast<double>(position);
    const double weight = radius == 1 ? 1 - std::abs(distance) : CubicWeight(distance);
    if (weight != 0) taps.push_back({std::clamp<int64_t>(position, 0, in - 1), weight});
  }
  return taps;
}

class ResizeLayer : public Resampling<NeuronLayer> {
  Resampler::Rules Define(const LayerProto& conf, const Shape& x) const override {
    constexpr double kLongestSide = 1e7;
    const ResizeProto& own = conf.resize_conf();
    const bool sized = own.size_size() > 0;
    if (sized == (own.scale_size() > 0))
      Fail("it needs resize_conf with either size or scale, such as {{ scale: 2 }}");
    if (own.align_corners() && (own.asymmetric() || own.method() == ResizeProto::NEAREST))
      Fail("align_corners needs the method BILINEAR or BICUBIC, and no asymmetric");
    const int count = own.size_size() + own.scale_size();
    RequireSpatialAxes(x, sized ? "size" : "scale", count);
    Resampler::Rules rules;
    for (int axis = 2; axis < x.rank(); ++axis) {
      const int which = std::min(axis - 2, count - 1);
      const auto in = static_cast<double>(x[axis]);
      const double out = sized ? own.size(which) : std::floor(in * own.scale(which));
      if (out < 1 || out > kLongestSide)
        Fail("scale is {}, which makes a side of {} into one of {}", own.scale(which), in, out);
      double step = sized ? in / out : 1 / own.scale(which);
      if (own.align_corners()) step = out > 1 ? (in - 1) / (out - 1) : 0;
      for (int64_t pixel = 0; pixel < static_cast<int64_t>(out); ++pixel)
        rules.axes[axis].push_back(ResizeTaps(own, x[axis], step, pixel));
    }
    return rules;
  }

  // Runtimes round differently unless the sides grow by whole factors, and have cubic resizing only
  // for images.
  Values Export(GraphBuilder& graph, const Context& layer) const override {
    const ResizeProto& own = layer.conf.resize_conf();
    std::vector<float> scales{1, 1};
    bool whole = std::ranges::all_of(own.scale(), [](double s) { return s == std::floor(s); });
    for (int axis = 2; axis < layer.in().rank(); ++axis) {
      whole = whole && layer.out()[axis] % layer.in()[axis] == 0;
      scales.push_back(static_cast<float>(layer.out()[axis]) /
                       static_cast<float>(layer.in()[axis]));
    }
    if (!whole || layer.in().rank() != 4) return Resampling::Export(graph, layer);
    const bool nearest = own.method() == ResizeProto::NEAREST;
    return {graph.Op(
        "Resize", {layer.sources[0], "", graph.Constant(Blob::From({4}, scales))},
        {{"mode", nearest                                 ? "nearest"
                  : own.method() == ResizeProto::BILINEAR ? "linear"
                                                          : "cubic"},
         {"nearest_mode", "floor"},
         {"coordinate_transformation_mode", own.align_corners()           ? "align_corners"
                                            : nearest || own.asymmetric() ? "asymmetric"
                                                                          : "half_pixel"}})};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<ResizeLayer>(
      registry, "kResize",
      {.summary = "Scales images up or down: nearest, bilinear or bicubic (upsampling)",
       .settings = {"resize_conf"}});
}

}  // namespace lamina
