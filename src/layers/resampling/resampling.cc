#include "layers/resampling/resampling.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "ops/copy.h"

namespace lamina {
namespace {

AxisMap TransposedMap(const AxisMap& map, int64_t in) {
  AxisMap transposed(in);
  for (int64_t out = 0; out < std::ssize(map); ++out) {
    for (const Tap& tap : map[out]) transposed[tap.position].push_back({out, tap.weight});
  }
  return transposed;
}

bool IsRange(const AxisMap& map) {
  return std::ranges::all_of(map, [&](const std::vector<Tap>& taps) {
    return taps.size() == 1 && taps[0].weight == 1 &&
           taps[0].position == map[0][0].position + (&taps - map.data());
  });
}

bool KeepsAxis(const AxisMap& map, int64_t in) { return std::ssize(map) == in && IsRange(map); }

// The positions of each output's taps, in rows of equal length. A short row repeats its last.
Blob TapPositions(const AxisMap& map) {
  const auto longest = std::ssize(std::ranges::max(map, {}, &std::vector<Tap>::size));
  std::vector<int64_t> positions;
  for (const std::vector<Tap>& taps : map) {
    for (int64_t i = 0; i < longest; ++i)
      positions.push_back(taps[std::min(i, std::ssize(taps) - 1)].position);
  }
  return Blob::From({std::ssize(map), longest}, positions);
}

Blob DenseMatrix(const AxisMap& map, int64_t in) {
  Blob matrix({std::ssize(map), in});
  for (int64_t out = 0; out < std::ssize(map); ++out) {
    for (const Tap& tap : map[out])
      matrix.data<float>()[out * in + tap.position] += static_cast<float>(tap.weight);
  }
  return matrix;
}

}  // namespace

Resampler::DeviceTaps::DeviceTaps(const AxisMap& map, int64_t in, DType dtype) : in_(in) {
  std::vector<int32_t> starts{0}, positions;
  std::vector<double> weights;
  for (const std::vector<Tap>& taps : map) {
    for (const Tap& tap : taps) {
      positions.push_back(static_cast<int32_t>(tap.position));
      weights.push_back(tap.weight);
    }
    starts.push_back(static_cast<int32_t>(positions.size()));
  }
  starts_ = DeviceConstant(Blob::From({std::ssize(starts)}, starts));
  positions_ = DeviceConstant(Blob::From({std::ssize(positions)}, positions));
  weights_ = DeviceConstant(Blob::From({std::ssize(weights)}, weights).As(dtype));
}

AxisTaps Resampler::DeviceTaps::On(Device& device) {
  return {in_, starts_.BlobOn(device), positions_.BlobOn(device), weights_.BlobOn(device)};
}

void Resampler::Setup(Rules rules, SetupContext& net) {
  const Shape& x = net.source(0).shape;
  rules_ = std::move(rules);
  std::erase_if(rules_.axes,
                [&](const auto& axis) { return KeepsAxis(axis.second, x[axis.first]); });
  std::vector<int> order(x.rank());  // Of the axes in memory.
  std::iota(order.begin(), order.end(), 0);
  if (net.KeepLayout() == Layout::kChannelsLast && x.rank() > 2)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  net.GradientReads(Reads::kNothing);
  if (rules_.axes.empty()) return void(net.AddView(0, x));

  const DType master = MasterType(net.dtype());
  std::vector<int64_t> dims = x.dims();
  for (auto axis = order.begin(); axis != order.end(); ++axis) {
    if (!rules_.axes.contains(*axis)) continue;
    if (!stages_.empty()) net.AddScratch({Shape(dims), net.dtype()});
    const bool pair = axis + 1 != order.end() && rules_.axes.contains(axis[1]);
    const AxisMap down = pair ? rules_.axes[*axis] : AxisMap{{Tap{0}}};
    const int64_t height = pair ? std::exchange(dims[*axis++], std::ssize(down)) : 1;
    const AxisMap& across = rules_.axes[*axis];
    const int64_t width = std::exchange(dims[*axis], std::ssize(across));
    if (std::max(height * width, std::ssize(down) * std::ssize(across)) > INT32_MAX)
      Fail("an image may have at most 2^31 - 1 pixels");
    int64_t inner = 1;
    for (auto later = axis + 1; later != order.end(); ++later) inner *= dims[*later];
    if (rules_.axes.size() == 1 && !rules_.takes_max && IsRange(across)) {
      range_ = {across[0][0].position * inner, std::ssize(across) * inner, width * inner};
      break;
    }
    stages_.push_back({{down, height, master},
                       {across, width, master},
                       {TransposedMap(down, height), std::ssize(down), master},
                       {TransposedMap(across, width), std::ssize(across), master},
                       inner});
  }
  net.AddOutput(Shape(dims));
  if (rules_.takes_max) net.AddSaved({Shape(dims), DType::kInt32});
}

void Resampler::Forward(const Pass& pass) {
  using enum ResampleOp::Mode;
  if (range_) {
    const auto [begin, width, stride] = *range_;
    return RunOp(CopyRunsOp{{pass.output(0).size() / width, width, stride, width},
                            ElementsFrom(pass.source(0), begin),
                            pass.output(0)});
  }
  Device& device = pass.device();
  const int last = static_cast<int>(stages_.size()) - 1;
  for (int i = 0; i <= last; ++i) {
    Stage& stage = stages_[i];
    RunOp(ResampleOp{rules_.takes_max ? kMax : kWeightedSum, stage.y.On(device), stage.x.On(device),
                     stage.inner, rules_.fill, i == 0 ? pass.source(0) : pass.buffer(i - 1),
                     rules_.takes_max ? pass.buffer(0) : NoBlob(),
                     i == last ? pass.output(0) : pass.buffer(i)});
  }
}

void Resampler::RangeGradient(const Range& taken, const Blob& dy, const Blob& dx) const {
  const auto [begin, width, stride] = taken;
  const int64_t rows = dy.size() / width;
  RunOp(CopyRunsOp{{rows, width, width, stride}, dy, ElementsFrom(dx, begin), adds_});
  if (adds_) return;
  for (const auto& [first, end] : {std::pair{int64_t{0}, begin}, {begin + width, stride}}) {
    if (first < end)
      RunOp(CopyRunsOp{{rows, end - first, 0, stride}, NoBlob(), ElementsFrom(dx, first)});
  }
}

void Resampler::Backward(const Pass& pass) {
  using enum ResampleOp::Mode;
  if (range_) return RangeGradient(*range_, pass.output_grad(0), pass.source_grad(0));
  Device& device = pass.device();
  const int last = static_cast<int>(stages_.size()) - 1;
  for (int i = last; i >= 0; --i) {
    Stage& stage = stages_[i];
    RunOp(ResampleOp{rules_.takes_max ? kMaxGradient : kWeightedSum, stage.transposed_y.On(device),
                     stage.transposed_x.On(device), stage.inner, 0,
                     i == last ? pass.output_grad(0) : pass.buffer(i),
                     rules_.takes_max ? pass.buffer(0) : NoBlob(),
                     i == 0 ? pass.source_grad(0) : pass.buffer(i - 1)});
  }
}

GraphBuilder::Value Resampler::Export(GraphBuilder& graph, const Exportable::Context& layer) const {
  GraphBuilder::Value value = layer.sources[0];
  for (const auto& [axis, map] : rules_.axes) {
    const Blob positions = TapPositions(map);
    const GraphBuilder::Attributes along{{"axis", int64_t{axis}}};
    if (positions.shape()[1] == 1) {
      value = graph.Op("Gather", {value, graph.Constant(positions.Reshaped({positions.size()}))},
                       along);
    } else if (rules_.takes_max) {
      value = graph.Op("ReduceMax", {graph.Op("Gather", {value, graph.Constant(positions)}, along)},
                       {{"axes", GraphBuilder::Ints{axis + 1}}, {"keepdims", int64_t{0}}});
    } else if (const int64_t in = layer.in()[axis]; axis + 1 == layer.in().rank()) {
      value = graph.Op(
          "MatMul", {value, graph.Constant(DenseMatrix(TransposedMap(map, in), std::ssize(map)))});
    } else {
      value = graph.Op("MatMul", {graph.Constant(DenseMatrix(map, in)), value});
    }
  }
  return value;
}

void RequireSpatialAxes(const Shape& x, const char* setting, int count) {
  if (x.rank() != 3 && x.rank() != 4)
    Fail("it needs [batch, channels, height, width], or [batch, channels, length]");
  if (count > 1 && count != x.rank() - 2) {
    Fail("{} has {}, and its source has {} after the channels", setting, Plural(count, "value"),
         x.rank() == 3 ? "1 axis" : "2 axes");
  }
}

}  // namespace lamina
