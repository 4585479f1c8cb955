#include "train/job_checks.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "data/vocabulary.h"
#include "report/error_analysis.h"
#include "report/loss_kind.h"
#include "train/early_stopping.h"
#include "train/loss_checks.h"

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
    if (param.users > 0 || param.from_file || conf.checkpoint_path_size() > 0) continue;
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
  if (job.proto().has_validate_freq() && job.proto().validate_freq() == 0) {
    Warn("{}: with validate_freq 0, early_stopping has no effect", job.Where("validate_freq"));
  }
  std::vector<std::string> known = net->ScoreNames();
  if (AnalysesClasses(net->plan()))
    known.insert(known.end(), kWholeSetScores.begin(), kWholeSetScores.end());
  const std::string& metric = job.proto().early_stopping().metric();
  if (std::count(known.begin(), known.end(), metric) == 0) {
    Fail("{}: validation has no score \"{}\"{}", job.Where("early_stopping.metric"), metric,
         Suggest(metric, known));
  }
}

void CompareInputs(const NetSpec& trained, const NetSpec& other) {
  const std::vector<const LayerSpec*> firsts = trained.Inputs();
  const std::vector<const LayerSpec*> seconds = other.Inputs();
  for (size_t i = 0; i < std::min(firsts.size(), seconds.size()); ++i) {
    const StoreProto& a = firsts[i]->conf.store_conf();
    const StoreProto& b = seconds[i]->conf.store_conf();
    if (!std::ranges::equal(a.channel_mean(), b.channel_mean()) ||
        !std::ranges::equal(a.channel_std(), b.channel_std())) {
      Warn(
          "{}: its channel_mean or channel_std differs from that in training; predictions use the "
          "test net's",
          seconds[i]->place);
    }
    if (a.mean_value() != b.mean_value() || a.std_value() != b.std_value()) {
      Warn(
          "{}: its mean_value and std_value are {} and {}, and in training {} and {}; predictions "
          "use the test net's",
          seconds[i]->place, b.mean_value(), b.std_value(), a.mean_value(), a.std_value());
    }
    if (a.class_name_size() > 0 && b.class_name_size() > 0 &&
        !std::equal(a.class_name().begin(), a.class_name().end(), b.class_name().begin(),
                    b.class_name().end())) {
      Fail("{}: its class_name list differs from that in training", seconds[i]->place);
    }
  }
}

// `model` also has the names that were found in the data.
void CheckClassNames(const Plan& plan, const JobProto& model) {
  const std::vector<const LayerSpec*> inputs = plan.spec.Inputs();
  for (const Node& node : plan.nodes) {
    if (!PicksOneClass(node)) continue;
    for (const Declaration::ClassLabels& labels : node.declared.class_labels) {
      const LayerSpec& input = *inputs[plan.tensors[plan.Root(node.sources[labels.source])].input];
      const int names = model.neuralnet().layer(input.index).store_conf().class_name_size();
      if (names == 0 || names == labels.classes) continue;
      const bool found = input.conf.store_conf().class_name().empty();
      const std::string text = fmt::format("{}: it has {}, and layer \"{}\" has {}", input.place,
                                           Plural(names, found ? "class" : "class_name"),
                                           node.spec->name(), Plural(labels.classes, "class"));
      if (!found || names > labels.classes) Fail("{}", text);
      Warn("{}, so predictions give numbers in place of names", text);
    }
  }
}

void CheckVocabulary(const Plan& plan, const JobProto& model) {
  const std::vector<const LayerSpec*> inputs = plan.spec.Inputs();
  for (const Node& node : plan.nodes) {
    const auto require = [&](int source, int64_t room, const char* remedy) {
      const int input = plan.tensors[plan.Root(node.sources[source])].input;
      if (input < 0) return;
      const int32_t size =
          Vocabulary(model.neuralnet().layer(inputs[input]->index).text_conf().vocabulary()).size();
      if (size > room)
        Fail("{}: the text has {}, and it has room for {}; raise {}", node.spec->place,
             Plural(size, "distinct character"), room, remedy);
    };
    for (const auto& [source, limit] : node.declared.integer_limits)
      require(source, limit, "its vocab_size");
    for (const Declaration::ClassLabels& labels : node.declared.class_labels)
      require(labels.source, labels.classes, "the num_output before it");
  }
}

}  // namespace

void CheckNetsSuitJob(const PlannedJob& planned) {
  CheckTraining(planned);
  CheckEvaluation(planned);
  CheckEarlyStopping(planned);
  const Job model = planned.ModelJob();
  for (const Phase phase : kPhases) {
    if (planned.net(phase) == nullptr) continue;
    WarnOfMismatchedLosses(planned.net(phase)->plan());
    CheckClassNames(planned.net(phase)->plan(), model.proto());
    CheckVocabulary(planned.net(phase)->plan(), model.proto());
    CompareInputs(planned.train_net().plan().spec, planned.net(phase)->plan().spec);
  }
}

}  // namespace lamina
