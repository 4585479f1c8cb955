#include "report/run_record.h"

#include <algorithm>

#include "base/log.h"
#include "model/held_out_scores.h"

namespace lamina {

// With early stopping, the model is that of the best validation, and the final test is of that
// model.
void ReadScores(const std::filesystem::path& folder, const std::filesystem::path& model,
                RunRecord& run) {
  std::error_code ignored;
  bool tested_at_end = false;
  try {
    if (std::filesystem::exists(model, ignored)) {
      const ModelFile file = ReadModel(model);
      run.model_step = file.step;
      if (const std::optional<HeldOutScores> held_out = HeldOutScoresOf(file))
        run.scores["test"] = {"test", file.step, held_out->scores.values};
      tested_at_end = file.job.proto().has_early_stopping() &&
                      std::filesystem::equivalent(model, folder / "model.safetensors", ignored);
    }
  } catch (const Error& error) {
    Warn("{}; the run's last scores are shown in place of its model's", error.what());
  }
  MetricsLine last;
  ReadMetrics(folder / "metrics.jsonl", [&](const MetricsLine& line) {
    run.curves.Add(last = line);
    run.steps = std::max(run.steps, line.step);
    // Training's scores are means over many steps, so the nearest before the model's step stand in.
    if (!run.model_step || line.step == run.model_step ||
        (line.phase == "train" && line.step < run.model_step))
      run.scores[line.phase] = line;
  });
  if (tested_at_end && last.phase == "test") run.scores[last.phase] = last;
}

}  // namespace lamina
