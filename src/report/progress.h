#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/stopwatch.h"
#include "data/batches.h"
#include "lamina/layer.h"
#include "lamina/scores.h"

namespace lamina {

// "loss 0.3120  accuracy 0.8871"
std::string FormatScores(const Scores& scores);

// What a person sees of a run: a line for each report and, on a terminal, a bar below them.
class Progress {
 public:
  Progress(Batches batches, int64_t total_steps);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // The steps [begin, end) took that long.
  void Advance(int64_t begin, int64_t end, double seconds);
  void Report(Phase phase, int64_t step, const Scores& scores);

  bool WantsBar() const;
  void DrawBar(int64_t step, const Scores& so_far);

 private:
  std::string Speed() const;

  Batches batches_;
  int64_t total_steps_;
  // Sums in which older steps count for less.
  double rows_ = 0;
  double steps_ = 0;
  double seconds_ = 0;
  std::string bar_;
  Stopwatch since_bar_;
};

}  // namespace lamina
