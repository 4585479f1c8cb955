#include "fit/hyperparameters.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "job/parse.h"

namespace lamina {
namespace {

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

std::string InputLayers(const Problem& problem, const Hyperparameters& settings) {
  TableProto table = problem.table;
  table.set_bins(settings.bins);
  std::string text =
      fmt::format(R"(  layer {{
    name: "data"  type: kTableInput  include: kTrain
    store_conf {{ path: {}  batchsize: {}{} }}
    # The columns and the file's format are guessed in each run. `lamina layers kTableInput` lists
    # the settings that override a guess.
    table_conf {{
{}    }}
  }}
)",
                  Quoted(problem.path), settings.batch, problem.streams ? "  stream: true" : "",
                  Indented(PrintText(table), 6));
  if (problem.test_path.empty()) return text;
  const std::string format =
      table.has_format()
          ? "    table_conf { format {\n" + Indented(PrintText(table.format()), 6) + "    } }\n"
          : "";
  return text + fmt::format(R"(  layer {{
    name: "data"  type: kTableInput  include: kTest
    store_conf {{ path: {}  batchsize: 256 }}
{}  }}
)",
                            Quoted(problem.test_path), format);
}

std::string MlpBlock(const Problem& problem, const Hyperparameters& settings) {
  std::string text = "  block {\n    name: \"mlp\"\n";
  for (size_t i = 1; i <= settings.widths.size(); ++i) {
    text += fmt::format(
        R"(    layer {{ name: "fc{0}"    type: kInnerProduct  innerproduct_conf {{ num_output: {1} }} }}
    layer {{ name: "relu{0}"  type: kReLU }}
)",
        i, settings.widths[i - 1]);
    if (settings.dropout > 0) {
      text += fmt::format(
          "    layer {{ name: \"drop{}\"  type: kDropout  dropout_conf {{ dropout_ratio: {} }} "
          "}}\n",
          i, settings.dropout);
    }
  }
  return text + fmt::format(
                    "    layer {{ name: \"out\"    type: kInnerProduct  innerproduct_conf {{ "
                    "num_output: {} }} }}\n  }}\n",
                    std::max<int64_t>(problem.classes, 1));
}

std::string EnsembleLayers(const Problem& problem, int count) {
  const char* loss = problem.classes > 0 ? "kSoftmaxLoss" : "kMSELoss";
  if (count == 1)
    return fmt::format(
        "  layer {{ name: \"m1\"  block: \"mlp\" }}\n  layer {{ name: \"loss\"  type: {} }}\n",
        loss);
  std::string text =
      "  # Each net of the ensemble starts from its own weights and learns from its own loss.\n";
  std::vector<std::string> names;
  for (int i = 1; i <= count; ++i) {
    text += fmt::format(R"(  layer {{ name: "m{0}"  block: "mlp"  srclayers: "data" }}
  layer {{ name: "loss{0}"  type: {1}  include: kTrain  {2}_conf {{ scale: {3:.6g} }} }}
)",
                        i, loss, problem.classes > 0 ? "softmaxloss" : "mseloss", 1.0 / count);
    names.push_back(fmt::format("\"m{}\"", i));
  }
  return text + fmt::format(R"(  # The prediction is their mean.
  layer {{ name: "mean"  type: kAdd  exclude: kTrain  add_conf {{ mean: true }}
          srclayers: [{}] }}
  layer {{ name: "loss"  type: {}  exclude: kTrain }}
)",
                            fmt::join(names, ", "), loss);
}

}  // namespace

std::string Describe(const Hyperparameters& settings) {
  return fmt::format("{}, {}, dropout {}, {}", fmt::join(settings.widths, "-"),
                     settings.bins > 0 ? Plural(settings.bins, "bin") : "no bins", settings.dropout,
                     Plural(settings.steps, "step"));
}

std::string JobText(const Problem& problem, const Hyperparameters& settings) {
  constexpr int64_t kReports = 20;

  return fmt::format(
      R"(# `lamina fit` wrote this job, and `lamina train` on it gives the same model.
# The bins, the dropout and the steps did best on validation rows, from which this job learns too.
# To hold some out for validation, add `validation: 0.1` to the split.
name: {}
seed: {}
cluster {{ workspace: {} }}
train_steps: {}
disp_freq: {}
updater {{
  type: kAdamW  weight_decay: {}
  learning_rate {{ type: kCosine  base_lr: {}  warmup_steps: {} }}
}}
neuralnet {{
{}{}{}}}
)",
      Quoted(problem.name), problem.seed, Quoted(problem.workspace), settings.steps,
      std::max<int64_t>(settings.steps / kReports, 1), settings.decay, settings.rate,
      settings.steps / 20, InputLayers(problem, settings), MlpBlock(problem, settings),
      EnsembleLayers(problem, settings.ensemble_size));
}

}  // namespace lamina
