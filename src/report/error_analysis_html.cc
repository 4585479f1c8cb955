#include "report/error_analysis_html.h"

#include <fmt/ranges.h>
#include <png.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "report/html.h"
#include "report/plot.h"

namespace lamina {
namespace {

using html::Escaped;
using html::Number;
using Rows = std::vector<std::vector<std::string>>;

std::string Base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(bytes.size() - at, 3);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) group |= static_cast<uint8_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

// A thumbnail, from black at its least value to white at its greatest.
std::string Png(const Blob& image) {
  constexpr int64_t kLongestSide = 84;
  const Shape& shape = image.shape();
  const int64_t stride = (std::max(shape[1], shape[2]) + kLongestSide - 1) / kLongestSide;
  const std::span<const float> values = image.span<float>();
  const auto [least, most] = std::ranges::minmax(values);
  std::vector<uint8_t> pixels;
  for (int64_t y = 0; y < shape[1]; y += stride) {
    for (int64_t x = 0; x < shape[2]; x += stride) {
      for (int64_t c = 0; c < shape[0]; ++c) {
        pixels.push_back(
            most > least
                ? static_cast<uint8_t>(255 * (values[(c * shape[1] + y) * shape[2] + x] - least) /
                                       (most - least))
                : 0);
      }
    }
  }
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = (shape[2] + stride - 1) / stride;
  png.height = (shape[1] + stride - 1) / stride;
  png.format = shape[0] == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  const bool written =
      png_image_write_to_memory(&png, bytes.data(), &size, 0, pixels.data(), 0, nullptr) != 0;
  return bytes.substr(0, written ? size : 0);
}

std::string Percentage(std::optional<double> share) {
  return share ? fmt::format("{:.3f}", *share) : "–";
}

std::string Matrix(const ClassScorecard& card) {
  const auto count = static_cast<int32_t>(card.classes.size());
  const auto head = [&](int32_t c, size_t most) {
    return fmt::format(R"(<th title="{}">{}</th>)", Escaped(card.classes[c].name),
                       Escaped(html::Shortened(card.classes[c].name, most)));
  };
  std::string text = R"(<div class="scroll"><table class="matrix"><tr><th></th>)";
  for (int32_t c = 0; c < count; ++c) text += head(c, std::max(60 / count, 4));
  for (int32_t truth = 0; truth < count; ++truth) {
    text += "</tr>\n<tr>" + head(truth, 18);
    for (int32_t answer = 0; answer < count; ++answer) {
      const auto cell = card.confusion.find({truth, answer});
      const double share =
          cell == card.confusion.end()
              ? 0
              : static_cast<double>(cell->second) / static_cast<double>(card.classes[truth].rows);
      text += share == 0 ? R"(<td class="none">0</td>)"
                         : fmt::format(R"(<td class="{}" style="--share:{:.2f}">{}</td>)",
                                       truth == answer ? "right" : "wrong", 0.6 * std::sqrt(share),
                                       cell->second);
    }
  }
  return text + "</tr></table></div>";
}

std::string CommonestConfusions(const ClassScorecard& card) {
  constexpr size_t kMostListed = 20;
  std::vector<std::pair<std::pair<int32_t, int32_t>, int64_t>> cells(card.confusion.begin(),
                                                                     card.confusion.end());
  std::erase_if(cells, [](const auto& cell) { return cell.first.first == cell.first.second; });
  std::ranges::stable_sort(cells, std::greater<>(), [](const auto& cell) { return cell.second; });
  Rows rows{{"true class", "answer", "times"}};
  for (const auto& [pair, times] : std::span(cells).first(std::min(cells.size(), kMostListed))) {
    rows.push_back(
        {card.classes[pair.first].name, card.classes[pair.second].name, FormatCount(times)});
  }
  return html::Table(rows);
}

std::string Classes(const ClassScorecard& card, const std::string& scope) {
  constexpr size_t kWidestMatrix = 32;
  constexpr size_t kMostListed = 200;
  Rows rows{{"class", "rows", "precision", "recall"}};
  for (const ClassScorecard::Class& own :
       std::span(card.classes).first(std::min(card.classes.size(), kMostListed))) {
    rows.push_back(
        {own.name, FormatCount(own.rows), Percentage(own.precision()), Percentage(own.recall())});
  }
  return (card.classes.size() <= kWidestMatrix
              ? html::Section("Confusion matrix", Matrix(card),
                              "A row for each true class, and a column for each answer, " + scope)
              : html::Section("Commonest confusions", CommonestConfusions(card),
                              "Counted " + scope)) +
         html::Section("Classes", html::Table(rows),
                       fmt::format("Balanced accuracy {}{}", Percentage(card.balanced_accuracy),
                                   card.auc ? ", AUC " + Percentage(card.auc->value) : ""));
}

std::string CurvePlots(const ClassCurves& curves, const ClassScorecard& card) {
  const std::string subject = card.positive ? "Of the class " + card.classes[*card.positive].name
                                            : "Of each class against the rest, pooled";
  const html::Points diagonal{{0, 0}, {1, 1}};
  return html::Section(
             "ROC curve",
             html::Svg({"false positive rate", "true positive rate", curves.roc, {}, diagonal}),
             subject) +
         html::Section("Precision and recall",
                       html::Svg({"recall",
                                  "precision",
                                  curves.precision_recall,
                                  {},
                                  {{0, curves.prevalence}, {1, curves.prevalence}}}),
                       subject) +
         html::Section("Calibration",
                       html::Svg({"predicted probability", "observed frequency", curves.calibration,
                                  curves.calibration, diagonal}),
                       subject);
}

std::string Scatters(const html::Points& sample, const std::string& note) {
  if (sample.empty()) return "";
  html::Points residuals;
  double low = INFINITY;
  double high = -low;
  for (const auto& [truth, answer] : sample) {
    residuals.emplace_back(answer, truth - answer);
    std::tie(low, high) =
        std::pair(std::min({low, truth, answer}), std::max({high, truth, answer}));
  }
  return html::Section("Predicted against actual",
                       html::Svg({"actual", "predicted", {}, sample, {{low, low}, {high, high}}}),
                       note) +
         html::Section("Residuals",
                       html::Svg({"predicted",
                                  "actual minus predicted",
                                  {},
                                  residuals,
                                  {{std::ranges::min(residuals).first, 0},
                                   {std::ranges::max(residuals).first, 0}}}),
                       "A slope or a curve shows a bias, and a funnel an error that grows");
}

std::string Mistakes(const ErrorAnalysis& analysis) {
  const auto name = [&](double value) {
    return analysis.classes ? analysis.classes->classes[static_cast<size_t>(value)].name
                            : Number(value);
  };
  Rows rows{{"row", "actual", "predicted", analysis.classes ? "confidence" : "error"}};
  std::string pictures;
  for (const auto& [row, truth, answer, confidence, image] : analysis.worst) {
    const std::string size =
        analysis.classes ? fmt::format("{:.1f}%", 100 * confidence) : Number(answer - truth);
    rows.push_back({FormatCount(row + 1), name(truth), name(answer), size});
    if (image.empty()) continue;
    pictures += fmt::format(
        R"(<figure><img alt="row {0}" title="row {0}" src="data:image/png;base64,{1}"><figcaption>is {2}<span>taken for {3} ({4})</span></figcaption></figure>)",
        row + 1, Base64(Png(image)), Escaped(name(truth)), Escaped(name(answer)), size);
  }
  return pictures.empty() ? html::Table(rows) : "<div class=\"pictures\">" + pictures + "</div>";
}

}  // namespace

std::string ErrorAnalysisHtml(const ErrorAnalysis& analysis, std::string_view phase) {
  std::string scope = fmt::format("on {} {} rows", analysis.complete ? "the" : "the first", phase);
  if (!analysis.other_losses.empty()) {
    constexpr size_t kLongestList = 200;
    scope += fmt::format(
        ". Only the layer {} is analysed, and not {}", analysis.layer,
        html::Shortened(fmt::format("{}", fmt::join(analysis.other_losses, ", ")), kLongestList));
  }
  const std::string mistakes =
      analysis.worst.empty()
          ? ""
          : html::Section("Worst mistakes", Mistakes(analysis),
                          fmt::format("Rows count from 1 among the {} rows", phase));
  if (const auto& card = analysis.classes) {
    return html::Pair(Classes(*card, scope)) +
           (analysis.curves ? html::Trio(CurvePlots(*analysis.curves, *card)) : "") + mistakes;
  }
  if (!analysis.regression) return "";
  const std::string note = fmt::format("MAE {}, R² {}, {}", Number(analysis.regression->mae),
                                       Percentage(analysis.regression->r2), scope);
  return html::Pair(Scatters(analysis.sample, note)) + mistakes;
}

}  // namespace lamina
