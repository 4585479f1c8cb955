#include "report/curves.h"

#include <set>
#include <utility>

namespace lamina {

void Curves::Curve::Add(const Point& point) {
  constexpr size_t kMostStretches = 500;
  Stretch& stretch =
      stretches.try_emplace(point.first / width, Stretch{point, point}).first->second;
  if (point.second < stretch.least.second) stretch.least = point;
  if (point.second > stretch.greatest.second) stretch.greatest = point;
  while (stretches.size() > kMostStretches) {
    width *= 2;
    for (const auto& [index, narrow] : std::exchange(stretches, {})) {
      Add(narrow.least);
      Add(narrow.greatest);
    }
  }
}

void Curves::Add(const MetricsLine& line) {
  constexpr size_t kMostScores = 8;
  for (const auto& [name, value] : line.values) {
    if (line.values.size() > kMostScores && name.find('.') != std::string::npos) continue;
    Curve& curve = curves_[{name, line.phase}];
    curve.Add(curve.last = {line.step, value});
  }
}

std::map<std::string, std::map<std::string, std::vector<Curves::Point>>> Curves::Points() const {
  std::map<std::string, std::map<std::string, std::vector<Point>>> points;
  for (const auto& [key, curve] : curves_) {
    std::set<Point> kept{curve.last};
    for (const auto& [index, stretch] : curve.stretches)
      kept.insert({stretch.least, stretch.greatest});
    points[key.first][key.second].assign(kept.begin(), kept.end());
  }
  return points;
}

}  // namespace lamina
