#include "job/test_views.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace lamina {
namespace {

class ViewWriter {
 public:
  ViewWriter(const Job& job, NetSpec net)
      : job_(job), plain_(std::move(net)), net_{plain_.phase, {}} {}

  NetSpec Run() && {
    const std::vector<bool> copied = FindCopied();
    for (int i = 0; i < std::ssize(plain_.layers); ++i) {
      LayerSpec layer = plain_.layers[i];
      for (Link& source : layer.sources) {
        const bool reads_mean = !copied[i] && means_.contains(source.layer) && source.output == 0;
        source =
            reads_mean ? Link{means_[source.layer]} : Link{moved_[source.layer], source.output};
      }
      // The mean takes the name, by which outputs are found.
      moved_[i] = Append(scored_.contains(i) ? Renamed(layer, 0) : layer);
      if (i == input_) AddViews();
      for (size_t view = 0; copied[i] && view < views_.size(); ++view) AddCopy(i, view);
      if (scored_.contains(i)) AddMean(i);
    }
    return std::move(net_);
  }

 private:
  struct View {
    LayerProto settings;          // Of the layers that make it.
    std::map<int, int> copies{};  // By position in the plain net. The input's is the view itself.
  };

  // The layers that lie between the input and a layer whose scores are averaged.
  std::vector<bool> FindCopied() {
    const std::vector<LayerSpec>& layers = plain_.layers;
    const int count = static_cast<int>(layers.size());
    input_ = static_cast<int>(plain_.Inputs()[0] - layers.data());
    std::vector<bool> follows(count), copied(count);
    for (int i = 0; i < count; ++i) {
      const auto sees_image = [&](const Link& link) {
        return SeesImage(link) || follows[link.layer];
      };
      follows[i] =
          layers[i].role == Role::kOther && std::ranges::any_of(layers[i].sources, sees_image);
      const bool scores = layers[i].role == Role::kLoss || layers[i].role == Role::kOutput;
      if (scores) scored_.insert(layers[i].sources[0].layer);
      if (std::ranges::count(job_.proto().neuralnet().output(), layers[i].name()) > 0)
        scored_.insert(i);
    }
    if (scored_.empty()) scored_.insert(count - 1);
    std::erase_if(scored_, [&](int i) { return !follows[i]; });
    for (int i = count - 1; i >= 0; --i) {
      copied[i] = follows[i] && (copied[i] || scored_.contains(i));
      for (const Link& source : layers[i].sources)
        copied[source.layer] = copied[source.layer] || copied[i];
    }
    return copied;
  }

  bool SeesImage(const Link& link) const { return link.layer == input_ && link.output == 0; }

  int Append(LayerSpec layer) {
    net_.layers.push_back(std::move(layer));
    return static_cast<int>(net_.layers.size()) - 1;
  }

  int Append(const LayerSpec& beside, const std::string& type, LayerProto conf,
             std::vector<Link> sources) {
    if (!conf.has_name()) conf.set_name(fmt::format("({} {})", type, net_.layers.size()));
    if (LayerType known = kUserLayer; LayerType_Parse(type, &known)) conf.set_type(known);
    return Append({std::move(conf), beside.index, type, Role::kOther,
                   fmt::format("{}: test_views of \"{}\"", job_.Where("test_views"), beside.name()),
                   std::move(sources)});
  }

  static LayerSpec Renamed(LayerSpec layer, size_t view) {
    if (!layer.conf.has_params_of()) layer.conf.set_params_of(layer.name());
    layer.conf.set_name(fmt::format("{} (view {})", layer.name(), view));
    return layer;
  }

  void AddViews() {
    const TestViewsProto& asked = job_.proto().test_views();
    const LayerSpec& input = plain_.layers[input_];
    for (const int shift : std::set{0, -asked.shift(), asked.shift()}) {
      View view{{}, {{input_, moved_[input_]}}};
      int& image = view.copies[input_];
      if (shift != 0) {
        PadProto& pad = *view.settings.mutable_pad_conf();
        pad.set_mode(PadProto::REFLECT);
        for (int axis = 0; axis < 2; ++axis) {
          pad.add_before(shift);
          pad.add_after(-shift);
        }
        image = Append(input, "kPad", view.settings, {{image}});
        views_.push_back(view);
      }
      if (!asked.mirror()) continue;
      view.settings.mutable_select_conf()->set_axis(-1);
      view.settings.mutable_select_conf()->set_step(-1);
      image = Append(input, "kSelect", view.settings, {{image}});
      views_.push_back(view);
    }
  }

  void AddCopy(int i, size_t number) {
    std::map<int, int>& copies = views_[number].copies;
    LayerSpec layer = Renamed(plain_.layers[i], number + 1);
    for (Link& source : layer.sources) {
      const bool own = source.layer == input_ ? SeesImage(source) : copies.contains(source.layer);
      source.layer = own ? copies[source.layer] : moved_[source.layer];
    }
    copies[i] = Append(std::move(layer));
  }

  void AddMean(int i) {
    const LayerSpec& scores = plain_.layers[i];
    std::vector<Link> all{{moved_[i]}};
    for (View& view : views_)
      all.push_back({Append(scores, kUndoViewType, view.settings, {{view.copies[i]}})});
    LayerProto mean;
    mean.set_name(scores.name());
    mean.mutable_add_conf()->set_mean(true);
    means_[i] = Append(scores, "kAdd", mean, all);
  }

  const Job& job_;
  NetSpec plain_, net_;
  int input_ = 0;
  std::set<int> scored_;
  std::vector<View> views_;           // All but the image as it is.
  std::map<int, int> moved_, means_;  // From positions in the plain net to those in the new one.
};

}  // namespace

NetSpec WithTestViews(const Job& job, NetSpec net) {
  const TestViewsProto& asked = job.proto().test_views();
  if (!asked.mirror() && asked.shift() == 0) return net;
  return ViewWriter(job, std::move(net)).Run();
}

}  // namespace lamina
