// Convolution, pooling and padding.
#include <fmt/ranges.h>

#include <cmath>

#include "base/fail.h"
#include "interop/onnx/import/operators.h"

namespace lamina::importing {
namespace {

// A window's path along one axis.
struct WindowAxis {
  int64_t in, kernel, stride, dilation, before, after;

  int64_t span() const { return (kernel - 1) * dilation + 1; }
  int64_t out() const { return (in + before + after - span()) / stride + 1; }
};
using WindowAxes = std::vector<WindowAxis>;

Dims Each(const WindowAxes& axes, const auto& field) {
  Dims numbers;
  for (const WindowAxis& axis : axes) numbers.push_back(std::invoke(field, axis));
  return numbers;
}

// " stride: 2", or " stride_y: 2 stride_x: 1". It is empty if all have the usual value.
std::string AxisSetting(const char* name, const Dims& numbers, int64_t usual) {
  if (numbers.front() != numbers.back())
    return fmt::format(" {0}_y: {1} {0}_x: {2}", name, numbers[0], numbers[1]);
  return numbers[0] == usual ? "" : fmt::format(" {}: {}", name, numbers[0]);
}

std::string WindowSettings(const WindowAxes& axes, int64_t usual_stride) {
  return AxisSetting("kernel", Each(axes, &WindowAxis::kernel), 0) +
         AxisSetting("stride", Each(axes, &WindowAxis::stride), usual_stride) +
         AxisSetting("pad", Each(axes, &WindowAxis::before), 0) +
         AxisSetting("dilation", Each(axes, &WindowAxis::dilation), 1) +
         (axes.size() == 1 ? " dimensions: 1" : "");
}

// Gives the odd one to the end, or for SAME_LOWER to the start.
void SharePadding(const Node& node, int64_t total, WindowAxis& axis) {
  const int64_t half = total >= 0 ? total / 2 : (total - 1) / 2;
  axis.before = node.Text("auto_pad", "") == "SAME_UPPER" ? half : total - half;
  axis.after = total - axis.before;
}

WindowAxes ReadWindow(const Node& node, const Shape& row, const Dims& kernel) {
  constexpr int64_t kLargest = 65535;
  const size_t count = row.rank() - 1;
  const Dims strides = node.Ints("strides", Dims(count, 1)),
             dilations = node.Ints("dilations", Dims(count, 1));
  const Dims pads = node.Ints("pads", Dims(2 * count, 0));
  if (kernel.size() != count || strides.size() != count || dilations.size() != count ||
      pads.size() != 2 * count)
    Fail("its kernel, strides, dilations and pads do not suit rows of {}", row.ToString());
  WindowAxes axes;
  for (size_t i = 0; i < count; ++i) {
    if (std::min({kernel[i], strides[i], dilations[i], pads[i] + 1, pads[count + i] + 1}) < 1 ||
        std::max({kernel[i], strides[i], dilations[i]}) > kLargest)
      Fail(
          "its kernel, strides and dilations must lie in [1, {}], and its pads may not be negative",
          kLargest);
    axes.push_back(
        {row.dims()[i + 1], kernel[i], strides[i], dilations[i], pads[i], pads[count + i]});
  }
  return axes;
}

// The same, with the padding that auto_pad asks for.
WindowAxes ReadPaddedWindow(const Node& node, const Shape& row, const Dims& kernel) {
  WindowAxes axes = ReadWindow(node, row, kernel);
  for (WindowAxis& axis : axes) {
    if (node.Text("auto_pad", "").starts_with("SAME"))
      SharePadding(
          node,
          std::max<int64_t>((axis.in - 1) / axis.stride * axis.stride + axis.span() - axis.in, 0),
          axis);
    if (axis.in + axis.before + axis.after < axis.span())
      Fail("its window is larger than its input");
  }
  return axes;
}

// `before` and `after` are for the last axes of the source's row.
int AddPadding(NetBuilder& net, int source, const Dims& before, const Dims& after,
               const std::string& more = "") {
  Dims dims = net.layer(source).row.dims();
  bool pads = false;
  for (size_t i = 0; i < before.size(); ++i) {
    dims[dims.size() - before.size() + i] += before[i] + after[i];
    pads = pads || before[i] != 0 || after[i] != 0;
  }
  if (!pads) return source;
  return net.Add(kPad, {source}, Shape(dims),
                 fmt::format("pad_conf {{ before: {} after: {} {} }}", before, after, more));
}

// Moves the window's padding into a layer of its own.
int PadFirst(NetBuilder& net, int source, WindowAxes& axes, const std::string& more = "") {
  const int padded = AddPadding(net, source, Each(axes, &WindowAxis::before),
                                Each(axes, &WindowAxis::after), more);
  for (WindowAxis& axis : axes)
    axis.in += std::exchange(axis.before, 0) + std::exchange(axis.after, 0);
  return padded;
}

bool IsSymmetric(const WindowAxes& axes) {
  return Each(axes, &WindowAxis::before) == Each(axes, &WindowAxis::after);
}

Dims KernelOf(const Constant& weight, const Shape& row) {
  const Dims& dims = weight.shape().dims();
  if (weight.shape().rank() != row.rank() + 1)
    Fail("filters of {} do not suit rows of {}", weight.shape().ToString(), row.ToString());
  return {dims.begin() + 2, dims.end()};
}

int AddConvolution(const Node& node, LayerType type, int source, const Shape& row,
                   const std::string& window) {
  const int64_t groups = node.Int("group", 1);
  const int layer =
      node.net.Add(type, {source}, row,
                   fmt::format("convolution_conf {{ num_filters: {}{} {} }}", row[0], window,
                               groups == 1 ? "" : fmt::format("groups: {}", groups)));
  node.net.AddParam(layer, "weight", node.ConstantAt(1));
  if (node.Has(2)) node.net.AddParam(layer, "bias", node.ConstantAt(2));
  node.net.layer(layer).channel_axis = 0;
  return layer;
}

Value ImagesOf(const Node& node, int layer) {
  return OutputOf(layer, node.net.layer(layer).row.Batched(1), node.Input(0)->batch);
}

Values ImportConv(const Node& node) {
  const Shape row = ImageRow(*node.Input(0), 1, 2);
  const Constant& weight = node.ConstantAt(1);
  WindowAxes axes = ReadPaddedWindow(node, row, KernelOf(weight, row));
  int source = LayerOf(node.net, node.Input(0), row);
  if (!IsSymmetric(axes)) source = PadFirst(node.net, source, axes);
  const Shape out = Shape(Each(axes, &WindowAxis::out)).Batched(weight.shape()[0]);
  return {ImagesOf(node, AddConvolution(node, kConvolution, source, out, WindowSettings(axes, 1)))};
}

Values ImportConvTranspose(const Node& node) {
  const Shape row = ImageRow(*node.Input(0), 1, 2);
  const Constant& weight = node.ConstantAt(1);
  WindowAxes axes = ReadWindow(node, row, KernelOf(weight, row));
  Dims extra = node.Ints("output_padding", Dims(axes.size(), 0));
  const Dims wanted = node.Ints("output_shape");
  if (extra.size() != axes.size() || (!wanted.empty() && wanted.size() != axes.size()))
    Fail("its output_padding and output_shape need a number for each axis");
  Dims out, cut_before, cut_after;
  for (size_t i = 0; WindowAxis & axis : axes) {
    const int64_t whole = (axis.in - 1) * axis.stride + axis.span();
    if (!wanted.empty() || node.Text("auto_pad", "").starts_with("SAME")) {
      const int64_t surplus =
          whole + extra[i] - (wanted.empty() ? axis.in * axis.stride : wanted[i]);
      extra[i] += std::max<int64_t>(-surplus, 0);
      SharePadding(node, std::max<int64_t>(surplus, 0), axis);
    }
    // The layer cuts as much from each end, and a kPad cuts the rest.
    const int64_t both = std::min(axis.before, axis.after);
    cut_before.push_back(both - std::exchange(axis.before, both));
    cut_after.push_back(both - axis.after);
    out.push_back(whole + extra[i++] - 2 * both);
  }
  const int layer =
      AddConvolution(node, kTransposedConvolution, LayerOf(node.net, node.Input(0), row),
                     Shape(out).Batched(Shape{weight.shape()[1], node.Int("group", 1)}.size()),
                     WindowSettings(axes, 1) + AxisSetting("output_pad", extra, 0));
  return {ImagesOf(node, AddPadding(node.net, layer, cut_before, cut_after))};
}

// With ceil_mode, a last window may hang over the padding, if it starts before that.
int64_t PooledSize(const WindowAxis& axis, bool ceil_mode) {
  const bool has_rest = (axis.in + axis.before + axis.after - axis.span()) % axis.stride != 0;
  return axis.out() +
         (ceil_mode && has_rest && axis.out() * axis.stride < axis.in + axis.before ? 1 : 0);
}

// What turns the means of whole windows into those of the pixels that count.
Constant MeanCorrections(const WindowAxes& axes, const Shape& out, bool counts_padding) {
  return Constant::Make(out, 0, [&](int64_t i) {
    double factor = 1;
    for (int a = out.rank(); a-- > 0; i /= out[a]) {
      const WindowAxis& axis = axes[a];
      const int64_t first = i % out[a] * axis.stride - axis.before;
      const int64_t counted =
          std::min(first + axis.kernel, axis.in + (counts_padding ? axis.after : 0)) -
          (counts_padding ? first : std::max<int64_t>(first, 0));
      factor *=
          static_cast<double>(axis.kernel) / static_cast<double>(std::max<int64_t>(counted, 1));
    }
    return factor;
  });
}

Values ImportPooling(bool averages, const Node& node) {
  const Shape row = ImageRow(*node.Input(0), 1, 2);
  const WindowAxes given = ReadPaddedWindow(node, row, node.Ints("kernel_shape"));
  const bool ceil_mode = node.Int("ceil_mode", 0) != 0,
             counts_padding = node.Int("count_include_pad", 0) != 0;
  const Shape out(Each(given, [&](const WindowAxis& axis) { return PooledSize(axis, ceil_mode); }));
  const auto pooled = [&](int source, const WindowAxes& axes, const std::string& more) {
    return ImagesOf(
        node, node.net.Add(kPooling, {source}, out.Batched(row[0]),
                           fmt::format("pooling_conf {{ pool: {}{}{} }}", averages ? "AVG" : "MAX",
                                       WindowSettings(axes, 0), more)));
  };
  const int source = LayerOf(node.net, node.Input(0), row);
  if (IsSymmetric(given) && std::ranges::all_of(given, [](const WindowAxis& axis) {
        return axis.before < axis.kernel;
      })) {
    return {pooled(source, given,
                   std::string(ceil_mode ? " ceil_mode: true" : "") +
                       (averages && !counts_padding ? " count_padding: false" : ""))};
  }
  WindowAxes axes = given;
  for (int a = 0; WindowAxis & axis : axes)
    axis.after = (out[a++] - 1) * axis.stride + axis.kernel - axis.in - axis.before;
  // A copy of the edge cannot change a maximum.
  const int padded = PadFirst(node.net, source, axes, averages ? "" : "mode: REPLICATE");
  const Value y = pooled(padded, axes, "");
  if (!averages) return {y};
  return {Apply(node.net, kProduct, {y, ValueOf(MeanCorrections(given, out, counts_padding))})};
}

Values ImportGlobalPooling(const Function& function, const Node& node) {
  std::set<int> axes;
  for (int axis = 2; axis < node.Input(0)->rank(); ++axis) axes.insert(axis);
  return {Reduce(node.net, function, node.Input(0), axes)};
}

Values ImportPad(const Node& node) {
  static const std::map<std::string, std::string> kModes{{"constant", "CONSTANT"},
                                                         {"reflect", "REFLECT"},
                                                         {"edge", "REPLICATE"},
                                                         {"wrap", "CIRCULAR"}};
  Value x = node.Input(0);
  const Dims axes = node.IntsOrInput("axes", 3, Sequence(x->rank())),
             pads = node.IntsOrInput("pads", 1);
  if (pads.size() != 2 * axes.size()) Fail("it needs two pads for each axis");
  Dims before(x->rank()), after(x->rank()), dims = x->shape.dims();
  int first = x->rank();
  for (size_t i = 0; i < axes.size(); ++i) {
    if (pads[i] == 0 && pads[axes.size() + i] == 0) continue;
    const int axis = ResolveAxis(axes[i], x->rank());
    RequireNoBatch(*x, axis, axis + 1);
    // Negative pads cut first, so that nothing that is cut is reflected.
    before[axis] = std::max<int64_t>(pads[i], 0);
    after[axis] = std::max<int64_t>(pads[axes.size() + i], 0);
    dims[axis] = x->shape[axis] + pads[i] + pads[axes.size() + i];
    x = Select(node.net, x, axis,
               Sequence(dims[axis] - before[axis] - after[axis], before[axis] - pads[i]));
    first = std::min(first, axis);
  }
  if (first == x->rank()) return {x};
  const std::string& mode = kModes.at(node.Text("mode", "constant"));
  const double value = node.Has(2) ? node.ConstantAt(2).Number() : node.Real("value", 0);
  const Shape row = first > 0 && x->shape[0] == 1 ? x->shape.Row() : x->shape;
  const int layer =
      AddPadding(node.net, LayerOf(node.net, x, row), {before.begin() + first, before.end()},
                 {after.begin() + first, after.end()},
                 mode != "CONSTANT" ? "mode: " + mode
                 : value != 0       ? "value: " + NumberText(std::clamp(value, -kHuge, kHuge))
                                    : "");
  return {OutputOf(layer, Shape(dims), x->batch)};
}

}  // namespace

void AddWindowOperators(Operators& all) {
  constexpr std::string_view kAutoPad = "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER";
  all["Conv"] = {ImportConv, {kAutoPad, "dilations", "group", "kernel_shape", "pads", "strides"}};
  all["ConvTranspose"] = {ImportConvTranspose,
                          {kAutoPad, "dilations", "group", "kernel_shape", "pads", "strides",
                           "output_padding", "output_shape"}};
  all["MaxPool"] = {
      std::bind_front(ImportPooling, false),
      {kAutoPad, "ceil_mode", "dilations=1", "kernel_shape", "pads", "storage_order", "strides"}};
  all["AveragePool"] = {std::bind_front(ImportPooling, true),
                        {kAutoPad, "ceil_mode", "count_include_pad", "dilations=1", "kernel_shape",
                         "pads", "strides"}};
  all["GlobalAveragePool"] = {std::bind_front(ImportGlobalPooling, std::cref(kMeanOver))};
  all["GlobalMaxPool"] = {std::bind_front(ImportGlobalPooling, std::cref(kMaxOver))};
  all["Pad"] = {ImportPad, {"mode=constant|reflect|edge|wrap", "pads", "value"}};
}

}  // namespace lamina::importing
