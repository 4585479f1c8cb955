#include "report/html.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/unicode.h"

namespace lamina::html {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): the build writes their elements.
constexpr unsigned char kStyle[] = {
#include "page.css.inc"
    0};
constexpr unsigned char kScript[] = {
#include "page.js.inc"
    0};
// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace

std::string Escaped(std::string_view text) {
  std::string escaped;
  for (const char c : MendUtf8(text)) {
    const bool control = static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t';
    if (std::string_view("<>&\"'").find(c) != std::string_view::npos) {
      escaped += c == '<'   ? "&lt;"
                 : c == '>' ? "&gt;"
                 : c == '&' ? "&amp;"
                 : c == '"' ? "&quot;"
                            : "&#39;";
    } else {
      escaped += control ? ' ' : c;
    }
  }
  return escaped;
}

std::string Shortened(std::string_view text, size_t most) {
  return WidthOf(text) <= most ? std::string(text) : std::string(CutToWidth(text, most - 1)) + "…";
}

std::string Number(double value) {
  const double size = std::abs(value);
  return size >= 1e4 && size < 1e9 ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

std::string Section(std::string_view title, const std::string& body, std::string_view note) {
  return fmt::format("<section><h2>{}</h2>{}{}</section>\n", Escaped(title),
                     note.empty() ? "" : "<p class=\"note\">" + Escaped(note) + "</p>", body);
}

std::string Tile(std::string_view label, std::string_view value, std::string_view note) {
  return fmt::format(R"(<div class="tile"><span>{}</span> <b>{}</b> <span>{}</span></div>)",
                     Escaped(label), Escaped(value), Escaped(note));
}

std::string Tiles(const std::string& tiles) { return "<div class=\"tiles\">" + tiles + "</div>\n"; }

std::string Pair(const std::string& sections) {
  return "<div class=\"pair\">" + sections + "</div>";
}
std::string Trio(const std::string& sections) {
  return "<div class=\"trio\">" + sections + "</div>";
}

std::string Table(const std::vector<std::vector<std::string>>& rows) {
  std::string text = "<div class=\"scroll\"><table>";
  for (const std::vector<std::string>& row : rows) {
    text += "<tr>";
    for (const std::string& cell : row)
      text += fmt::format("<{0}>{1}</{0}>", &row == rows.data() ? "th" : "td", Escaped(cell));
    text += "</tr>\n";
  }
  return text + "</table></div>";
}

std::string Code(std::string_view text) {
  constexpr size_t kLongest = 100'000;
  return "<pre>" + Escaped(Shortened(text, kLongest)) + "</pre>";
}

std::string Charts(const std::vector<NamedCurves>& runs) {
  nlohmann::json series = nlohmann::json::array();
  for (size_t r = 0; r < runs.size(); ++r) {
    for (const auto& [score, phases] : runs[r].curves->Points()) {
      for (const auto& [phase, points] : phases) {
        nlohmann::json& own = series.emplace_back(
            nlohmann::json{{"score", score}, {"phase", phase}, {"run", runs[r].run}, {"index", r}});
        if (const std::optional<int64_t> best = runs[r].best_step) own["best"] = *best;
        for (const auto& [step, value] : points)
          own["points"].push_back({step, nlohmann::json::parse(fmt::format("{:.6g}", value))});
      }
    }
  }
  if (series.empty()) return "<p class=\"note\">Nothing has been reported yet.</p>";
  std::string data;
  for (const char c : series.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {
    c == '<' ? data += "\\u003c" : data += c;
  }
  return R"(<div id="charts"></div><script id="series" type="application/json">)" + data +
         "</script>";
}

std::string Page(std::string_view title, std::string_view subtitle, const std::string& body,
                 bool reloads) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="Lamina">
<meta name="viewport" content="width=device-width, initial-scale=1">{0}
<link rel="icon" href="data:,"><title>{1}</title>
<style>{2}</style></head>
<body><header><h1>{1}</h1><p>{3}</p></header>
{4}<script>{5}</script></body></html>
)",
                     reloads ? R"(<meta http-equiv="refresh" content="10">)" : "", Escaped(title),
                     reinterpret_cast<const char*>(kStyle), Escaped(subtitle), body,
                     reinterpret_cast<const char*>(kScript));
}

}  // namespace lamina::html
