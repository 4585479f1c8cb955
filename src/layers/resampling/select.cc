// Takes some positions along one axis, as PyTorch's index_select or a slice with a step.
#include <algorithm>

#include "base/fail.h"
#include "job/test_views.h"
#include "lamina/job.pb.h"
#include "layers/resampling/resampling.h"

namespace lamina {
namespace {

AxisMap SelectedRange(const SelectProto& conf, int64_t in) {
  if (conf.step() == 0) Fail("step is 0");
  const bool rises = conf.step() > 0;
  const int64_t low = rises ? 0 : -1;
  const int64_t high = rises ? in : in - 1;
  const auto bound = [&](int64_t given) {
    return std::clamp(given < 0 ? given + in : given, low, high);
  };
  const int64_t begin = conf.has_begin() ? bound(conf.begin()) : rises ? low : high;
  const int64_t end = conf.has_end() ? bound(conf.end()) : rises ? high : low;
  AxisMap map;
  for (int64_t i = begin; rises ? i < end : i > end; i += conf.step()) map.push_back({{i}});
  if (map.empty()) Fail("its range takes none of the {} positions", in);
  return map;
}

Resampler::Rules SelectionRules(const SelectProto& conf, const Shape& x) {
  const int axis = ResolveRowAxis(x, conf.axis(), "axis");
  const int64_t in = x[axis];
  const bool ranged = conf.has_begin() || conf.has_end() || conf.has_step();
  if (ranged == (conf.index_size() > 0))
    Fail("it needs select_conf with either index, or a range of begin, end and step");
  AxisMap map = ranged ? SelectedRange(conf, in) : AxisMap();
  for (const int64_t index : conf.index()) {
    if (index < -in || index >= in)
      Fail("index has {}, and axis {} has {} positions", index, axis, in);
    map.push_back({{index < 0 ? index + in : index}});
  }
  return {{{axis, std::move(map)}}};
}

class SelectLayer : public Resampling<ConnectionLayer> {
  Resampler::Rules Define(const LayerProto& conf, const Shape& x) const override {
    return SelectionRules(conf.select_conf(), x);
  }
};

// It has the settings of the layers that made a test view, and turns scores for each pixel back.
class UndoViewLayer : public Resampling<ConnectionLayer> {
  Resampler::Rules Define(const LayerProto& conf, const Shape& x) const override {
    if (x.rank() < 4 || x.Count(2, x.rank()) == 1) return {};
    if (conf.has_pad_conf())
      Fail("it has scores for each pixel, so test_views can have mirror, but no shift");
    return SelectionRules(conf.select_conf(), x);
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<SelectLayer>(
      registry, "kSelect",
      {.summary = "Takes some positions along an axis, by a list or a range; it can also flip",
       .settings = {"select_conf"}});
  AddForEveryDevice<UndoViewLayer>(registry, kUndoViewType, {});
}

}  // namespace lamina
