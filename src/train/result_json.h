#pragma once

#include "base/machine.h"
#include "job/net_spec.h"
#include "lamina/driver.h"
#include "report/scores_json.h"

namespace lamina {

inline nlohmann::ordered_json ToJson(const TrainResult& result) {
  // The headline is the last phase that ran: test, else validation, else training.
  auto json = result.scores.empty() ? nlohmann::ordered_json::object()
                                    : ToJson(result.scores.rbegin()->second);
  json.update({{"step", result.step},
               {"step_us", result.step_us},
               {"device", result.device},
               {"params", result.params},
               {"peak_rss_bytes", PeakResidentBytes()},
               {"workspace", result.workspace.string()}});
  if (!result.model.empty()) json["model"] = result.model.string();
  if (result.best_step) json["best_step"] = *result.best_step;
  for (const auto& [phase, scores] : result.scores)
    json[std::string(NameOf(phase))] = ToJson(scores);
  return json;
}

}  // namespace lamina
