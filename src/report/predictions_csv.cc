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

std::string Header(const std::vector<std::string>& classes, int64_t width) {
  std::string header = classes.empty() && width > 1 ? "prediction_0" : "prediction";
  for (const std::string& name : classes) header += "," + Cell("p_" + name);
  for (int64_t i = 1; classes.empty() && i < width; ++i) header += fmt::format(",prediction_{}", i);
  return header + '\n';
}

// A row of NaN has no class.
std::string BestClass(const std::vector<std::string>& classes, std::span<const float> scores) {
  const int32_t best = BestOf(scores);
  return std::isnan(scores[best]) ? "" : Cell(classes[best]);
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

}  // namespace

void PredictionsCsv::Add(const Blob& predictions, const std::vector<std::string>& ids) {
  constexpr size_t kPiece = 1 << 16;
  const std::vector<std::string>& classes = output_->class_names;
  const bool logs = output_->kind == Prediction::Kind::kLogProbabilities;
  const int64_t width = predictions.shape().row_size();
  std::string text;
  if (!std::exchange(started_, true))
    text = (id_name_.empty() ? "" : Cell(id_name_) + ',') + Header(classes, width);
  for (int64_t r = 0; r < predictions.shape()[0]; ++r) {
    const std::span<const float> row = predictions.span<float>().subspan(r * width, width);
    if (!id_name_.empty()) text += Cell(ids[r]) + ',';
    if (!classes.empty())
      text +=
          (output_->kind == Prediction::Kind::kEachLabel ? LikelyLabels : BestClass)(classes, row) +
          ',';
    for (const float value : row) {
      const float shown = logs ? std::exp(value) : value;
      fmt::format_to(std::back_inserter(text), "{},", std::isnan(shown) ? std::abs(shown) : shown);
    }
    text.back() = '\n';
    if (text.size() < kPiece) continue;
    write_(text);
    text.clear();
  }
  write_(text);
}

}  // namespace lamina
