#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/metrics_file.h"

namespace lamina {

// A run's scores against its steps, in bounded memory: of each stretch of steps, it keeps the least
// and the greatest, so that no spike is lost.
class Curves {
 public:
  using Point = std::pair<int64_t, double>;

  void Add(const MetricsLine& line);
  // By score, and then by phase. Those of single layers are left out where there are many.
  std::map<std::string, std::map<std::string, std::vector<Point>>> Points() const;

 private:
  struct Stretch {
    Point least, greatest;
  };
  struct Curve {
    std::map<int64_t, Stretch> stretches;
    int64_t width = 1;
    Point last;

    void Add(const Point& point);
  };

  std::map<std::pair<std::string, std::string>, Curve> curves_;
};

}  // namespace lamina
