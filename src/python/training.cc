#include "base/fail.h"
#include "job/net_spec.h"
#include "job/validate.h"
#include "lamina/trainer.h"
#include "python/call.h"
#include "train/ineffective_overrides.h"

namespace lamina::python {
namespace {

using Arrays = std::map<std::string, Array>;
// Features and labels, by the input layer's name. An empty name stands for the first.
using PhaseData = std::map<std::string, std::pair<std::optional<Array>, std::optional<Array>>>;

Job ReadJob(const std::optional<std::filesystem::path>& path, const std::string& text,
            const std::vector<std::string>& overrides) {
  Job job;
  Call().Run("cpu", [&] {
    job = path ? Job::FromFile(*path, overrides) : Job::FromText(text);
    for (size_t i = 0; !path && i < overrides.size(); ++i) job.Set(overrides[i]);
    WarnOfOverridesOutsideTraining(job, overrides);
  });
  return job;
}

// Empty if the job has no such net.
LayerProto FirstInput(const Job& job, Phase phase) {
  const std::optional<NetSpec> net = SelectNet(Validated(job), phase);
  return net && !net->Inputs().empty() ? net->Inputs()[0]->conf : LayerProto();
}

void NameClasses(Job& job, const std::vector<std::string>& names) {
  const std::string input = FirstInput(job, Phase::kTrain).name();
  for (LayerProto& layer : *job.proto().mutable_neuralnet()->mutable_layer()) {
    if (layer.name() == input)
      layer.mutable_store_conf()->mutable_class_name()->Assign(names.begin(), names.end());
  }
}

// If the job has no such net, it gets one with the train net's input layers.
void IncludeInputs(Job& job, Phase phase) {
  const Job checked = Validated(job);
  const std::optional<NetSpec> trained = SelectNet(checked, Phase::kTrain);
  if (!trained || SelectNet(checked, phase)) return;
  const std::vector<const LayerSpec*> inputs = trained->Inputs();
  for (LayerProto& layer : *job.proto().mutable_neuralnet()->mutable_layer()) {
    const bool is_input = std::ranges::count(inputs, layer.name(), &LayerSpec::name) > 0;
    if (!is_input || !InNet(layer, Phase::kTrain) || layer.exclude_size() > 0) continue;
    if (layer.include().empty()) layer.add_include(kTrain);
    layer.add_include(phase == Phase::kVal ? kVal : kTest);
  }
}

bool ReadsTable(const LayerProto& layer) {
  return layer.type() == kTableInput || layer.text_conf().has_column();
}

// In training, every layer that reads the same file as the first input does follows it.
void ReadTableFrom(Job& job, Phase phase, const std::string& path) {
  auto& layers = *job.proto().mutable_neuralnet()->mutable_layer();
  const auto first = std::ranges::find_if(
      layers, [&](const LayerProto& layer) { return ReadsTable(layer) && InNet(layer, phase); });
  if (first == layers.end() || (phase != Phase::kTrain && InNet(*first, Phase::kTrain)))
    Fail("{}: a table was given for the {} net, which has no kTableInput of its own",
         job.Where("neuralnet"), NameOf(phase));
  const std::string before = first->store_conf().path();
  first->mutable_store_conf()->set_path(path);
  for (LayerProto& layer : layers) {
    if (phase == Phase::kTrain && ReadsTable(layer) && layer.store_conf().path() == before)
      layer.mutable_store_conf()->set_path(path);
  }
}

std::map<Phase, std::map<std::string, Dataset>> DataOf(const Job& job,
                                                       const std::map<Phase, PhaseData>& given) {
  std::map<Phase, std::map<std::string, Dataset>> data;
  for (const auto& [phase, inputs] : given) {
    for (const auto& [name, arrays] : inputs) {
      Dataset& own = data[phase][name.empty() ? FirstInput(job, phase).name() : name];
      if (arrays.first) own.features = ToBlob(*arrays.first);
      if (arrays.second) own.labels = ToBlob(*arrays.second);
    }
  }
  return data;
}

Trainer::Blobs ToBlobs(const Arrays& arrays) {
  Trainer::Blobs blobs;
  for (const auto& [name, array] : arrays) blobs[name] = ToBlob(array);
  return blobs;
}

nb::dict ToArrays(const Trainer::Blobs& blobs) {
  nb::dict arrays;
  for (const auto& [name, blob] : blobs) arrays[ToStr(name)] = ToArray(blob);
  return arrays;
}

// A Trainer that any of Python's threads may call, one at a time.
class SharedTrainer {
 public:
  SharedTrainer(const Job& job, const std::map<Phase, PhaseData>& data, std::string device,
                nb::object display)
      : device_(std::move(device)), display_(std::move(display)) {
    const TrainerOptions options{
        .device = device_, .data = DataOf(job, data), .quiet = display_.is_none(), .stop = &stop_};
    Call(display_, &stop_).Run(device_, [&] { trainer_.emplace(job, options); });
  }

  template <class Work>
  auto With(const Work& work) {
    if (std::exchange(busy_, true)) Fail("the trainer is busy with another call");
    const std::unique_ptr<bool, void (*)(bool*)> release(&busy_, [](bool* busy) { *busy = false; });
    std::invoke_result_t<Work, Trainer&> result{};
    Call(display_, &stop_).Run(device_, [&] { result = work(*trainer_); });
    return result;
  }
  void Change(const std::function<void(Trainer&)>& work) {
    With([&](Trainer& trainer) {
      work(trainer);
      return true;
    });
  }

 private:
  std::string device_;
  nb::object display_;
  std::atomic<bool> stop_ = false;
  bool busy_ = false;  // The GIL guards it.
  std::optional<Trainer> trainer_;
};

// Returns the model's path, and the scores.
std::pair<std::filesystem::path, nb::dict> TrainInWorkspace(Job job,
                                                            const std::map<Phase, PhaseData>& data,
                                                            const std::filesystem::path& workspace,
                                                            const std::string& device, bool resume,
                                                            nb::handle display) {
  std::atomic<bool> stop = false;
  TrainOptions options{.device = device, .resume = resume, .stop = &stop};
  for (const auto& [phase, inputs] : DataOf(job, data)) {
    if (inputs.size() > 1)
      Fail("with a workspace or an ensemble, only one input's data can be in memory");
    options.data[phase] = inputs.begin()->second;
  }
  job.proto().mutable_cluster()->set_workspace(workspace);
  TrainResult result;
  Call(display, &stop).Run(device, [&] { result = Train(job, options); });
  return {result.model, ScoresOf(result)};
}

void BindTrainer(nb::module_& module) {
  using Own = SharedTrainer;
  using nb::arg;
  nb::class_<Own>(module, "Trainer")
      .def(nb::init<const Job&, const std::map<Phase, PhaseData>&, std::string, nb::object>(),
           arg(), arg(), arg(), arg().none())
      .def("step",
           [](Own& own, int64_t count) {
             return own.With([&](Trainer& t) { return t.Step(count); });
           })
      .def("run", [](Own& own) { return ScoresOf(own.With([](Trainer& t) { return t.Run(); })); })
      .def("steps_done", [](Own& own) { return own.With([](Trainer& t) { return t.step(); }); })
      .def("total_steps",
           [](Own& own) { return own.With([](Trainer& t) { return t.total_steps(); }); })
      .def("finished", [](Own& own) { return own.With([](Trainer& t) { return t.finished(); }); })
      .def("scores",
           [](Own& own, Phase phase) {
             return own
                 .With([&](Trainer& t) {
                   return phase == Phase::kTrain ? t.training_scores() : t.Evaluate(phase);
                 })
                 .values;
           })
      .def("params",
           [](Own& own) { return ToArrays(own.With([](Trainer& t) { return t.params(); })); })
      .def("set_params",
           [](Own& own, const Arrays& arrays) {
             own.Change([blobs = ToBlobs(arrays)](Trainer& t) { t.SetParams(blobs); });
           })
      .def("state_names",
           [](Own& own) { return own.With([](Trainer& t) { return t.state_names(); }); })
      .def("state",
           [](Own& own, const std::string& name) {
             return ToArrays(own.With([&](Trainer& t) { return t.state(name); }));
           })
      .def("set_state",
           [](Own& own, const std::map<std::string, Arrays>& state, int64_t updates) {
             std::map<std::string, Trainer::Blobs> buffers;
             for (const auto& [name, arrays] : state) buffers[name] = ToBlobs(arrays);
             own.Change([&](Trainer& t) { t.SetState(buffers, updates); });
           })
      .def("scale_learning_rate",
           [](Own& own, double factor) {
             own.Change([&](Trainer& t) { t.ScaleLearningRate(factor); });
           })
      .def("save", [](Own& own, const std::filesystem::path& path) {
        own.Change([&](Trainer& t) { t.SaveModel(path); });
      });
}

}  // namespace

nb::dict ScoresOf(const TrainResult& result) {
  nb::dict phases;
  for (const auto& [phase, scores] : result.scores) {
    nb::dict values;
    for (const auto& [name, value] : scores.values) values[ToStr(name)] = value;
    phases[ToStr(std::string(NameOf(phase)))] = values;
  }
  return phases;
}

void BindTraining(nb::module_& module) {
  using nb::arg;
  nb::enum_<Phase>(module, "Phase")
      .value("train", Phase::kTrain)
      .value("val", Phase::kVal)
      .value("test", Phase::kTest);
  nb::class_<Job>(module, "Job")
      .def_static("read", ReadJob, arg().none(), arg(), arg())
      .def_prop_ro("is_ensemble", [](const Job& job) { return job.proto().has_ensemble(); })
      .def_prop_ro("reads_tables",
                   [](const Job& job) {
                     return std::ranges::any_of(job.proto().neuralnet().layer(), ReadsTable);
                   })
      .def_prop_ro("input_name",
                   [](const Job& job) { return FirstInput(job, Phase::kTrain).name(); })
      .def("include_inputs", IncludeInputs)
      .def("skip_test",
           [](Job& job) {
             if (SelectNet(Validated(job), Phase::kTest)) job.proto().set_test_steps(0);
           })
      .def("name_classes", NameClasses)
      .def("read_table_from", ReadTableFrom);
  BindTrainer(module);
  module.def("train_in_workspace", TrainInWorkspace, arg(), arg(), arg(), arg(), arg(),
             arg().none());
}

}  // namespace lamina::python
