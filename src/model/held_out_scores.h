// What `fit` records in a model that has since learned from its test rows.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/scores.h"
#include "model/model_file.h"

namespace lamina {

struct HeldOutScores {
  Scores scores;
  std::string text;     // As `fit` printed them.
  std::string details;  // The rest of its JSON about them.
};

void RecordHeldOutScores(const HeldOutScores& held_out, ModelFile& model);
std::optional<HeldOutScores> HeldOutScoresOf(const ModelFile& model);
// The same, for a test that names no data and overrides nothing. It says where the scores come
// from.
std::optional<HeldOutScores> HeldOutScoresForTest(const ModelFile& model,
                                                  const std::vector<std::string>& overrides);

}  // namespace lamina
