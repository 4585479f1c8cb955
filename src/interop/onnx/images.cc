#include "interop/onnx/layers.h"
#include "layers/neuron/windows.h"

namespace lamina::exporting {
namespace {

Value WithChannels(Graph& graph, const LayerView& layer) {
  return layer.in().rank() == 4 ? layer.sources[0]
                                : graph.Reshape(layer.sources[0], layer.in().Row().Batched(1));
}

Window WindowOf(const LayerView& layer, const auto& conf) {
  Window window{0, 0, {layer.in()[-2], layer.out()[-2]}, {layer.in()[-1], layer.out()[-1]}};
  ReadWindow(conf, window);
  return window;
}

}  // namespace

Value ExportConvolution(Graph& graph, const LayerView& layer) {
  const ConvolutionProto& own = layer.conf().convolution_conf();
  const auto [images, channels, y, x] = WindowOf(layer, own);
  std::vector<Value> operands{WithChannels(graph, layer)};
  for (const Blob& param : layer.params) operands.push_back(graph.Constant(param));
  return graph.Op("Conv", operands,
                  {{"kernel_shape", Ints{y.kernel, x.kernel}},
                   {"strides", Ints{y.stride, x.stride}},
                   {"pads", Ints{y.pad, x.pad, y.pad, x.pad}},
                   {"dilations", own.has_dilation() ? Ints(2, own.dilation())
                                                    : Ints{own.dilation_y(), own.dilation_x()}},
                   {"group", int64_t{own.groups()}}});
}

// Runtimes disagree on ceil_mode, so a last window that hangs over gets padding of its own.
Value ExportPooling(Graph& graph, const LayerView& layer) {
  const PoolingProto& own = layer.conf().pooling_conf();
  const bool average = own.pool() == PoolingProto::AVG;
  const Value images = WithChannels(graph, layer);
  if (own.global()) return graph.Op(average ? "GlobalAveragePool" : "GlobalMaxPool", {images});
  const Window window = WindowOf(layer, own);
  const Slide& y = window.y;
  const Slide& x = window.x;
  const auto end_pad = [](const Slide& slide) {
    return std::max<int64_t>(slide.Pixel(slide.out - 1, slide.kernel) - slide.in, 0);
  };
  Value pooled = graph.Op(average ? "AveragePool" : "MaxPool", {images},
                          {{"kernel_shape", Ints{y.kernel, x.kernel}},
                           {"strides", Ints{y.stride, x.stride}},
                           {"pads", Ints{y.pad, x.pad, end_pad(y), end_pad(x)}}});
  const bool counts_padding =
      own.has_count_padding() ? own.count_padding() : layer.conf().type() != kCudnnPool;
  if (!average || !counts_padding || y.pad + x.pad == 0) return pooled;
  std::vector<float> shares;
  for (int64_t row = 0; row < y.out; ++row) {
    for (int64_t column = 0; column < x.out; ++column) {
      shares.push_back(static_cast<float>(y.Counted(row, false) * x.Counted(column, false)) /
                       static_cast<float>(y.Counted(row, true) * x.Counted(column, true)));
    }
  }
  return graph.Op("Mul", {pooled, graph.Constant(Blob::From({y.out, x.out}, shares))});
}

// Runtimes take ONNX's own LRN only for some sizes and ranks.
Value ExportLrn(Graph& graph, const LayerView& layer) {
  const LRNProto& own = layer.conf().lrn_conf();
  const Shape& shape = layer.in();
  const Value& x = layer.sources[0];
  const int64_t size = own.local_size();
  const Value squares =
      graph.Reshape(graph.Op("Mul", {x, x}), {1, shape[1], shape.row_size() / shape[1]});
  const Value means = graph.Op("AveragePool", {squares},
                               {{"kernel_shape", Ints{size, 1}},
                                {"pads", Ints{size / 2, 0, (size - 1) / 2, 0}},
                                {"count_include_pad", int64_t{1}}});
  const Value base = graph.Op(
      "Add", {graph.Op("Mul", {graph.Reshape(means, shape.Row()), graph.Float(own.alpha())}),
              graph.Float(own.knorm())});
  return graph.Op("Mul", {x, graph.Op("Pow", {base, graph.Float(-own.beta())})});
}

Value Crop(Graph& graph, Value images, const Shape& from, const Shape& to) {
  for (int axis = -2; axis < 0 && from.row_size() != to.row_size(); ++axis) {
    const int64_t begin = (from[axis] - to[axis]) / 2;
    images = graph.Slice(images, axis, begin, begin + to[axis]);
  }
  return images;
}

Value ExportImagePreprocess(Graph& graph, const LayerView& layer) {
  return graph.Op("Mul", {Crop(graph, layer.sources[0], layer.in(), layer.out()),
                          graph.Float(layer.conf().rgbimage_conf().scale())});
}

Value ExportInput(Graph& graph, const LayerView& layer) {
  if (layer.conf().table_conf().has_found()) return ExportTable(graph, layer.conf().table_conf());
  const StoreProto& store = layer.conf().store_conf();
  Value x = graph.Input(layer.conf().name(), Graph::kFloat, layer.in().Row());
  auto file = layer.params.begin();
  const auto apply = [&](const char* type, bool has_file, const auto& channels, double value,
                         double neutral) {
    if (has_file) {
      x = graph.Op(type, {x, graph.Constant(*file++)});
    } else if (!channels.empty()) {
      x = graph.Op(
          type,
          {x, graph.Constant(Blob::From({channels.size(), 1, 1},
                                        std::vector<float>(channels.begin(), channels.end())))});
    } else if (value != neutral) {
      x = graph.Op(type, {x, graph.Float(value)});
    }
  };
  apply("Sub", store.has_mean_file(), store.channel_mean(), store.mean_value(), 0);
  apply("Div", store.has_std_file(), store.channel_std(), store.std_value(), 1);
  return Crop(graph, x, layer.in(), layer.out());
}

}  // namespace lamina::exporting
