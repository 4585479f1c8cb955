#include "train/job_checks.h"

#include <algorithm>

#include "core/fail.h"
#include "core/log.h"
#include "core/text.h"

namespace lamina {
namespace {

void CheckTraining(const PlannedJob& planned) {
  const Job& job = planned.job();
  if (!job.proto().has_epochs() && !job.proto().has_train_steps()) {
    Fail("{}: the job must say how long to train: epochs or train_steps", job.Where(""));
  }
  if (job.proto().step() > planned.total_steps()) {
    Fail("{}: step is {}, and the run ends at step {}", job.Where("step"), job.proto().step(),
         planned.total_steps());
  }
  if (planned.total_steps() == 0) return;
  const auto& nodes = planned.train_net().plan().nodes;
  if (std::none_of(nodes.begin(), nodes.end(), [](const Node& n) { return n.starts_gradient(); })) {
    Fail("{}: the train net has no loss layer, such as kSoftmaxLoss", job.Where("neuralnet"));
  }
  bool learns = false;
  for (const Param& param : planned.params().params()) {
    learns = learns || param.update != Param::Update::kNone;
    if (param.users > 0 && param.update == Param::Update::kNone && param.conf.lr_scale() > 0) {
      Warn("{}: no loss depends on its params, so they are not trained", param.place);
    }
  }
  if (!learns) Warn("{}: no param of the train net can change", job.Where("neuralnet"));
}

void CheckEvaluation(const PlannedJob& planned) {
  const Job& job = planned.job();
  const JobProto& conf = job.proto();
  for (const Param& param : planned.params().params()) {
    if (param.users > 0 || conf.checkpoint_path_size() > 0) continue;
    Fail(
        "{}: its param \"{}\" is not in the train net, so nothing would train it; give the layer "
        "the name that it has there, or use share_from",
        param.place, param.name);
  }
  const auto warn_unless = [&](bool present, const char* field, bool asked, const char* what) {
    if (asked && !present)
      Warn("{}: {} has no effect: there is no {}", job.Where(field), field, what);
  };
  const bool validates = planned.net(Phase::kVal) != nullptr;
  const bool tests = planned.net(Phase::kTest) != nullptr;
  warn_unless(validates, "validate_freq", conf.validate_freq() > 0, "validation");
  warn_unless(validates, "validate_steps", conf.validate_steps() > 0, "validation");
  warn_unless(tests, "test_freq", conf.test_freq() > 0, "test");
  warn_unless(tests, "test_steps", conf.test_steps() > 0, "test");
}

void CheckEarlyStopping(const PlannedJob& planned) {
  const Job& job = planned.job();
  if (!job.proto().has_early_stopping()) return;
  const NeuralNet* net = planned.net(Phase::kVal);
  if (net == nullptr) {
    Fail(
        "{}: early_stopping needs validation: set validation_split, or add an input layer with "
        "include: kVal",
        job.Where("early_stopping"));
  }
  const std::vector<std::string> known = net->ScoreNames();
  const std::string& metric = job.proto().early_stopping().metric();
  if (std::count(known.begin(), known.end(), metric) == 0) {
    Fail("{}: validation has no score \"{}\"{}", job.Where("early_stopping.metric"), metric,
         Suggest(metric, known));
  }
}

void CheckClassNames(const Plan& plan) {
  const std::vector<const LayerSpec*> inputs = plan.spec.Inputs();
  for (const Node& node : plan.nodes) {
    for (const Declaration::ClassLabels& labels : node.declared.class_labels) {
      const LayerSpec& input = *inputs[plan.tensors[plan.Root(node.sources[labels.source])].input];
      const int names = input.conf.store_conf().class_name_size();
      if (names == 0 || names == labels.classes) continue;
      Fail("{}: it has {}, and layer \"{}\" has {}", input.place, Plural(names, "class_name"),
           node.spec->name(), Plural(labels.classes, "class"));
    }
  }
}

}  // namespace

void CheckNetsSuitJob(const PlannedJob& planned) {
  CheckTraining(planned);
  CheckEvaluation(planned);
  CheckEarlyStopping(planned);
  for (const Phase phase : kPhases) {
    if (const NeuralNet* net = planned.net(phase)) CheckClassNames(net->plan());
  }
  SelectInferenceNet(planned.job());  // The model must be usable, even where testing is off.
}

}  // namespace lamina
