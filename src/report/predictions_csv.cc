#include "report/predictions_csv.h"

#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <span>
#include <string>

namespace lamina {
namespace {

std::string Cell(const std::string& text) {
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

// Ties go to the higher index, as in accuracy. A row of NaN has no class.
std::string BestClass(const std::vector<std::string>& classes, std::span<const float> scores) {
  size_t best = 0;
  for (size_t c = 1; c < scores.size(); ++c) best = scores[c] >= scores[best] ? c : best;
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

void WritePredictionsCsv(const Predictor& predictor, const Blob& predictions, const IdColumn& ids,
                         const std::function<void(std::string_view)>& write) {
  constexpr size_t kPiece = 1 << 16;
  const std::vector<std::string>& classes = predictor.class_names();
  const bool logs = predictor.gives_log_probabilities();
  const int64_t width = predictions.shape().row_size();
  std::string text = (ids.name.empty() ? "" : Cell(ids.name) + ',') + Header(classes, width);
  for (int64_t r = 0; r < predictions.shape()[0]; ++r) {
    const std::span<const float> row = predictions.span<float>().subspan(r * width, width);
    if (!ids.name.empty()) text += Cell(ids.values[r]) + ',';
    if (!classes.empty())
      text += (predictor.gives_several_labels() ? LikelyLabels : BestClass)(classes, row) + ',';
    for (const float value : row) {
      const float shown = logs ? std::exp(value) : value;
      fmt::format_to(std::back_inserter(text), "{},", std::isnan(shown) ? std::abs(shown) : shown);
    }
    text.back() = '\n';
    if (text.size() < kPiece) continue;
    write(text);
    text.clear();
  }
  write(text);
}

}  // namespace lamina
