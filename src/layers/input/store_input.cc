#include "layers/input/store_input.h"

#include <numbers>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "lamina/job.pb.h"
#include "ops/integers.h"

namespace lamina {

bool StoreInputLayer::Transforms(const LayerProto& conf) {
  const StoreProto& store = conf.store_conf();
  return conf.has_augment_conf() || store.mean_value() != 0 || store.std_value() != 1 ||
         store.channel_mean_size() + store.channel_std_size() > 0 || store.has_mean_file() ||
         store.has_std_file();
}

void StoreInputLayer::Setup(const LayerProto& conf, SetupContext& net) {
  const StoreProto& store = conf.store_conf();
  const int64_t batch = net.ShardRows(store.batchsize(0));
  const Shape& data = net.source(0).shape;
  order_ = {data[0], net.phase() == Phase::kTrain && store.shuffle(), net.random()};
  if (net.streams()) order_.streamed_rows = batch;
  order_.streamed_micro_batches = net.micro_batches();
  integers_ = store.integers();
  if (integers_ && Transforms(conf))
    Fail(
        "its features are integers, which cannot be scaled or augmented; leave out one or the "
        "other");
  mean_ = store.mean_value();
  scale_ = 1 / store.std_value();
  const bool needs_images =
      conf.has_augment_conf() || store.channel_mean_size() + store.channel_std_size() > 0;
  const bool images = needs_images || store.has_mean_file() || store.has_std_file();
  // In a length bucket, the rest of a row is padding.
  const TextProto& text = conf.text_conf();
  const bool cuts = text.has_column() && text.length() < data.row_size();
  Shape row = cuts ? Shape{text.length()} : data.Row();
  if (needs_images) {
    row = SetUpImages(conf, row, net.phase());
  } else if (images) {
    SetUpImages(conf, {1, row.size()}, net.phase());
  }
  net.AddOutput(BlobSpec{row.Batched(batch), integers_ ? DType::kInt32 : net.dtype()});
  // Nets that name the same file share the param.
  const auto name = [](const char* what, const std::filesystem::path& path) {
    return fmt::format("{}({})", what, path.filename().string());
  };
  if (store.has_mean_file()) means_ = net.AddState(name("mean", store.mean_file()), data.Row(), 0);
  if (store.has_std_file())
    deviations_ = net.AddState(name("std", store.std_file()), data.Row(), 1);
  net.AddScratch(images ? BlobSpec{{batch, sizeof(ImageGatherTask::Draw)}, DType::kUInt8}
                        : BlobSpec{{batch}, DType::kInt64});
  if (conf.has_augment_conf() && net.phase() == Phase::kTrain)
    SetUpAugmentation(conf.augment_conf(), batch, net);
  if (net.num_sources() > 1) {
    Shape label = cuts && !text.has_label_column() ? row : net.source(1).shape.Row();
    if (conf.has_augment_conf()) label = SetUpLabelImages(label);
    const BlobSpec labels{label.Batched(batch), net.source(1).dtype};
    net.AddOutput(
        mixer_ ? mixer_->SetUpLabels(conf.augment_conf(), labels, images_->label_planes > 0, net)
               : labels);
  }
}

void StoreInputLayer::SetUpAugmentation(const AugmentProto& conf, int64_t batch,
                                        SetupContext& net) {
  ImageGatherTask& task = *images_;
  if (conf.alternate() && !conf.mirror()) Fail("alternate needs mirror: true");
  if (conf.alternate() && net.streams())
    Warn("alternate has no effect on data that streams, which is mirrored at random");
  if (task.channels != 3 && conf.saturation() + conf.hue() > 0)
    Fail("saturation and hue need 3 channels, and the images have {}", task.channels);
  task.alternate = conf.alternate() && !net.streams();
  task.reflect = conf.reflect();
  task.pad_label = conf.pad_label();
  ranges_ = {conf.min_area(),   conf.max_aspect(), conf.rotate() * std::numbers::pi / 180,
             conf.brightness(), conf.contrast(),   conf.saturation(),
             conf.hue()};
  if (ranges_.any()) warps_ = net.AddScratch({{batch, sizeof(Warp)}, DType::kUInt8});
  if (Mixer::IsWanted(conf)) mixer_.emplace(conf, task, batch, net);
}

Shape StoreInputLayer::SetUpImages(const LayerProto& conf, const Shape& image, Phase phase) {
  if (image.rank() != 2 && image.rank() != 3) {
    Fail(
        "augment_conf, channel_mean and channel_std need images; give store_conf a shape of "
        "[channels, height, width]");
  }
  const AugmentProto& augment = conf.augment_conf();
  std::vector<int64_t> dims = image.dims();
  if (augment.has_crop()) {
    if (augment.crop() > std::min(image[-2], image[-1]))
      Fail("crop is {}, and the images are only {}x{}", augment.crop(), image[-2], image[-1]);
    std::fill(dims.end() - 2, dims.end(), augment.crop());
  }
  Shape cut(dims);
  const int64_t channels = image.rank() == 3 ? image[0] : 1;
  images_ = {order_,
             channels,
             image[-2],
             image[-1],
             cut[-2],
             cut[-1],
             phase == Phase::kTrain,
             augment.pad(),
             augment.mirror(),
             augment.cutout()};

  const StoreProto& store = conf.store_conf();
  const auto check = [&](const char* field, int count, const char* rival, bool has_rival) {
    if (count > 0 && has_rival) Fail("it has both {} and {}; keep one", field, rival);
    if (count > 0 && count != channels)
      Fail("{} has {}, and the images have {}", field, Plural(count, "value"),
           Plural(channels, "channel"));
  };
  check("channel_mean", store.channel_mean_size(), "mean_value", store.has_mean_value());
  check("channel_std", store.channel_std_size(), "std_value", store.has_std_value());
  std::vector<double> scaling;
  for (int c = 0; c < channels; ++c) {
    scaling.push_back(store.channel_mean().empty() ? mean_ : store.channel_mean(c));
    scaling.push_back(store.channel_std().empty() ? scale_ : 1 / store.channel_std(c));
  }
  scaling_ = DeviceConstant(scaling);
  return cut;
}

Shape StoreInputLayer::SetUpLabelImages(const Shape& label) {
  ImageGatherTask& task = *images_;
  const int64_t pixels = task.height * task.width;
  const bool flat = label.rank() == 1 && (label[0] == pixels || label[0] == task.channels * pixels);
  const bool planes = label.rank() > 1 && label[-2] == task.height && label[-1] == task.width;
  if (!flat && !planes) {
    if (label.rank() > 1 && task.at_random &&
        (task.pad > 0 || task.mirror || task.out_width < task.width || ranges_.min_area < 1 ||
         ranges_.radians > 0)) {
      Warn("augment_conf moves images of {}x{}, and not their labels, which are {}", task.height,
           task.width, label.ToString());
    }
    return label;
  }
  task.label_planes = label.size() / pixels;
  if (flat) return {task.label_planes * task.out_height * task.out_width};
  std::vector<int64_t> dims = label.dims();
  dims.end()[-2] = task.out_height;
  dims.end()[-1] = task.out_width;
  return Shape(dims);
}

void StoreInputLayer::ComputeFeature(Phase, const Pass& pass) {
  const bool labelled = pass.num_sources() > 1;
  const Dataset data{pass.source(0), labelled ? pass.source(1) : NoBlob()};
  const Dataset batch{pass.output(0), !labelled ? NoBlob()
                                      : mixer_  ? mixer_->GatheredLabels(pass)
                                                : pass.output(1)};
  if (integers_) return RunOp(GatherIntegersOp{order_, pass.step(), data, pass.buffer(0), batch});
  if (!images_)
    return RunOp(GatherRowsOp{order_, pass.step(), mean_, scale_, data, pass.buffer(0), batch});
  images_->scaling = scaling_.On(pass.device());
  if (means_) images_->means = pass.param(*means_).raw();
  if (deviations_) images_->deviations = pass.param(*deviations_).raw();
  if (warps_) {
    RunOp(WarpImagesOp{*images_, ranges_, pass.step(), data, pass.buffer(0), pass.buffer(*warps_),
                       batch});
  } else {
    RunOp(GatherImagesOp{*images_, pass.step(), data, pass.buffer(0), batch});
  }
  if (mixer_) mixer_->Run(pass);
}

Exportable::Values StoreInputLayer::Export(GraphBuilder& graph, const Context& layer) const {
  const StoreProto& store = layer.conf.store_conf();
  Value x = layer.sources[0];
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
  return {ExportCrop(graph, x, layer.in(), layer.out())};
}

Lowerable::Lowered StoreInputLayer::Lower(Builder& net, const Operands& layer) const {
  if (images_) return std::nullopt;
  std::vector outputs{net.Gather(order_, layer.first_array, layer.source_specs[0], mean_, scale_)};
  if (layer.source_specs.size() > 1)
    outputs.push_back(net.Gather(order_, layer.first_array + 1, layer.source_specs[1], 0, 1));
  return outputs;
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<StoreInputLayer>(registry, StoreInputLayer::kType, {});
}

}  // namespace lamina
