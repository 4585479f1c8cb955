#include "train/driver.h"

#include <memory>
#include <utility>

#include "interop/singa/resume.h"
#include "lamina/trainer.h"
#include "model/inheritance.h"
#include "train/ensemble.h"
#include "train/trainer_setup.h"
#include "train/workspace_listener.h"

namespace lamina {

TrainResult Train(const Job& job, const TrainOptions& options) {
  return TrainFromText(job, "", options);
}

TrainResult TrainFromText(const Job& job, const std::string& job_text, const TrainOptions& options,
                          Ranks& ranks) {
  if (job.proto().has_ensemble()) return TrainEnsemble(job, job_text, options, ranks);
  bool resume = options.resume;
  Job started = resume ? ResumingSingasRun(job, Workspace::Locate(job), resume) : job;
  if (resume)
    InheritReadingRules(started, Glob(Workspace::Locate(job) / "checkpoint" / "step*.safetensors"));
  TrainerSetup setup{.ranks = &ranks};
  for (const auto& [phase, data] : options.data) setup.data[phase] = {data};
  const WorkspaceListener* workspace = nullptr;
  if (ranks.leads()) {
    auto listener = std::make_unique<WorkspaceListener>(job_text, resume);
    workspace = listener.get();
    setup.listeners.push_back(std::move(listener));
  }
  Trainer trainer(started,
                  {.device = options.device, .report = options.report, .stop = options.stop},
                  std::move(setup));
  TrainResult result = trainer.Run();
  if (workspace != nullptr) {
    result.workspace = workspace->folder();
    result.model = workspace->model();
  }
  return result;
}

}  // namespace lamina
