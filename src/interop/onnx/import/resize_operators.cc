#include <fmt/ranges.h>

#include <cmath>

#include "base/fail.h"
#include "interop/onnx/import/operators.h"

namespace lamina::importing {
namespace {

struct ResizedAxis {
  int64_t in, out;
  double scale;
};

struct Resizing {
  std::vector<ResizedAxis> axes;
  bool by_scales;
  std::string coordinates, rounding;
};

Resizing ReadResizing(const Node& node) {
  const Shape shape = node.ShapeAt(0);
  const bool is_old = node.file.opset() < 11;
  const size_t scales_at = is_old ? 1 : 2;
  Resizing own{{},
               !node.Has(3) || node.ShapeAt(3).size() == 0,
               is_old ? "asymmetric" : node.Text("coordinate_transformation_mode", "half_pixel"),
               is_old ? "floor" : node.Text("nearest_mode", "round_prefer_floor")};
  for (const int64_t extent : shape.dims()) own.axes.push_back({extent, extent, 1});
  const onnx::AttributeProto* listed = node.Attribute("scales");
  const std::vector<double> given =
      listed != nullptr ? std::vector<double>(listed->floats().begin(), listed->floats().end())
                        : node.ConstantAt(own.by_scales ? scales_at : 3).values();
  const Dims named = node.Ints("axes", Sequence(shape.rank()));
  if (given.size() != named.size()) Fail("it needs a scale or a size for each axis");
  for (size_t i = 0; i < given.size(); ++i) {
    ResizedAxis& axis = own.axes[ResolveAxis(named[i], shape.rank())];
    const auto in = static_cast<double>(axis.in);
    axis.scale = own.by_scales ? given[i] : given[i] / in;
    axis.out = Constant(own.by_scales ? static_cast<float>(in * given[i]) : given[i]).Integers()[0];
    if (axis.out < 1 || axis.in < 1) Fail("it leaves nothing of axis {}", named[i]);
  }
  return own;
}

Dims NearestPositions(const Resizing& own, const ResizedAxis& axis) {
  Dims positions = Sequence(axis.out);
  for (int64_t& position : positions) {
    const auto i = static_cast<double>(position);
    double at = own.coordinates == "asymmetric" ? i / axis.scale : (i + 0.5) / axis.scale - 0.5;
    if (own.coordinates == "align_corners")
      at = i * static_cast<double>(axis.in - 1) /
           static_cast<double>(std::max<int64_t>(axis.out - 1, 1));
    if (own.coordinates == "pytorch_half_pixel" && axis.out == 1) at = 0;
    at = static_cast<float>(at);  // So that a tie stays one.
    at = own.rounding == "floor"               ? std::floor(at)
         : own.rounding == "ceil"              ? std::ceil(at)
         : own.rounding == "round_prefer_ceil" ? std::floor(at + 0.5)
                                               : std::ceil(at - 0.5);
    position = static_cast<int64_t>(std::clamp(at, 0.0, static_cast<double>(axis.in - 1)));
  }
  return positions;
}

// Whether it repeats each pixel of images a whole number of times.
bool RepeatsPixels(const Term& x, const Resizing& own) {
  if (x.constant || x.rank() != 4 || UnitAxis(x.shape, x.batch) != 0) return false;
  for (size_t a = 0; const ResizedAxis& axis : own.axes) {
    const int64_t factor = a++ < 2 ? 1 : std::max<int64_t>(axis.out / axis.in, 1);
    Dims positions = Sequence(axis.in * factor);
    for (int64_t& position : positions) position /= factor;
    if (positions != NearestPositions(own, axis)) return false;
  }
  return true;
}

Values ImportResize(const Node& node) {
  const Resizing own = ReadResizing(node);
  const std::string mode = node.Text("mode", "nearest");
  Value x = node.Input(0);
  if (mode == "nearest" && !RepeatsPixels(*x, own)) {
    for (int a = 0; const ResizedAxis& axis : own.axes)
      x = Select(node.net, x, a++, NearestPositions(own, axis));
    return {x};
  }
  const Shape row = ImageRow(*x, 1, 2);
  if (own.axes[0].scale != 1 || own.axes[1].scale != 1)
    Fail("Lamina interpolates only along the axes after the channels");
  Dims sizes;
  std::vector<double> scales;
  bool is_exact = true;
  for (const ResizedAxis& axis : std::span(own.axes).subspan(2)) {
    if (own.coordinates == "pytorch_half_pixel" && axis.out == 1 && axis.in > 1)
      Fail("Lamina does not support pytorch_half_pixel for a side of 1");
    sizes.push_back(axis.out);
    scales.push_back(axis.scale);
    is_exact = is_exact &&
               std::abs(static_cast<double>(axis.in) * axis.scale / static_cast<double>(axis.out) -
                        1) < 1e-6;
  }
  std::string settings = is_exact || mode == "nearest" ? fmt::format("size: {}", sizes)
                                                       : fmt::format("scale: {}", scales);
  if (mode != "nearest") {
    settings += mode == "cubic" ? " method: BICUBIC" : " method: BILINEAR";
    if (own.coordinates == "align_corners" || own.coordinates == "asymmetric")
      settings += fmt::format(" {}: true", own.coordinates);
  }
  const Shape out = Shape(sizes).Batched(row[0]);
  const int layer =
      node.net.Add(kResize, {LayerOf(node.net, x, row)}, out, "resize_conf { " + settings + " }");
  return {OutputOf(layer, out.Batched(1), x->batch)};
}

}  // namespace

void AddResizeOperators(Operators& all) {
  all["Upsample"] = {ImportResize, {"mode=nearest|linear", "scales"}};
  all["Resize"] = {
      ImportResize,
      {"mode=nearest|linear|cubic",
       "coordinate_transformation_mode=half_pixel|pytorch_half_pixel|align_corners|asymmetric",
       "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil", "cubic_coeff_a=-0.75",
       "exclude_outside=0", "antialias=0", "keep_aspect_ratio_policy=stretch",
       "extrapolation_value", "axes"}};
}

}  // namespace lamina::importing
