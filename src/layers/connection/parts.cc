// kConcate joins its sources along an axis, and kSlice cuts its source into its outputs. Each is
// the other's gradient. kSplit's outputs are all its source, and cost nothing.
#include <fmt/ranges.h>

#include <numeric>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "layers/lowerable.h"
#include "ops/copy.h"

namespace lamina {
namespace {

Shape WithExtent(const Shape& shape, int axis, int64_t extent) {
  std::vector<int64_t> dims = shape.dims();
  dims[axis] = extent;
  return Shape(dims);
}

int AxisOf(SetupContext& net, int asked, std::string_view name) {
  const int axis = ResolveAxis(net.source(0).shape, asked, name);
  if (axis == 0) net.Declare(Trait::kChangesBatch);
  return axis;
}

// Integers are only copied, so they can be treated as floats.
Blob AsFloating(const Blob& blob) {
  return IsFloating(blob.dtype()) ? blob : blob.View({blob.shape()}, 0);
}

// Where each part lies in the whole.
class Parts {
 public:
  Parts() = default;
  Parts(const Shape& whole, Layout layout, int axis, const std::vector<int64_t>& extents)
      : starts_{0} {
    int64_t inner = whole.Count(axis + 1, whole.rank());
    if (layout == Layout::kChannelsLast && axis > 0) inner = axis == 1 ? 1 : inner * whole[1];
    for (const int64_t extent : extents) starts_.push_back(starts_.back() + extent * inner);
  }

  void Put(int index, const Blob& part, const Blob& whole) const {
    const int64_t width = starts_[index + 1] - starts_[index];
    RunOp(CopyRunsOp{{part.size() / width, width, width, starts_.back()},
                     part,
                     ElementsFrom(whole, starts_[index])});
  }
  void Take(int index, const Blob& whole, const Blob& part) const {
    const int64_t width = starts_[index + 1] - starts_[index];
    RunOp(CopyRunsOp{{part.size() / width, width, starts_.back(), width},
                     ElementsFrom(whole, starts_[index]),
                     part});
  }
  int size() const { return static_cast<int>(starts_.size()) - 1; }
  // The widths of the parts, if each is one run of a row with this many elements.
  std::optional<std::vector<int64_t>> RunsOf(int64_t row_size) const {
    if (starts_.back() != row_size) return std::nullopt;
    std::vector<int64_t> widths(starts_.size() - 1);
    std::adjacent_difference(starts_.begin() + 1, starts_.end(), widths.begin());
    return widths;
  }

 private:
  std::vector<int64_t> starts_;
};

class ConcateLayer : public Floating<ConnectionLayer>, public Exportable, public Lowerable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    const ConcateProto& own = conf.concate_conf();
    if (own.has_num_concates()) net.ExpectSources(own.num_concates());
    const Shape& first = FeatureShape(net, 0);
    const int axis = AxisOf(net, own.concate_dim(), "concate_dim");
    std::vector<int64_t> extents;
    for (int i = 0; i < net.num_sources(); ++i) {
      const Shape& part = FeatureShape(net, i);
      if (part.rank() != first.rank() || WithExtent(part, axis, first[axis]) != first) {
        Fail("its sources may differ only along axis {}", axis);
      }
      extents.push_back(part[axis]);
    }
    const Shape whole = WithExtent(first, axis, std::reduce(extents.begin(), extents.end()));
    parts_ = {whole, net.KeepLayout(), axis, extents};
    net.AddOutput(whole);
    net.GradientReads(Reads::kNothing);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    for (int i = 0; i < parts_.size(); ++i) parts_.Put(i, pass.source(i), pass.output(0));
  }

  void ComputeGradient(const Pass& pass) override {
    for (int i = 0; i < parts_.size(); ++i) {
      if (pass.wants_source_grad(i)) parts_.Take(i, pass.output_grad(0), pass.source_grad(i));
    }
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    return {graph.Op("Concat", layer.sources,
                     {{"axis", int64_t{layer.conf.concate_conf().concate_dim()}}})};
  }

  Lowered Lower(Builder& net, const Operands& layer) const override {
    int64_t width = 0;
    for (const persistent::Value source : layer.sources) width += net.WidthOf(source);
    return parts_.RunsOf(width) ? One(net.Concatenate(layer.sources)) : std::nullopt;
  }

 private:
  Parts parts_;
};

class SliceLayer : public Floating<ConnectionLayer>, public Exportable, public Lowerable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    const SliceProto& own = conf.slice_conf();
    const Shape& whole = net.source(0).shape;
    const int axis = AxisOf(net, own.slice_dim(), "slice_dim");
    const std::vector<int64_t> extents = Extents(own, axis, whole[axis]);
    parts_ = {whole, net.KeepLayout(), axis, extents};
    net.DeclareSlices(axis);
    for (const int64_t extent : extents)
      net.AddOutput(BlobSpec{WithExtent(whole, axis, extent), net.source(0).dtype});
    net.GradientReads(Reads::kNothing);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    for (int i = 0; i < parts_.size(); ++i)
      parts_.Take(i, AsFloating(pass.source(0)), AsFloating(pass.output(i)));
  }

  void ComputeGradient(const Pass& pass) override {
    for (int i = 0; i < parts_.size(); ++i) parts_.Put(i, pass.output_grad(i), pass.source_grad(0));
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    const int axis = ResolveAxis(layer.in(), layer.conf.slice_conf().slice_dim(), "slice_dim");
    Values slices;
    int64_t begin = 0;
    for (const Shape& output : layer.output_shapes) {
      slices.push_back(graph.Slice(layer.sources[0], axis, begin, begin + output[axis]));
      begin += output[axis];
    }
    return slices;
  }

  Lowered Lower(Builder& net, const Operands& layer) const override {
    const auto widths = parts_.RunsOf(net.WidthOf(layer.sources[0]));
    return widths ? Lowered(net.Slice(layer.sources[0], *widths)) : std::nullopt;
  }

 private:
  static std::vector<int64_t> Extents(const SliceProto& conf, int axis, int64_t whole) {
    std::vector<int64_t> extents(conf.size().begin(), conf.size().end());
    if (extents.empty()) {
      if (whole % conf.num_slices() != 0) {
        Fail("axis {} has {}, which {} slices cannot share equally; give each a size", axis, whole,
             conf.num_slices());
      }
      extents.assign(conf.num_slices(), whole / conf.num_slices());
    } else if (conf.has_num_slices() && conf.num_slices() != conf.size_size()) {
      Fail("num_slices is {}, and there are {} sizes", conf.num_slices(), extents.size());
    } else if (std::accumulate(extents.begin(), extents.end(), 0.0) != static_cast<double>(whole)) {
      Fail("the sizes {} must add up to {}, the extent of axis {}", extents, whole, axis);
    }
    return extents;
  }

  Parts parts_;
};

class SplitLayer : public Floating<ConnectionLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    net.KeepLayout();
    for (int i = 0; i < conf.split_conf().num_splits(); ++i) net.AddView(0, net.source(0).shape);
  }
  void ComputeFeature(Phase, const Pass&) override {}
  void ComputeGradient(const Pass&) override {}
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<ConcateLayer>(
      registry, "kConcate",
      {.summary = "Joins its sources along an axis", .settings = {"concate_conf"}});
  AddForEveryDevice<SliceLayer>(
      registry, "kSlice",
      {.summary = "Cuts its source along an axis, into an output for each part",
       .settings = {"slice_conf"}});
  AddForEveryDevice<SplitLayer>(registry, "kSplit",
                                {.summary = "Gives its source to several readers, as any layer can",
                                 .settings = {"split_conf"}});
}

}  // namespace lamina
