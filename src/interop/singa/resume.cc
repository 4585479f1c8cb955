#include "interop/singa/resume.h"

#include <charconv>
#include <map>

#include "base/log.h"
#include "interop/singa/checkpoint.h"

namespace lamina {

Job ResumingSingasRun(Job job, const std::filesystem::path& workspace, bool& resume) {
  std::map<int64_t, std::map<int64_t, std::string>> singas;  // By step and worker.
  int64_t ours = -1;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(workspace / "checkpoint", ignored)) {
    const std::string name = entry.path().filename();
    int64_t step = -1;
    if (name.starts_with("step")) std::from_chars(name.data() + 4, name.data() + name.size(), step);
    if (step < 0) continue;
    if (name.ends_with(".safetensors")) ours = std::max(ours, step);
    if (const auto part = AsWorkersFile(entry.path())) singas[step][part->worker] = entry.path();
  }
  if (singas.empty() || singas.rbegin()->first <= ours) return job;
  const auto& [step, files] = *singas.rbegin();
  Note("resuming from SINGA's checkpoint of step {}, which holds the params alone", step);
  job.proto().set_step(step);
  job.proto().clear_checkpoint_path();
  for (const auto& [worker, path] : files) job.proto().add_checkpoint_path(path);
  resume = false;
  return job;
}

}  // namespace lamina
