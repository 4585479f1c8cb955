#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/file.h"
#include "lamina/job.h"

namespace lamina {

// The folder of a run. One run has it at a time; the lock goes with the process.
class Workspace {
 public:
  // The job's workspace. Throws Error if no folder can be written there. It makes nothing.
  static std::filesystem::path Locate(const Job& job);

  // Removes what a killed run left half written.
  explicit Workspace(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path model() const { return path_ / "model.safetensors"; }
  std::filesystem::path best() const { return path_ / "best.safetensors"; }
  std::filesystem::path metrics() const { return path_ / "metrics.jsonl"; }
  std::filesystem::path report() const { return path_ / "report.html"; }
  std::filesystem::path checkpoint(int64_t step) const;
  std::vector<std::filesystem::path> CheckpointsNewestFirst() const;
  // Removes all but the last `count` up to that step. Any later one is damaged, and was passed
  // over.
  void KeepCheckpoints(int64_t step, int count) const;

  // Moves the files of an earlier run, and no others, to previous/<n>/.
  // A checkpoint_path of `job` that names one of them follows it.
  void ArchiveEarlierRun(JobProto& job) const;
  void WriteJob(const std::string& text) const;

 private:
  // job.conf, unless a file of that name is the user's own.
  std::filesystem::path job_file() const;

  std::filesystem::path path_;
  FileDescriptor lock_;
};

}  // namespace lamina
