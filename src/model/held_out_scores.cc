#include "model/held_out_scores.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/log.h"

namespace lamina {
namespace {

constexpr const char* kHeldOutKey = "lamina.held_out";

}  // namespace

void RecordHeldOutScores(const HeldOutScores& held_out, ModelFile& model) {
  const nlohmann::json json{{"rows", held_out.scores.rows},
                            {"scores", held_out.scores.values},
                            {"text", held_out.text},
                            {"details", held_out.details}};
  model.notes[kHeldOutKey] = json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::optional<HeldOutScores> HeldOutScoresOf(const ModelFile& model) {
  if (!model.notes.contains(kHeldOutKey)) return std::nullopt;
  try {
    const nlohmann::json json = nlohmann::json::parse(model.notes.at(kHeldOutKey));
    return HeldOutScores{{json.at("rows"), json.at("scores")}, json.at("text"), json.at("details")};
  } catch (const nlohmann::json::exception& error) {
    Fail("{}: its recorded scores cannot be read: {}", model.job.Where(""), error.what());
  }
}

std::optional<HeldOutScores> HeldOutScoresForTest(const ModelFile& model,
                                                  const std::vector<std::string>& overrides) {
  if (!overrides.empty()) return std::nullopt;
  std::optional<HeldOutScores> held_out = HeldOutScoresOf(model);
  if (held_out) {
    Note(
        "these are the held-out scores that fit recorded. The model has since learned from those "
        "rows too; to score it anew, name a table of other rows");
  }
  return held_out;
}

}  // namespace lamina
