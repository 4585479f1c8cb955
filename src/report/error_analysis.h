#pragma once

#include <optional>

#include "net/neural_net.h"
#include "report/class_curves.h"
#include "report/scorecard.h"

namespace lamina {

// A closer look at a validation or test net's answers than its scores give.
struct ErrorAnalysis {
  struct Mistake {
    int64_t row;           // In the net's data.
    double truth, answer;  // Classes, or the values of a regression.
    double confidence;     // In that class.
    Blob image{};          // Its row, as [1 or 3, height, width], if that is a picture.
  };

  bool complete = true;  // Of all the rows, and not only the first.
  std::optional<ClassScorecard> classes{};
  std::optional<ClassCurves> curves{};
  std::optional<RegressionScorecard> regression{};
  html::Points sample{};  // Pairs of a target and its prediction.
  std::vector<Mistake> worst{};
  std::string layer{};                      // The loss or accuracy layer that it is of.
  std::vector<std::string> other_losses{};  // Those that score something else.
};

// As many pairs of a target and its prediction as a plot can show.
html::Points SampleToDraw(std::span<const float> predictions, std::span<const double> targets);

// The indices of the greatest few that are above 0.
std::vector<size_t> WorstOf(const std::vector<double>& badness);

// Whether AnalyseErrors would give `classes`.
bool AnalysesClasses(const Plan& plan);

// Runs the net, up to its first loss or accuracy, on at most `most_batches` (0 for all), and on no
// more rows than there is memory for. `model` is
// the job with what was found in the data. Returns nothing unless the net is a classifier or a
// regression.
std::optional<ErrorAnalysis> AnalyseErrors(const NeuralNet& net, int64_t most_batches,
                                           const JobProto& model);

}  // namespace lamina
