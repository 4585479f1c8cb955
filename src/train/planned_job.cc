#include "train/planned_job.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "data/hold_out.h"
#include "job/ensemble.h"
#include "job/validate.h"
#include "model/prediction.h"
#include "net/adapter.h"
#include "train/agreement.h"
#include "train/choose_device.h"
#include "train/job_checks.h"
#include "train/whitening.h"

namespace lamina {
namespace {

// Null if the layer is to read its files.
const Dataset* DataInMemory(const PlanRequest& request, Phase phase, const LayerSpec& layer,
                            size_t position) {
  if (request.data.contains(phase)) return &request.data.at(phase)[position];
  const auto named = request.named_data.find(phase);
  if (named == request.named_data.end() || !named->second.contains(layer.name())) return nullptr;
  return &named->second.at(layer.name());
}

bool HasNamedData(const PlanRequest& request, Phase phase) {
  return request.named_data.contains(phase) && !request.named_data.at(phase).empty();
}

}  // namespace

std::string_view HowToAddNet(Phase phase) {
  return phase == Phase::kVal
             ? "validation needs an input layer with include: kVal, or a validation_split"
             : "testing needs an input layer with include: kTest, and test_steps other than 0";
}

PlannedJob::PlannedJob(const Job& job, const PlanRequest& request)
    : job_(Validated(job)),
      ranks_(request.ranks),
      cache_(request.cache),
      takes_fingerprints_(request.fingerprints),
      device_(&ChooseDevice(job_, request.device, *ranks_)),
      options_(OptionsFor(job_, *device_)),
      params_(options_.setting.dtype, options_.setting.seed),
      updater_(job_, options_.setting) {
  if (job_.proto().has_ensemble()) {
    Fail(
        "{}: only `lamina train` and lamina::Train can run an ensemble; clear the field to run one "
        "member",
        job_.Where("ensemble"));
  }
  options_.members = request.members;
  ranks_->set_timeout(job_.proto().cluster().timeout_seconds());
  for (const Phase phase : kPhases) {
    if (std::optional<NetSpec> spec = SelectNet(job_, phase)) {
      PlanNet(std::move(*spec), request);
    } else if (request.data.contains(phase) || HasNamedData(request, phase)) {
      Fail("{}: data was given for the {} net, and the job has no input layer in it; {}",
           job_.Where("neuralnet"), NameOf(phase), HowToAddNet(phase));
    }
  }
  const JobProto& conf = job_.proto();
  total_steps_ =
      conf.has_epochs() ? conf.epochs() * train_net().batches().per_epoch() : conf.train_steps();
  learning_rate_.emplace(job_, total_steps_);
  if (net(Phase::kTest) == nullptr || conf.neuralnet().output_size() > 0) PlanPrediction();
  params_.LayOut();
  updater_.AssignParams(params_);
  CheckNetsSuitJob(*this);
  CheckMemory();
}

const NeuralNet* PlannedJob::net(Phase phase) const {
  const auto found = parts_.find(phase);
  return found == parts_.end() ? nullptr : found->second.net.get();
}

std::string PlannedJob::Hardware() const {
  const std::string one = fmt::format("{} ({})", device_->name(), device_->description());
  return ranks_->several() ? fmt::format("{} ranks, the first on {}", ranks_->size(), one) : one;
}

void PlannedJob::PlanNet(NetSpec spec, const PlanRequest& request) {
  const Phase phase = spec.phase;
  const bool split = phase != Phase::kTest && job_.proto().validation_split() > 0;
  CheckNamedData(spec, request);
  Part part;
  part.feeds =
      split && phase == Phase::kVal ? parts_[Phase::kTrain].feeds : OpenFeeds(spec, request);
  std::vector<DataSpec> inputs;
  for (const Feed* feed : part.feeds) {
    const int64_t held = split ? HeldOutRows(feed->rows()) : 0;
    inputs.push_back(
        WithRows(feed->spec(), split && phase == Phase::kVal ? held : feed->rows() - held));
  }
  auto feed = part.feeds.begin();
  for (LayerSpec& layer : spec.layers) {
    if (layer.role != Role::kInput) continue;
    if (layer.conf.type() == kTableInput) (*feed)->Complete(layer.conf);
    ++feed;
  }
  PlanOptions options = WithStreams(options_, part.feeds);
  options.learns = phase == Phase::kTrain;
  const JobProto& conf = job_.proto();
  options.once_through =
      !options.learns && (phase == Phase::kTest ? conf.test_steps() : conf.validate_steps()) == 0;
  if (options.learns) {
    options.setting.split = {ranks_->rank(), ranks_->size(), conf.accumulation()};
    options.setting.ranks = ranks_;
  }
  // An update that is fused into a GEMM would leave no gradient to add up over ranks or
  // micro-batches, and each length bucket might fuse another.
  if (options.setting.split.whole() && options.buckets.empty())
    options.update = updater_.built_in_update();
  part.net = std::make_unique<NeuralNet>(std::move(spec), std::move(inputs), options, params_);
  RequireLabelRanges(*part.net, part.feeds);
  WarnOfHostLayers(*part.net);
  parts_[phase] = std::move(part);
}

// Only to refuse a job whose model could not predict, which a test net would otherwise show.
void PlannedJob::PlanPrediction() {
  Prediction prediction = PredictionOf(ModelJob(), "");
  PlanOptions options = options_;
  options.results = prediction.results;
  std::vector<DataSpec> inputs = prediction.Batches(params_.dtype());
  const NeuralNet planned(std::move(prediction.net), std::move(inputs), options, params_);
}

void PlannedJob::CheckNamedData(const NetSpec& spec, const PlanRequest& request) const {
  if (!HasNamedData(request, spec.phase)) return;
  if (spec.phase == Phase::kVal && job_.proto().validation_split() > 0) {
    Fail("{}: validation data was given in memory, and validation_split gives some too; keep one",
         job_.Where("validation_split"));
  }
  std::vector<std::string> known;
  for (const LayerSpec* layer : spec.Inputs()) known.push_back(layer->name());
  for (const auto& [name, data] : request.named_data.at(spec.phase)) {
    if (std::ranges::count(known, name) > 0) continue;
    Fail("{}: data was given for \"{}\", and the {} net has no input layer of that name{}",
         job_.Where("neuralnet"), name, NameOf(spec.phase), Suggest(name, known));
  }
}

std::vector<Feed*> PlannedJob::OpenFeeds(const NetSpec& spec, const PlanRequest& request) {
  const std::vector<const LayerSpec*> layers = spec.Inputs();
  const auto given = request.data.find(spec.phase);
  if (given != request.data.end() && given->second.size() != layers.size()) {
    Fail("the {} net has {}, and data was given for {}", NameOf(spec.phase),
         Plural(std::ssize(layers), "input layer"), given->second.size());
  }
  std::vector<Feed*> feeds;
  for (size_t i = 0; i < layers.size(); ++i) {
    // A layer that is also in the train net has the same data there, unless this phase is given
    // some.
    const std::vector<const LayerSpec*> trained = spec.phase == Phase::kTrain
                                                      ? std::vector<const LayerSpec*>()
                                                      : train_net().plan().spec.Inputs();
    const auto same = std::find_if(trained.begin(), trained.end(), [&](const LayerSpec* layer) {
      return layer->index == layers[i]->index;
    });
    if (const Dataset* data = DataInMemory(request, spec.phase, *layers[i], i)) {
      Dataset rows = *data;
      // An array of labels is its own features, as when it comes from a file.
      if (layers[i]->is_named_array() && rows.features.empty()) rows.features = rows.labels;
      feeds.push_back(
          &feeds_.emplace_back(*layers[i], options_.setting, nullptr, MemoryReader(rows)));
    } else if (same == trained.end()) {
      const Feed* in_training = i < trained.size() ? parts_[Phase::kTrain].feeds[i] : nullptr;
      try {
        feeds.push_back(&feeds_.emplace_back(*layers[i], options_.setting, in_training, nullptr,
                                             request.cache));
      } catch (const Error& error) {
        if (request.named_data.empty() || layers[i]->conf.store_conf().has_path()) throw;
        Fail("{}; no data in memory was given for it in the {} net", error.what(),
             NameOf(spec.phase));
      }
    } else {
      feeds.push_back(parts_[Phase::kTrain].feeds[same - trained.begin()]);
      if (layers[i]->is_named_array()) continue;
      Warn("{}: it is in the train net and the {} net, so those scores are on training data",
           layers[i]->place, NameOf(spec.phase));
    }
  }
  return feeds;
}

int64_t PlannedJob::HeldOutRows(int64_t rows) const {
  const JobProto& conf = job_.proto();
  if (conf.has_validation_folds()) {
    if (rows < conf.validation_folds()) {
      Fail("{}: {} cannot be divided into {} folds", job_.Where("validation_folds"),
           Plural(rows, "row"), conf.validation_folds());
    }
    return RowsInFold(rows, conf.validation_folds(), conf.validation_fold());
  }
  const double fraction = conf.validation_split();
  const int64_t held = std::llround(fraction * static_cast<double>(rows));
  if (held < 1 || held >= rows) {
    Fail("{}: validation_split is {}, which of {} leaves none for {}",
         job_.Where("validation_split"), fraction, Plural(rows, "row"),
         held < 1 ? "validation" : "training");
  }
  return held;
}

// Of the first input that has them. Inputs of the same length hold out the same rows.
void PlannedJob::FindClasses() {
  const Part& trained = parts_.at(Phase::kTrain);
  for (size_t i = 0; i < trained.feeds.size() && classes_.empty(); ++i)
    classes_ = trained.feeds[i]->Classes(trained.data[i]);
}

std::vector<bool> PlannedJob::HeldOut(int64_t rows) const {
  const JobProto& conf = job_.proto();
  const Random random = Random(SplitSeed(conf)).Fork(StableHash("validation split"));
  if (!conf.has_validation_folds()) return PickHeldOut(rows, HeldOutRows(rows), random);
  return PickFold(rows, std::span(classes_).first(std::ssize(classes_) == rows ? rows : 0),
                  conf.validation_folds(), conf.validation_fold(), random);
}

void PlannedJob::CheckMemory() {
  std::vector<const NeuralNet*> nets;
  for (const auto& [phase, part] : parts_) {
    nets.push_back(part.net.get());
    memory_.activations = std::max(memory_.activations, part.net->plan().arena_bytes);
    memory_.staging += StagingBytes(part.net->plan());
    if (const auto& persistent = part.net->plan().persistent)
      memory_.workspace = std::max(memory_.workspace, persistent->program.global_bytes());
  }
  for (const Feed& feed : feeds_) memory_.data += DataBytes(feed, train_net());
  const int64_t grads = params_.grads_spec().bytes();
  const int64_t values = params_.values_spec().bytes();
  memory_.params = values + params_.half_copy_spec().bytes();
  const JobProto& conf = job_.proto();
  const int64_t states = params_.optimizer_state_spec().bytes() * std::ssize(updater_.states());
  memory_.training = states + grads * (conf.accumulation() > 1 ? 2 : 1);
  memory_.training += updater_.ScratchBytes(params_);
  const int64_t state = values + states;
  memory_.host_copies =
      state * (conf.checkpoint_freq() > 0 || conf.has_checkpoint_seconds() ? 2 : 1) +
      (conf.has_early_stopping() || conf.has_keep_checkpoints() ? 2 * values : 0);
  try {
    data_is_resident_ = RequireMemory(memory_, nets);
  } catch (const Error& error) {
    Fail("{}{}", error.what(), WhatWouldFit());
  }
}

std::string PlannedJob::WhatWouldFit() const {
  const int64_t other =
      device_->kind() == DeviceKind::kCpu ? memory_.data + memory_.host_copies : kForLibraries;
  const int64_t room = device_->AvailableBytes() - memory_.params - memory_.training - other;
  if (room <= 0 || memory_.activations + memory_.staging <= room) return "";
  std::vector<const NeuralNet*> nets;
  for (const auto& [phase, part] : parts_) nets.push_back(part.net.get());
  const int64_t batch = LargestBatch(nets, room);
  return batch == 0 ? "; not even a batchsize of 1 would fit"
                    : fmt::format(
                          "; without more accumulation, the largest batchsize that would fit is {}",
                          batch);
}

// The data of a stream is never kept.
DataCache::Derived PlannedJob::Derive(const std::function<std::string()>& key,
                                      const std::function<DataCache::Derived()>& make) const {
  return cache_ != nullptr && !streams() ? cache_->Derive(key(), make) : make();
}

// What decides which of a feed's rows the net gets.
std::string PlannedJob::SplitKey(Phase phase) const {
  const JobProto& conf = job_.proto();
  if (conf.validation_split() == 0 || phase == Phase::kTest) return "";
  std::string key =
      fmt::format("{} {} {} {} {}", NameOf(phase), SplitSeed(conf), conf.validation_split(),
                  conf.validation_folds(), conf.validation_fold());
  for (const Feed* feed : parts_.at(Phase::kTrain).feeds) key += feed->DataKey();
  return key;
}

void PlannedJob::CheckData() {
  std::map<const Feed*, Dataset> loaded;
  const bool split = job_.proto().validation_split() > 0;
  for (auto& [phase, part] : parts_) {
    if (split && phase == Phase::kVal) continue;
    const std::vector<const LayerSpec*> inputs = part.net->plan().spec.Inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Feed* feed = part.feeds[i];
      if (!loaded.contains(feed)) {
        const DataCache::Derived checked =
            Derive([&] { return "checked " + feed->ChecksKey(); },
                   [&] {
                     Fingerprinter seen;
                     const Dataset data = feed->Load(takes_fingerprints_ ? &seen : nullptr);
                     return DataCache::Derived{{data}, seen.Finish(feed->rows())};
                   });
        loaded[feed] = checked.parts[0];
        fingerprints_[fmt::format("layer \"{}\" of the {} net", inputs[i]->name(), NameOf(phase))] =
            checked.fingerprint;
      }
      part.data.push_back(loaded[feed]);
    }
  }
}

void PlannedJob::SplitData() {
  if (job_.proto().has_validation_folds()) FindClasses();
  std::vector<Dataset>& trained = parts_[Phase::kTrain].data;
  // The rows that each input keeps, and then those that each holds out.
  const DataCache::Derived split = Derive(
      [&] { return "split " + SplitKey(Phase::kTrain); },
      [&] {
        std::vector<Dataset> parts = std::move(trained);
        for (size_t i = 0, count = parts.size(); i < count; ++i) {
          Dataset& data = parts[i];
          parts.push_back(data.features.empty() ? Dataset()
                                                : HoldOut(data, HeldOut(data.features.shape()[0])));
        }
        return DataCache::Derived{std::move(parts)};
      });
  const auto middle = split.parts.begin() + std::ssize(split.parts) / 2;
  trained.assign(split.parts.begin(), middle);
  if (parts_.contains(Phase::kVal)) parts_[Phase::kVal].data.assign(middle, split.parts.end());
}

void PlannedJob::ReadData() {
  RequireSameJob(*this);
  CheckData();
  RequireSameData(*this);
  if (job_.proto().validation_split() > 0) SplitData();
  FindWhiteningFilters(train_net(), parts_.at(Phase::kTrain).data);
  Derive([&] { return fmt::format("copies {}", fingerprints_); },
         [&] {
           WarnOfCopies();
           return DataCache::Derived();
         });
}

void PlannedJob::WarnOfCopies() const {
  const auto rows_of = [](const Part& part) {
    ComparableRows all;
    for (size_t i = 0; i < part.feeds.size(); ++i) {
      const std::optional<ComparableRows> own = part.feeds[i]->RowsToCompare(part.data[i]);
      if (!own) return ComparableRows();
      all.insert(all.end(), own->begin(), own->end());
    }
    return all;
  };
  const Part& trained = parts_.at(Phase::kTrain);
  for (const auto& [phase, part] : parts_) {
    const bool split = phase == Phase::kVal && job_.proto().validation_split() > 0;
    if (part.feeds == trained.feeds && !split) continue;  // OpenFeeds has warned of that.
    const std::optional<CopiedRows> found = FindCopies(rows_of(trained), rows_of(part));
    if (!found) continue;
    Warn(
        "{}: {} of {} {} rows{} are also training rows, so the {} scores may be too good. If they "
        "are duplicates, and not separate cases that agree, remove them",
        part.feeds[0]->source(), FormatCount(found->copies), FormatCount(found->checked),
        phase == Phase::kVal ? "validation" : "test",
        found->checked < part.net->batches().rows ? " that were sampled" : "",
        phase == Phase::kVal ? "validation" : "test");
  }
}

void PlannedJob::Allocate() {
  const auto reads_files = [](const Feed& feed) {
    return feed.streams() && feed.lengths().empty();
  };
  if (std::ranges::any_of(feeds_, reads_files))
    Note("the data stays in its files, and is read a batch at a time");
  if (!data_is_resident_)
    Note("the data does not fit {}, and is read from the host", device_->name());
  params_.Allocate(*device_);
  const Blob arena({memory_.activations}, DType::kUInt8, *device_);
  std::map<const void*, Blob> placed;  // Nets that have the same data share one copy.
  const auto place = [&](const Blob& host) {
    Blob& blob = placed[host.raw()];
    if (blob.spec() != host.spec()) blob = PlaceData(host, *device_, data_is_resident_);
    return blob;
  };
  for (auto& [phase, part] : parts_) {
    const bool split = phase != Phase::kTest && job_.proto().validation_split() > 0;
    std::vector<BoundInput> inputs;
    for (size_t i = 0; i < part.feeds.size(); ++i) {
      const Feed& feed = *part.feeds[i];
      if (!feed.streams()) {
        const auto key = [&] { return device_->name() + SplitKey(phase) + feed.DataKey(); };
        const auto make = [&] {
          return DataCache::Derived{{{place(part.data[i].features), place(part.data[i].labels)}}};
        };
        inputs.push_back({Derive(key, make).parts[0]});
      } else {
        inputs.push_back(StreamFor(*part.net, feed,
                                   split ? RowsMarked(HeldOut(feed.rows()), phase == Phase::kVal)
                                         : std::vector<int64_t>()));
      }
    }
    part.net->Bind(std::move(inputs), arena);
  }
  for (auto& [phase, part] : parts_) part.data.clear();
  updater_.Allocate(params_, train_net().metrics());
  ranks_->Connect(*device_);
}

Job PlannedJob::ModelJob() const {
  JobProto conf = job_.proto();
  conf.clear_cluster();
  conf.clear_plugin();
  conf.clear_gpu();
  const auto layer = [&](const LayerSpec& spec) -> LayerProto& {
    return *conf.mutable_neuralnet()->mutable_layer(spec.index);
  };
  for (const auto& [phase, part] : parts_) {
    const std::vector<const LayerSpec*> inputs = part.net->plan().spec.Inputs();
    for (size_t i = 0; i < inputs.size(); ++i) part.feeds[i]->Complete(layer(*inputs[i]));
    // A prediction has no labels to show where the classes are.
    for (const Node& node : part.net->plan().nodes) {
      for (const Declaration::ClassLabels& labels : node.declared.class_labels) {
        if (labels.axis > 0 && node.spec->role == Role::kLoss)
          layer(*node.spec).mutable_softmaxloss_conf()->set_axis(labels.axis);
      }
    }
  }
  // A test input that was never opened takes after the train input that it stands for.
  const NetSpec inference = SelectInferenceNet(job_);
  const std::vector<const LayerSpec*> inputs = inference.Inputs();
  const std::vector<Feed*>& trained = parts_.at(Phase::kTrain).feeds;
  for (size_t i = 0; i < inputs.size(); ++i)
    trained[std::min(i, trained.size() - 1)]->Complete(layer(*inputs[i]));
  Job model_job = job_;  // Which knows its lines.
  model_job.proto() = std::move(conf);
  return model_job;
}

}  // namespace lamina
