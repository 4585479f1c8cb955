// `lamina inspect`: what a model takes, gives and holds.
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/flags.h"
#include "model/held_out_scores.h"
#include "model/model_runner.h"
#include "report/progress.h"
#include "report/run_record.h"
#include "table/column_table.h"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::vector<std::string>>;

// A part of the description, for people and as JSON.
struct Section {
  std::string name;
  Lines lines{};
  Json json = Json::array();
};

std::string SomeNames(const auto& names) {
  constexpr int64_t kMostListed = 12;
  std::vector<std::string> shown;
  for (int i = 0; i < std::min<int64_t>(std::ssize(names), kMostListed); ++i)
    shown.push_back(Shown(names[i]));
  return fmt::format("{}: {}{}", std::ssize(names), fmt::join(shown, ", "),
                     std::ssize(names) > kMostListed ? ", ..." : "");
}

Section Columns(const TableFindingsProto& found) {
  Section section{"inputs"};
  for (const FoundColumnProto& column : found.column()) {
    Json& json =
        section.json.emplace_back(Json{{"name", column.name()}, {"kind", NameOf(column.kind())}});
    std::string values;
    if (column.kind() == CATEGORY) {
      json["categories"] = std::vector(column.category().begin(), column.category().end());
      values = SomeNames(column.category());
    } else if (column.kind() == NUMBER) {
      json.update({{"mean", column.mean()}, {"std", column.std()}});
      values = fmt::format("mean {:.6g}, deviation {:.6g}", column.mean(), column.std());
    }
    section.lines.push_back({Shown(column.name()), NameOf(column.kind()), values});
  }
  return section;
}

Section Inputs(const ModelRunner& model) {
  if (model.table() != nullptr) return Columns(model.table()->found());
  Section section{"inputs"};
  for (const auto& [name, row, dtype] : model.inputs()) {
    section.lines.push_back({name, row.ToString(), std::string(NameOf(dtype))});
    section.json.push_back({{"name", name}, {"shape", row.dims()}, {"dtype", NameOf(dtype)}});
  }
  return section;
}

const char* NameOfKind(Prediction::Kind kind) {
  switch (kind) {
    case Prediction::Kind::kProbabilities:
      return "probabilities";
    case Prediction::Kind::kLogProbabilities:
      return "log-probabilities";
    case Prediction::Kind::kEachLabel:
      return "label probabilities";
    case Prediction::Kind::kValues:
      break;
  }
  return "values";
}

Section Outputs(const ModelRunner& model) {
  Section section{"outputs"};
  for (const ModelRunner::Output& output : model.outputs()) {
    Json& json = section.json.emplace_back(Json{{"name", output.name},
                                                {"shape", output.row.dims()},
                                                {"kind", NameOfKind(output.kind)},
                                                {"classes", output.class_names}});
    std::string kind = NameOfKind(output.kind);
    if (output.target != nullptr) {
      json["target"] = output.target->name();
      kind += " of " + Shown(output.target->name());
    }
    const auto add = [&](const char* key, const char* words, const auto& list) {
      if (list.empty()) return;
      json[key] = std::vector(list.begin(), list.end());
      kind += fmt::format(", {} {:.4g}", words, fmt::join(list, " "));
    };
    add("quantiles", "at the quantiles", output.meaning.quantile());
    add("decision_weights", "with the decision weights", output.meaning.decision_weight());
    section.lines.push_back({output.name, output.row.ToString(), kind,
                             output.class_names.empty() ? "" : SomeNames(output.class_names)});
  }
  return section;
}

Section Layers(const Plan& plan) {
  Section section{"layers", {{"name", "type", "output", "params"}}};
  for (const LayerSummary& layer : plan.summaries) {
    std::vector<std::string> shapes;
    Json outputs = Json::array();
    for (const Shape& shape : layer.shapes) {
      shapes.push_back(shape.Row().ToString());
      outputs.push_back(shape.Row().dims());
    }
    section.lines.push_back({layer.spec->name(), layer.spec->type,
                             fmt::to_string(fmt::join(shapes, " ")),
                             layer.params > 0 ? FormatCount(layer.params) : ""});
    section.json.push_back({{"name", layer.spec->name()},
                            {"type", layer.spec->type},
                            {"outputs", outputs},
                            {"params", layer.params}});
  }
  return section;
}

// Only `fit` records scores in a model's file. The others come from the workspace that it lies in.
Section RecordedScores(const fs::path& model, const ModelFile& file) {
  Section section{"scores", {}, Json::object()};
  fs::path folder = fs::absolute(model).parent_path();
  const bool is_checkpoint = folder.filename() == "checkpoint";
  if (is_checkpoint) folder = folder.parent_path();
  RunRecord run{folder.string()};
  std::error_code ignored;
  if ((is_checkpoint || model.filename() == "model.safetensors" ||
       model.filename() == "best.safetensors") &&
      fs::exists(folder / "metrics.jsonl", ignored))
    ReadScores(folder, model, run);
  if (const std::optional<HeldOutScores> held_out = HeldOutScoresOf(file))
    run.scores["test"].values = held_out->scores.values;
  for (const char* phase : {"train", "val", "test"}) {
    if (!run.scores.contains(phase)) continue;
    std::map<std::string, double>& values = run.scores[phase].values;
    values.erase("lr");
    section.lines.push_back({phase, FormatScores({0, values})});
    section.json[phase] = values;
  }
  if (section.lines.empty())
    section.lines = {{"no workspace has any for this file; `lamina test` scores it"}};
  return section;
}

Section Weights(const NamedBlobs& tensors) {
  Section section{"weights", {{"name", "shape", "mean", "deviation", "least", "most", "zeros"}}};
  for (const auto& [name, blob] : tensors) {
    if (name.starts_with("lamina/") || blob.empty()) continue;
    const std::vector<double> values = blob.ToVector<double>();
    const auto count = static_cast<double>(values.size());
    double mean = 0;
    double variance = 0;
    for (const double value : values) mean += value / count;
    for (const double value : values) variance += (value - mean) * (value - mean) / count;
    const auto [least, most] = std::ranges::minmax(values);
    const double zeros = static_cast<double>(std::ranges::count(values, 0.0)) / count;
    std::vector<std::string>& line =
        section.lines.emplace_back(std::vector{name, blob.shape().ToString()});
    for (const double figure : {mean, std::sqrt(variance), least, most})
      line.push_back(fmt::format("{:.4g}", figure));
    line.push_back(fmt::format("{:.0f}%", 100 * zeros));
    section.json.push_back({{"name", name},
                            {"shape", blob.shape().dims()},
                            {"mean", mean},
                            {"std", std::sqrt(variance)},
                            {"min", least},
                            {"max", most},
                            {"zeros", zeros}});
  }
  return section;
}

class InspectCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina inspect runs/mlp/model.safetensors\n"
           "  lamina inspect runs/mlp/checkpoint/step4690.safetensors --json";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", path_, "A model or a checkpoint");
    arguments.Flag("--json", json_, "Print the result as JSON");
    plugins_.Declare(arguments);
  }

  int Run() override {
    plugins_.Apply();
    const ModelRunner model(path_, {"cpu", "", {"disable_pass=fuse,libraries"}},
                            ModelRunner::Heads::kAll);
    const ModelFile file = ReadModel(path_);
    const std::string& name = file.job.proto().name();
    Json json{{"name", name}, {"step", file.step}, {"params", model.params().count()}};
    std::string text =
        fmt::format("{}: {}, after {}\n", name.empty() ? path_ : name,
                    Plural(model.params().count(), "param"), Plural(file.step, "step"));
    for (Section section : {Inputs(model), Outputs(model), Layers(model.plan()),
                            RecordedScores(path_, file), Weights(file.tensors)}) {
      json[section.name] = section.json;
      for (std::vector<std::string>& line : section.lines) line.insert(line.begin(), "");
      text += fmt::format("\n{}\n{}", section.name, FormatTable(section.lines));
    }
    json_ ? PrintJson(json) : Print(text);
    return 0;
  }

 private:
  PluginFlags plugins_;
  std::string path_;
  bool json_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<InspectCommand>(
      "inspect", {.summary = "Show a model's inputs, outputs, layers, scores and weights"});
}

}  // namespace lamina::cli
