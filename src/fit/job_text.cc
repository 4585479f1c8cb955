#include "fit/job_text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "job/parse.h"

namespace lamina::fit {
namespace {

std::string MlpBlock() {
  std::string text = fmt::format(R"(  # It has `depth` hidden layers, up to {}.
  block {{
    name: "mlp"
    arg: ["outputs", "width", "depth", "dropout", "input_dropout", "gate_decay", "batch_norm"]
    layer {{ name: "drop0"  type: kDropout  when: "input_dropout > 0"
            set: "dropout_conf.dropout_ratio = input_dropout" }}
    # A learned factor for each feature. Its weight decay silences those that do not help.
    layer {{ name: "gate"   type: kFormula  when: "gate_decay > 0"
            formula_conf {{ expression: "x * factor"  learn {{ name: "factor"  shape: -1  init: 1 }} }}
            param {{ lr_scale: 5 }}  set: "param.0.wd_scale = gate_decay" }}
)",
                                 kDeepest);
  for (int layer = 1; layer <= kDeepest; ++layer) {
    text += fmt::format(R"(    layer {{ name: "fc{0}"    type: kInnerProduct  when: "depth >= {0}"
            set: "innerproduct_conf.num_output = width"  param {{}}  param {{ wd_scale: 0 }} }}
    layer {{ name: "norm{0}"  type: kBatchNorm  when: "depth >= {0} && batch_norm" }}
    layer {{ name: "relu{0}"  type: kReLU  when: "depth >= {0}" }}
    layer {{ name: "drop{0}"  type: kDropout  when: "depth >= {0} && dropout > 0"
            set: "dropout_conf.dropout_ratio = dropout" }}
)",
                        layer);
  }
  return text +
         R"(    layer { name: "out"    type: kInnerProduct  set: "innerproduct_conf.num_output = outputs" }
  }
)";
}

// As protobuf's text writes a string.
std::string Quoted(const std::string& text) {
  JobProto holder;
  holder.set_name(text);
  const std::string line = PrintText(holder);
  return line.substr(line.find('"'), line.rfind('"') + 1 - line.find('"'));
}

std::string Indented(const std::string& text, int spaces) {
  std::string lines;
  for (size_t at = 0; at < text.size(); at = text.find('\n', at) + 1) {
    lines.append(spaces, ' ') += text.substr(at, text.find('\n', at) + 1 - at);
  }
  return lines;
}

std::string List(const std::vector<double>& numbers) {
  return fmt::format("[{:.6g}]", fmt::join(numbers, ", "));
}

std::string Layer(const std::string& name, std::string_view type,
                  const std::vector<std::string>& sources, const std::string& nets,
                  const std::string& settings = "") {
  return fmt::format("  layer {{ name: \"{}\"  type: {}  srclayers: [\"{}\"]{}{} }}\n", name, type,
                     fmt::join(sources, "\", \""), nets.empty() ? "" : "  " + nets,
                     settings.empty() ? "" : "\n          " + settings);
}

constexpr const char* kInTraining = "include: kTrain";
constexpr const char* kAfterTraining = "exclude: kTrain";

std::string Numbered(const char* name, size_t target) {
  return target > 0 ? name + std::to_string(target + 1) : name;
}

double TemperatureOf(const Hyperparameters& settings, const MemberSettings& member, size_t target) {
  return (settings.calibrations.empty() ? 1 : settings.calibrations[target].temperature) *
         (member.temperatures.empty() ? 1 : member.temperatures[target]);
}

bool HasLogLink(const Problem& problem, const Encoding& encoding, const Target& target) {
  return encoding.log_link && !target.classifies() &&
         (target.is_count_or_skewed || problem.request.loss == RegressionLoss::kPoisson);
}

// Cuts the net's scores and the labels into their parts, and gives each part its loss.
class Heads {
 public:
  Heads(const Problem& problem, const Hyperparameters& settings)
      : problem_(problem), settings_(settings), weighted_(problem.request.table.has_weight()) {
    const std::vector<Target>& targets = problem.targets;
    const bool packed = weighted_ || targets.size() > 1;
    const bool one_head = targets.size() == 1 && problem.request.quantiles.empty();
    const auto next_scores = [&](int64_t width) {
      widths_.push_back(width);
      return one_head ? "m1" : fmt::format("heads:{}", widths_.size() - 1);
    };
    std::vector<int64_t> label_widths;
    for (size_t t = 0; t < targets.size(); ++t) {
      const std::string labels = packed ? fmt::format("labels:{}", t) : "data:1";
      Calibration calibration =
          settings.calibrations.empty() ? Calibration() : settings.calibrations[t];
      calibration.temperature = TemperatureOf(settings, settings.members[0], t);
      label_widths.push_back(OutputsFor(targets[t].found));
      const Head head{targets[t], calibration, Numbered("loss", t),
                      next_scores(label_widths.back()), labels};
      targets[t].classifies() ? AddClasses(head) : AddValue(head);
      if (targets[t].classifies() || problem.request.quantiles.empty()) continue;
      AddQuantiles({targets[t], calibration, Numbered("quantiles", t),
                    next_scores(std::ssize(problem.request.quantiles)), labels});
    }
    if (weighted_) label_widths.push_back(1);
    const auto slice = [&](const char* name, const char* source,
                           const std::vector<int64_t>& sizes) {
      text_.insert(0, Layer(name, "kSlice", {source}, "",
                            fmt::format("slice_conf {{ slice_dim: 1  size: [{}] }}",
                                        fmt::join(sizes, ", "))));
    };
    if (packed) slice("labels", "data:1", label_widths);
    if (!one_head) slice("heads", "m1", widths_);
  }

  int64_t width() const { return std::reduce(widths_.begin(), widths_.end()); }
  const std::vector<TableOutputProto>& outputs() const { return outputs_; }
  std::string text() const {
    std::string list;
    for (const TableOutputProto& output : outputs_)
      list += fmt::format("  output: \"{}\"\n", output.layer());
    return text_ + (outputs_.size() > 1 ? list : "");
  }

 private:
  struct Head {
    const Target& target;
    const Calibration& calibration;
    std::string name, scores, labels;
  };

  TableOutputProto& AddOutput(const Head& head) {
    TableOutputProto& output = outputs_.emplace_back();
    output.set_layer(head.name);
    output.set_target(head.target.found.name());
    if (!head.target.classifies() && head.target.least >= 0) output.set_least(0);
    return output;
  }

  void AddTrainingLoss(const Head& head, std::string_view type, const std::string& scores,
                       const std::string& settings = "") {
    std::vector<std::string> sources{scores, head.labels};
    if (weighted_) sources.push_back(fmt::format("labels:{}", problem_.targets.size()));
    text_ += Layer(head.name, type, sources, kInTraining, settings);
  }

  std::string AddFormula(
      const std::string& name, const std::string& source, const char* nets, const char* expression,
      const std::vector<std::pair<const char*, std::vector<double>>>& constants) {
    std::string settings = fmt::format("formula_conf {{ expression: \"{}\"", expression);
    for (const auto& [constant, values] : constants) {
      settings += fmt::format(
          "\n                         constant {{ name: \"{}\"  {} }}", constant,
          values.size() > 1 ? "values: " + List(values) : fmt::format("value: {:.6g}", values[0]));
    }
    text_ += Layer(name, "kFormula", {source}, nets, settings + " }");
    return name;
  }

  void AddClasses(const Head& head) {
    const std::vector<double>& weights = head.target.class_weights;
    AddTrainingLoss(head, "kSoftmaxLoss", head.scores,
                    weights.empty()
                        ? ""
                        : fmt::format("softmaxloss_conf {{ class_weight: {} }}", List(weights)));
    std::string logits = head.scores;
    if (!settings_.calibrations.empty()) {
      text_ += "  # This makes the probabilities match the frequencies on validation rows.\n";
      logits = AddFormula(head.name + "_calibration", logits, kAfterTraining,
                          "(x - log(class_weight)) / temperature",
                          {{"class_weight", weights.empty() ? std::vector{1.0} : weights},
                           {"temperature", {head.calibration.temperature}}});
    }
    text_ += Layer(head.name, "kSoftmaxLoss", {logits, head.labels}, kAfterTraining);
    const std::vector<double>& decisions = head.calibration.decision_weights;
    TableOutputProto& output = AddOutput(head);
    output.mutable_decision_weight()->Add(decisions.begin(), decisions.end());
    if (const std::optional<int32_t> positive = head.target.positive)
      output.set_positive(*positive);
  }

  bool IsLinked(const Target& target) const {
    return HasLogLink(problem_, settings_.encoding, target);
  }

  std::string AddLink(const Head& head, const char* nets) {
    if (!IsLinked(head.target)) return head.scores;
    const double most = std::log(4 * head.target.most / head.target.found.mean());
    text_ += "  # The net gives the logarithm of the target over its mean.\n";
    return AddFormula(head.name + "_link", head.scores, nets, "exp(min(x, most))",
                      {{"most", {most}}});
  }

  void AddValue(const Head& head) {
    const RegressionLoss loss = problem_.request.loss.value_or(
        head.target.metric == Metric::kMae ? RegressionLoss::kAbsolute
        : IsLinked(head.target)            ? RegressionLoss::kPoisson
                                           : RegressionLoss::kSquared);
    const std::string value = AddLink(head, loss == RegressionLoss::kPoisson ? kAfterTraining : "");
    if (loss == RegressionLoss::kPoisson) {
      AddTrainingLoss(head, "kPoissonLoss", head.scores);
    } else {
      AddTrainingLoss(head, loss == RegressionLoss::kAbsolute ? "kMAELoss" : "kMSELoss", value);
    }
    text_ += Layer(head.name, "kMSELoss", {value, head.labels}, kAfterTraining);
    AddOutput(head);
  }

  void AddQuantiles(const Head& head) {
    const std::vector<double>& levels = problem_.request.quantiles;
    const std::string settings = fmt::format("quantileloss_conf {{ quantile: {} }}", List(levels));
    std::string values = AddLink(head, "");
    AddTrainingLoss(head, "kQuantileLoss", values, settings);
    if (std::vector<double> shifts = head.calibration.quantile_shifts; !shifts.empty()) {
      for (double& shift : shifts)
        shift /= IsLinked(head.target) ? head.target.found.mean() : head.target.found.std();
      text_ += "  # This gives each quantile its share of the validation rows.\n";
      values = AddFormula(head.name + "_calibration", values, kAfterTraining, "x + shift",
                          {{"shift", shifts}});
    }
    text_ += Layer(head.name, "kQuantileLoss", {values, head.labels}, kAfterTraining, settings);
    AddOutput(head).mutable_quantile()->Add(levels.begin(), levels.end());
  }

  const Problem& problem_;
  const Hyperparameters& settings_;
  bool weighted_;
  std::vector<int64_t> widths_;
  std::vector<TableOutputProto> outputs_;
  std::string text_;
};

std::string InputLayers(const Problem& problem, const Hyperparameters& settings,
                        const TrainingRows& rows, const Heads& heads) {
  constexpr int64_t kMostResidentFeatures = 50'000'000;
  TableProto table = TableFor(problem.request, settings.encoding);
  *table.mutable_split() = rows.split;
  for (const Target& target : problem.targets) {
    if (HasLogLink(problem, settings.encoding, target)) table.add_uncentered(target.found.name());
  }
  table.mutable_output()->Add(heads.outputs().begin(), heads.outputs().end());
  std::string text = fmt::format(R"(  layer {{
    name: "data"  type: kTableInput  include: kTrain
    store_conf {{ path: {}  batchsize: {}  stream: {} }}
    # The columns and the file's format are guessed in each run. `lamina layers kTableInput` lists
    # the settings that override a guess.
    table_conf {{
{}    }}
  }}
)",
                                 Quoted(problem.request.path), problem.batch,
                                 settings.features * problem.all_rows > kMostResidentFeatures,
                                 Indented(PrintText(table, ListLayout::kOnOneLine), 6));
  if (rows.test_path.empty()) return text;
  const std::string format =
      table.has_format()
          ? "    table_conf { format {\n" + Indented(PrintText(table.format()), 6) + "    } }\n"
          : "";
  return text + fmt::format(R"(  layer {{
    name: "data"  type: kTableInput  include: kTest
    store_conf {{ path: {}  batchsize: 256 }}
{}  }}
)",
                            Quoted(rows.test_path), format);
}

using Settings = std::vector<std::pair<std::string, std::string>>;

Settings ArgumentsOf(const Network& network) {
  return {{"width", fmt::to_string(network.width)},
          {"depth", fmt::to_string(network.depth)},
          {"dropout", fmt::to_string(network.dropout)},
          {"input_dropout", fmt::to_string(network.input_dropout)},
          {"gate_decay", fmt::format("{:.4g}", network.gate_decay / network.decay)},
          {"batch_norm", fmt::to_string(network.batch_norm)}};
}

int64_t WarmUpOf(int64_t steps) { return steps / 20; }

// By the paths that --set takes.
Settings SettingsOf(const Problem& problem, const Hyperparameters& settings,
                    const MemberSettings& member, int64_t rows) {
  const Network& network = member.network;
  const int64_t steps = StepsOf(network, rows, problem.batch);
  Settings all{{"train_steps", fmt::to_string(steps)},
               {"updater.learning_rate.warmup_steps", fmt::to_string(WarmUpOf(steps))},
               {"updater.learning_rate.base_lr", fmt::to_string(network.rate)},
               {"updater.weight_decay", fmt::to_string(network.decay)}};
  for (const auto& [name, value] : ArgumentsOf(network))
    all.emplace_back("layer.m1.arg." + name, value);
  for (size_t t = 0; t < settings.calibrations.size(); ++t) {
    all.emplace_back(fmt::format("layer.{}_calibration.formula_conf.constant.temperature.value",
                                 Numbered("loss", t)),
                     fmt::format("{:.6g}", TemperatureOf(settings, member, t)));
  }
  return all;
}

std::string MemberBlocks(const Problem& problem, const Hyperparameters& settings, int64_t rows) {
  const Settings usual = SettingsOf(problem, settings, settings.members[0], rows);
  std::string text;
  for (const MemberSettings& member : settings.members) {
    std::vector<std::string> changes;
    for (const auto& setting : SettingsOf(problem, settings, member, rows)) {
      if (std::ranges::count(usual, setting) == 0)
        changes.push_back(fmt::format("\"{}={}\"", setting.first, setting.second));
    }
    text += changes.empty() ? "  member {}\n"
                            : fmt::format("  member {{ set: [{}] }}\n",
                                          fmt::join(changes, ",\n                 "));
  }
  return text;
}

}  // namespace

std::string JobText(const Problem& problem, const Hyperparameters& settings,
                    const TrainingRows& rows) {
  constexpr int64_t kReports = 20;
  const Heads heads(problem, settings);
  const Network& first = settings.members[0].network;
  const int64_t steps = StepsOf(first, rows.count, problem.batch);
  std::vector<std::string> arguments{fmt::format("outputs = {}", heads.width())};
  for (const auto& [name, value] : ArgumentsOf(first))
    arguments.push_back(fmt::format("{} = {}", name, value));
  return fmt::format(
      R"(# `lamina fit` wrote this job, and `lamina train` on it gives the same model.
# Its settings did best on validation rows. It learns from every row of the table; to hold some out,
# add `test: 0.2` or `validation: 0.1` to the split.
name: {}
seed: {}
cluster {{ workspace: {} }}
train_steps: {}
disp_freq: {}
updater {{
  type: kAdamW  weight_decay: {}  adam_conf {{ beta2: 0.99 }}
  learning_rate {{ type: kCosine  base_lr: {}  warmup_steps: {} }}
}}
# Each member starts from its own weights, and lists the settings in which it differs.
# The prediction is their mean.
ensemble {{
  average: SCORES
{}}}
neuralnet {{
{}{}  layer {{ name: "m1"  block: "mlp"  srclayers: "data"
          arg: ["{}"] }}
{}}}
)",
      Quoted(problem.request.name), problem.request.seed, Quoted(problem.request.workspace), steps,
      std::max<int64_t>(steps / kReports, 1), first.decay, first.rate, WarmUpOf(steps),
      MemberBlocks(problem, settings, rows.count), InputLayers(problem, settings, rows, heads),
      MlpBlock(), fmt::join(arguments, "\",\n                \""), heads.text());
}

Job OverriddenJob(const std::string& text, const std::vector<std::string>& overrides) {
  Job job = Job::FromText(text, "fit");
  for (std::string assignment : overrides) {
    constexpr std::string_view kInBlock =
        "neuralnet.block.mlp.layer.";  // Its arguments would beat this.
    if (assignment.starts_with(kInBlock)) assignment.replace(0, kInBlock.size(), "layer.m1.");
    // A path into the block expands it, after which no argument can be set. So the members do that
    // last.
    const bool expands =
        assignment.starts_with("layer.m1.") && !assignment.starts_with("layer.m1.arg.");
    if (!expands) job.Set(assignment);
    const std::string path = assignment.starts_with("epochs=")
                                 ? "train_steps"
                                 : assignment.substr(0, assignment.find('='));
    const auto is_replaced = [&](const std::string& own) {
      return own.starts_with(path + '=') || own.starts_with(path + '.');
    };
    for (MemberProto& member : *job.proto().mutable_ensemble()->mutable_member()) {
      auto& own = *member.mutable_set();
      own.erase(std::remove_if(own.begin(), own.end(), is_replaced), own.end());
      if (expands) member.add_set(assignment);
    }
  }
  return job;
}

}  // namespace lamina::fit
