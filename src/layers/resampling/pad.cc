// Pads or cuts the last axes of each row, as PyTorch's pad.
#include <algorithm>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/resampling/resampling.h"

namespace lamina {
namespace {

// The padding at the start of each axis, and then that at the end of each.
std::vector<int64_t> PadAmounts(const PadProto& conf, const Shape& x) {
  const int listed = std::max(conf.before_size(), conf.after_size());
  if (conf.has_pad() == (listed > 0))
    Fail("it needs pad_conf with either pad, or before and after, such as {{ pad: 1 }}");
  if (conf.has_pad() && x.rank() < 3)
    Fail("pad is for the axes after the channels, and there are none; use before and after");
  if (listed >= x.rank()) Fail("it pads {} axes, and a row has {}", listed, x.rank() - 1);
  if (conf.before_size() != conf.after_size() && conf.before_size() * conf.after_size() > 0)
    Fail("before has {} values, and after has {}", conf.before_size(), conf.after_size());
  std::vector<int64_t> amounts;
  for (const auto* side : {&conf.before(), &conf.after()}) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int i = axis - x.rank() + side->size();
      amounts.push_back(i >= 0 ? side->Get(i) : axis >= 2 ? conf.pad() : 0);
    }
  }
  return amounts;
}

std::vector<Tap> PadTaps(PadProto::Mode mode, int64_t in, int64_t position) {
  const auto wrapped = [&](int64_t period) { return (position % period + period) % period; };
  switch (mode) {
    case PadProto::REFLECT:
      return {{in == 1 ? 0 : in - 1 - std::abs(wrapped(2 * in - 2) - (in - 1))}};
    case PadProto::REPLICATE:
      return {{std::clamp<int64_t>(position, 0, in - 1)}};
    case PadProto::CIRCULAR:
      return {{wrapped(in)}};
    case PadProto::CONSTANT:
      break;
  }
  return position >= 0 && position < in ? std::vector<Tap>{{position}} : std::vector<Tap>();
}

class PadLayer : public Resampling<ConnectionLayer> {
  Resampler::Rules Define(const LayerProto& conf, const Shape& x) const override {
    const PadProto& own = conf.pad_conf();
    if (own.has_value() && own.mode() != PadProto::CONSTANT) Fail("value is for the mode CONSTANT");
    const std::vector<int64_t> amounts = PadAmounts(own, x);
    Resampler::Rules rules{.fill = own.value()};
    for (int axis = 1; axis < x.rank(); ++axis) {
      const int64_t before = amounts[axis];
      const int64_t after = amounts[x.rank() + axis];
      if (before == 0 && after == 0) continue;
      if (before + x[axis] + after < 1)
        Fail("it cuts away all {} positions of axis {}", x[axis], axis);
      for (int64_t position = -before; position < x[axis] + after; ++position)
        rules.axes[axis].push_back(PadTaps(own.mode(), x[axis], position));
    }
    return rules;
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    const PadProto& own = layer.conf.pad_conf();
    if (own.mode() != PadProto::CONSTANT) return Resampling::Export(graph, layer);
    return {graph.Op("Pad", {layer.sources[0], graph.List(PadAmounts(own, layer.in())),
                             graph.Float(own.value())})};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<PadLayer>(
      registry, "kPad",
      {.summary = "Pads or crops images, or any of a row's axes", .settings = {"pad_conf"}});
}

}  // namespace lamina
