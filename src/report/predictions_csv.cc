#include "report/predictions_csv.h"

#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <span>
#include <string>
#include "report/scorecard.h"
#include "table/cells.h"

namespace lamina {
namespace {

// An apostrophe keeps a spreadsheet from running text as a formula.
std::string Cell(const std::string& text) {
  const std::string_view start = Trimmed(text).substr(0, 1);
  const bool signed_number = (start == "-" || start == "+") &&
                             text.find_first_not_of("+-0123456789.eE") == std::string::npos &&
                             ParseNumber(text, {});
  if (start.find_first_of("=+-@") == 0 && !signed_number && text.size() > 1)
    return Cell("'" + text);
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

// A row of NaN has no class.
std::string BestClass(const ModelRunner::Output& output, std::span<const float> scores) {
  const int32_t best = BestOf(scores, AsSpan(output.meaning.decision_weight()));
  return std::isnan(scores[best]) ? "" : Cell(output.class_names[best]);
}

// Those above one half, with semicolons between them. For a single label, 1 or 0.
std::string LikelyLabels(const std::vector<std::string>& labels, std::span<const float> scores) {
  if (scores.size() == 1) return std::isnan(scores[0]) ? "" : scores[0] > 0.5F ? "1" : "0";
  std::string text;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (scores[i] > 0.5F) text += (text.empty() ? "" : ";") + labels[i];
  }
  return Cell(text);
}

// Each cell is followed by a comma.
void AppendCells(const ModelRunner::Output& output, std::span<const float> row, std::string& text) {
  const std::vector<std::string>& classes = output.class_names;
  if (!classes.empty())
    text += (output.kind == Prediction::Kind::kEachLabel ? LikelyLabels(classes, row)
                                                         : BestClass(output, row)) +
            ',';
  for (const float value : row) {
    const float shown =
        output.kind == Prediction::Kind::kLogProbabilities ? std::exp(value) : value;
    fmt::format_to(std::back_inserter(text), "{},", std::isnan(shown) ? std::abs(shown) : shown);
  }
}

}  // namespace

std::vector<std::string> PredictionsCsv::NamesOf(std::span<const ModelRunner::Output> outputs) {
  std::vector<std::string> names;
  for (const ModelRunner::Output& output : outputs) {
    const auto add = [&](const std::string& name) {
      names.push_back(outputs.size() > 1 ? name + output.suffix : name);
    };
    for (const double quantile : output.meaning.quantile()) add(fmt::format("q{}", quantile));
    if (output.is_quantiles()) continue;
    const bool numbered = output.class_names.empty() && output.row.size() > 1;
    if (!numbered) add("prediction");
    for (const std::string& name : output.class_names) add("p_" + name);
    for (int64_t i = 0; numbered && i < output.row.size(); ++i)
      add(fmt::format("prediction_{}", i));
  }
  return names;
}

std::string PredictionsCsv::Header(std::span<const Blob> predictions) const {
  std::vector outputs(outputs_.begin(), outputs_.end());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].has_steps) outputs[i].row = predictions[i].shape().Row();
  }
  std::string header;
  for (const std::string& name : id_names_) header += Cell(name) + ',';
  for (const std::string& name : NamesOf(outputs)) header += Cell(name) + ',';
  header.back() = '\n';
  return header;
}

void PredictionsCsv::Add(std::span<const Blob> predictions, const IdColumns& ids) {
  constexpr size_t kPiece = 1 << 16;
  std::string text = std::exchange(started_, true) ? "" : Header(predictions);
  for (int64_t r = 0; r < predictions[0].shape()[0]; ++r) {
    for (const std::vector<std::string>& column : ids) text += Cell(column[r]) + ',';
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const int64_t width = predictions[i].shape().row_size();
      AppendCells(outputs_[i], predictions[i].span<float>().subspan(r * width, width), text);
    }
    text.back() = '\n';
    if (text.size() < kPiece) continue;
    write_(text);
    text.clear();
  }
  write_(text);
}

}  // namespace lamina
