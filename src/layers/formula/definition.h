// What a layer computes, as a formula.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lamina/random.h"
#include "lamina/shape.h"

namespace lamina {

struct Formula {
  struct Param {
    std::string name;
    Shape shape;
    double initial;
    std::optional<Shape> view{};  // The shape under which the expression sees it, if another.
  };
  struct Table {
    std::string name;
    Shape shape;
    std::vector<double> values;
  };
  // The expression calls them `uniform`. They lie in [0, 1), and change with the step.
  struct Draws {
    Random random;
    Shape row;
  };

  std::string expression;
  std::vector<std::string> inputs{"x"};  // What it calls the sources.
  std::map<std::string, double> numbers{};
  std::vector<Param> params{};
  std::vector<Table> tables{};
  std::optional<Draws> draws{};

  // Other shapes for the rows of sources, by position, and for those of the output.
  std::map<int, Shape> source_views{};
  std::optional<Shape> output_view{};
  // If the views keep the order of an image's axes: into how many they divide its channels.
  std::optional<int> channel_axes{};

  // If there are metrics, the first is the mean of the result. Each other one is the mean of the
  // statement with its name. The layer then has an output only if `output` names a statement.
  std::vector<std::string> metrics{};
  std::string output{};

  bool has_views() const { return !source_views.empty() || output_view; }
};

// The sources x0, x1, ... with an operator between each two.
inline Formula OfAllSources(int count, const std::string& between) {
  Formula formula{"", {}};
  for (int i = 0; i < count; ++i) {
    formula.inputs.push_back("x" + std::to_string(i));
    formula.expression += (i > 0 ? between : "") + formula.inputs.back();
  }
  return formula;
}

// One of several formulas that run as one.
struct FormulaPart {
  struct Source {
    int index;
    bool is_part = false;  // It is the result of that earlier part, and not a source of the layer.
  };

  Formula formula;
  std::vector<Source> sources;
};

// A layer that the planner may merge with the formulas around it.
class HasFormula {
 public:
  // After Setup: what it computes, or null if no formula has the same values and gradients.
  virtual const Formula* formula() const = 0;
  // False for a layer with kernels of its own. Such layers alone are never merged.
  virtual bool runs_formula() const { return false; }

 protected:
  ~HasFormula() = default;
};

}  // namespace lamina
