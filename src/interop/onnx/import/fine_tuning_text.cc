#include "interop/onnx/import/fine_tuning_text.h"

#include <fmt/ranges.h>
#include <google/protobuf/text_format.h>

#include "base/fail.h"
#include "base/log.h"

namespace lamina::importing {
namespace {

int IndexOf(const NetProto& net, const std::string& name) {
  return static_cast<int>(std::ranges::find(net.layer(), name, &LayerProto::name) -
                          net.layer().begin());
}

int FirstSource(const NetProto& net, int index) {
  const LayerProto& conf = net.layer(index);
  return conf.srclayers().empty() ? index - 1 : IndexOf(net, conf.srclayers(0));
}

// The first output, or its source if it is a softmax, which the loss has itself.
int ScoresOf(const NetProto& net) {
  const int last = IndexOf(net, net.output(0));
  const std::set<LayerType> normalizers{kSoftmax, kLogSoftmax};
  return normalizers.contains(net.layer(last).type()) ? FirstSource(net, last) : last;
}

// The layers up to that one, without those that it does not need.
NetProto UpTo(const NetProto& net, int last) {
  std::set<int> needed{last};
  for (int i = last; i >= 0; --i) {
    const LayerProto& conf = net.layer(i);
    if (!needed.contains(i) || conf.has_store_conf()) continue;
    needed.insert(FirstSource(net, i));
    for (const std::string& source : conf.srclayers()) needed.insert(IndexOf(net, source));
  }
  NetProto part;
  for (const int i : needed) *part.add_layer() = net.layer(i);
  return part;
}

std::string LayerLine(const LayerProto& conf) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  LayerProto rest = conf;
  rest.clear_name();
  rest.clear_srclayers();
  rest.clear_type();
  std::string settings;
  printer.PrintToString(rest, &settings);
  const std::vector<std::string> sources(conf.srclayers().begin(), conf.srclayers().end());
  return fmt::format("  layer {{ name: \"{}\"  type: {} {}{}}}\n", conf.name(),
                     LayerType_Name(conf.type()),
                     sources.empty() ? "" : fmt::format(" srclayers: {} ", sources),
                     settings.empty() ? "" : " " + settings);
}

void TakeImages(LayerProto& input) {
  StoreProto& store = *input.mutable_store_conf();
  if (store.shape_size() != 3 || (store.shape(0) != 1 && store.shape(0) != 3))
    Fail("its rows are [{}], and images need [1 or 3, height, width]",
         fmt::join(store.shape(), ", "));
  Note(
      "an ONNX file does not say how its images are scaled, so they get ImageNet's mean and "
      "deviation");
  const bool grey = store.shape(0) == 1;
  for (const double mean : grey ? std::vector{114.5} : std::vector{123.675, 116.28, 103.53})
    store.add_channel_mean(mean);
  for (const double deviation : grey ? std::vector{57.6} : std::vector{58.395, 57.12, 57.375})
    store.add_channel_std(deviation);
  input.set_type(kImageFolderInput);
  store.set_path("images");
  store.clear_label_path();
}

void SetClasses(NetProto& net, int64_t classes) {
  const bool has_head = net.layer().rbegin()->name() == "logits";
  LayerProto& head = has_head ? *net.mutable_layer()->rbegin() : *net.add_layer();
  head.set_name("logits");
  if (!has_head) head.set_type(kInnerProduct);
  head.has_convolution_conf()
      ? head.mutable_convolution_conf()->set_num_filters(static_cast<int32_t>(classes))
      : head.mutable_innerproduct_conf()->set_num_output(static_cast<int32_t>(classes));
}

}  // namespace

void NameLogits(TracedNet& net) {
  LayerProto& head = *net.conf.mutable_layer(ScoresOf(net.conf));
  if (!head.has_innerproduct_conf() && !head.has_convolution_conf()) return;
  const std::string old = head.name();
  head.set_name("logits");
  for (LayerProto& conf : *net.conf.mutable_layer())
    std::ranges::replace(*conf.mutable_srclayers(), old, "logits");
  std::ranges::replace(*net.conf.mutable_output(), old, "logits");
  for (const char* param : {".weight", ".bias"}) {
    if (auto entry = net.params.extract(old + param))
      net.params[std::string("logits") + param] = entry.mapped();
  }
}

std::string FineTuningText(const TracedNet& net, const std::string& name,
                           const ImportOptions& options) {
  NetProto conf = UpTo(net.conf, ScoresOf(net.conf));
  for (int i = 0; LayerProto & input : *conf.mutable_layer()) {
    if (!input.has_store_conf()) continue;
    input.add_include(kTrain);
    StoreProto& store = *input.mutable_store_conf();
    store.set_path(input.name() + ".npy");
    store.add_batchsize(16);
    if (i++ == 0) store.set_label_path("labels.npy");
  }
  if (options.data == ImportOptions::Data::kImages) TakeImages(*conf.mutable_layer(0));
  if (options.classes) SetClasses(conf, *options.classes);
  const Shape& row = net.outputs[0];
  const bool classifies = options.classes ? *options.classes > 1 : row[0] > 1 && row.rank() != 2;
  LayerProto loss;
  loss.set_name("loss");
  loss.set_type(classifies ? kSoftmaxLoss : kMSELoss);
  loss.add_srclayers(conf.layer().rbegin()->name());
  loss.add_srclayers(conf.layer(0).name());
  *conf.add_layer() = loss;
  std::string layers;
  for (const LayerProto& each : conf.layer()) layers += LayerLine(each);
  return fmt::format(
      R"(# Fine-tunes the model beside this file, once its data is named:
#   lamina train job.conf --set layer.data.store_conf.path=x.npy --set layer.data.store_conf.label_path=y.npy
# The rows must be scaled as they were when the net was trained, and the loss must suit the labels.
# For another number of classes, import the file with --classes.
name: "{}"
checkpoint_path: "{}"
reset_mismatched: true

epochs: 3
validation_split: 0.1
updater {{
  type: kAdamW  weight_decay: 0.01  clip_norm: 1
  learning_rate {{ base_lr: 1e-4  type: kCosine }}
}}

neuralnet {{
{}}}
)",
      name, kImportedModel, layers);
}

}  // namespace lamina::importing
