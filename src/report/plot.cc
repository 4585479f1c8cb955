#include "report/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/html.h"

namespace lamina::html {
namespace {

std::vector<double> RoundTicks(double low, double high) {
  if (!(high - low > 1e-9 * std::abs(low))) return {low};
  const double unit = std::pow(10, std::floor(std::log10((high - low) / 3)));
  const double step = unit * ((high - low) / unit > 15 ? 5 : (high - low) / unit > 6 ? 2 : 1);
  std::vector<double> ticks;
  for (int64_t i = std::llround(std::ceil(low / step)); static_cast<double>(i) * step <= high; ++i)
    ticks.push_back(static_cast<double>(i) * step);
  return ticks;
}

// Maps the values that it has seen to pixels.
struct Axis {
  double from, to;
  double low = INFINITY;
  double high = -INFINITY;

  void See(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  double At(double value) const {
    return from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5);
  }
};

}  // namespace

std::string Svg(const Plot& plot) {
  Axis x{72, 385};
  Axis y{240, 10};
  for (const Points* points : {&plot.line, &plot.dots, &plot.guide}) {
    for (const auto& [across, up] : *points) {
      x.See(across);
      y.See(up);
    }
  }
  std::string svg = R"(<svg class="plot" viewBox="0 0 410 285">)";
  for (const double tick : RoundTicks(y.low, y.high)) {
    svg += fmt::format(
        R"(<line class="grid" x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/><text x="{3}" y="{4:.1f}" text-anchor="end">{5}</text>)",
        x.from, x.to, y.At(tick), x.from - 6, y.At(tick) + 4, Number(tick));
  }
  for (const double tick : RoundTicks(x.low, x.high)) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x.At(tick),
                       y.from + 18, Number(tick));
  }
  svg += fmt::format(
      R"svg(<text x="{}" y="{}" text-anchor="middle">{}</text><text transform="rotate(-90)" x="{}" y="11" text-anchor="middle">{}</text>)svg",
      (x.from + x.to) / 2, y.from + 38, Escaped(plot.x_title), -(y.from + y.to) / 2,
      Escaped(plot.y_title));
  for (const auto& [style, points] : {std::pair("cursor", &plot.guide), {"curve", &plot.line}}) {
    svg += fmt::format(R"(<polyline class="{}" points=")", style);
    for (const auto& [across, up] : *points)
      svg += fmt::format("{:.1f},{:.1f} ", x.At(across), y.At(up));
    svg += "\"/>";
  }
  for (const auto& [across, up] : plot.dots)
    svg += fmt::format(R"(<circle cx="{:.0f}" cy="{:.0f}" r="2.5"/>)", x.At(across), y.At(up));
  return svg + "</svg>";
}

std::string Bars(const std::vector<std::pair<std::string, double>>& values) {
  double most = 0;
  for (const auto& [name, value] : values) most = std::max(most, value);
  std::string text = R"(<div class="scroll"><table class="bars">)";
  for (const auto& [name, value] : values) {
    text += fmt::format(R"(<tr><td>{}</td><td>{}</td><td><i style="width:{:.1f}%"></i></td></tr>)",
                        Escaped(Shortened(name, 40)), Number(value),
                        value > 0 ? 100 * value / most : 0);
  }
  return text + "</table></div>";
}

}  // namespace lamina::html
