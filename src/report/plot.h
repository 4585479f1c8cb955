// Plots that need no script.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace lamina::html {

using Points = std::vector<std::pair<double, double>>;

struct Plot {
  std::string x_title, y_title;
  Points line{};
  Points dots{};
  Points guide{};  // A dashed line, for comparison.
};

// Its axes span all the points.
std::string Svg(const Plot& plot);

// A bar for each name, to the right of 0.
std::string Bars(const std::vector<std::pair<std::string, double>>& values);

}  // namespace lamina::html
