#include "interop/onnx/import/net_builder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/ascii.h"
#include "base/fail.h"
#include "job/parse.h"

namespace lamina::importing {
namespace {

// "relu" for kReLU
std::string WordFor(LayerType type) {
  std::string word = LayerType_Name(type).substr(1);
  for (char& c : word) c = ToLower(c);
  return word;
}

std::string PlainName(std::string name) {
  constexpr size_t kLongest = 100;
  name.erase(0, name.size() - std::min(name.size(), kLongest));
  std::ranges::replace(name, '/', '.');
  std::ranges::replace_if(
      name, [](char c) { return !IsLower(ToLower(c)) && !IsDigit(c) && c != '.'; }, '_');
  return name;
}

}  // namespace

Blob AsParam(const Constant& values) {
  const Blob blob(values.shape());
  std::ranges::transform(values.values(), blob.data<float>(), [&](double value) {
    if (std::isnan(value)) Fail("its weights hold NaN");
    return static_cast<float>(std::clamp(value, -kHuge, kHuge));
  });
  return blob;
}

std::string NumberText(double number) {
  const auto narrow = static_cast<float>(number);
  return narrow == number ? fmt::format("{}", narrow) : fmt::format("{}", number);
}

int NetBuilder::Add(LayerType type, std::vector<int> sources, const Shape& row,
                    const std::string& settings) {
  if (row.size() < 1 || row.size() > INT32_MAX)
    Fail("it makes rows of {}, and a row may have from 1 to 2^31 - 1 numbers", row.ToString());
  const std::string word = WordFor(type);
  Layer layer{{},
              std::move(sources),
              row,
              scope_.empty()           ? word
              : scope_.ends_with(word) ? scope_
                                       : scope_ + "." + word};
  if (const auto mistake = ParseText(settings, layer.conf)) Fail("{}", mistake->message);
  layer.conf.set_type(type);
  layers_.push_back(std::move(layer));
  return static_cast<int>(layers_.size()) - 1;
}

void NetBuilder::AddParam(int layer, const std::string& name, const Constant& values) {
  Layer& own = layers_[layer];
  own.params[name] = AsParam(values);
  std::string_view module = values.name();
  const bool is_usual = module.ends_with(".weight") || module.ends_with(".bias");
  if (is_usual) module = module.substr(0, module.rfind('.'));
  // An exporter may merge equal tensors, such as the biases of an untrained net.
  if (!module.empty() && !std::exchange(own.named_after_param, true)) own.name = module;
}

int NetBuilder::AddOnce(LayerType type, int source, const Shape& row, const std::string& settings) {
  const std::pair key(source, settings);
  if (!made_.contains(key)) made_[key] = Add(type, {source}, row, settings);
  return made_[key];
}

int NetBuilder::Reshaped(int source, const Shape& row) {
  if (layers_[source].row == row) return source;
  return AddOnce(kReshape, source, row,
                 fmt::format("reshape_conf {{ shape: {} }}", row.ToString()));
}

int NetBuilder::Rearranged(const LayerView& viewed) {
  const View::Recipe recipe = viewed.view.RecipeFrom(layers_[viewed.layer].row);
  int last = Reshaped(viewed.layer, recipe.source);
  for (int axis = 0; axis < recipe.source.rank(); ++axis) {
    if (recipe.sizes[axis] == recipe.source[axis]) continue;
    last = AddOnce(kSelect, last, WithExtent(layers_[last].row, axis, recipe.sizes[axis]),
                   fmt::format("select_conf {{ axis: {} begin: {} end: {} }}", axis + 1,
                               recipe.begins[axis], recipe.begins[axis] + recipe.sizes[axis]));
  }
  if (std::ranges::is_sorted(recipe.order)) return last;
  Dims order{0};
  for (const int64_t axis : recipe.order) order.push_back(axis + 1);
  return AddOnce(kPermute, last, Permuted(layers_[last].row, recipe.order),
                 fmt::format("permute_conf {{ order: {} }}", order));
}

int NetBuilder::Materialize(const LayerView& viewed, const Shape& row) {
  const int last = Reshaped(viewed.view.is_whole() ? viewed.layer : Rearranged(viewed), row);
  if (viewed.scale == 1) return last;
  return AddOnce(kScale, last, row,
                 fmt::format("scale_conf {{ factor: {} }}", NumberText(viewed.scale)));
}

NetBuilder::Net NetBuilder::Finish(const std::vector<int>& outputs) {
  std::set<int> needed(outputs.begin(), outputs.end());
  for (int i = static_cast<int>(layers_.size()); i-- > 0;) {
    if (needed.contains(i)) needed.insert(layers_[i].sources.begin(), layers_[i].sources.end());
  }
  Net net;
  std::set<std::string> names{"logits", "loss"};  // The job that fine-tunes the net adds these.
  std::map<std::string, int> copies;
  int previous = -1;
  for (const int i : needed) {
    Layer& own = layers_[i];
    const std::string wanted = PlainName(own.name);
    for (own.name = wanted; !names.insert(own.name).second;)
      own.name = fmt::format("{}_{}", wanted, ++copies[wanted] + 1);
    LayerProto& conf = *net.conf.add_layer() = own.conf;
    conf.set_name(own.name);
    if (own.sources != std::vector{std::exchange(previous, i)}) {
      for (const int source : own.sources) conf.add_srclayers(layers_[source].name);
    }
    own.params.merge(own.unset);
    if (!own.params.contains("bias")) {
      if (conf.has_convolution_conf()) conf.mutable_convolution_conf()->set_bias_term(false);
      if (conf.has_innerproduct_conf()) conf.mutable_innerproduct_conf()->set_bias_term(false);
    }
    for (const auto& [name, blob] : own.params) net.params[own.name + "." + name] = blob;
  }
  for (const int output : outputs) net.conf.add_output(layers_[output].name);
  return net;
}

}  // namespace lamina::importing
