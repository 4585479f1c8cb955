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
  // Throws RunError if the folder that was locked is no longer at its path, where another run may
  // now have its own. So does every method that gives the path of a file.
  void RequireOwned() const;
  std::filesystem::path model() const { return FileNamed("model.safetensors"); }
  std::filesystem::path best() const { return FileNamed("best.safetensors"); }
  std::filesystem::path metrics() const { return FileNamed("metrics.jsonl"); }
  std::filesystem::path report() const { return FileNamed("report.html"); }
  std::filesystem::path sweep_table() const { return FileNamed("sweep.csv"); }
  std::filesystem::path members_table() const { return FileNamed("members.csv"); }
  std::filesystem::path test_predictions() const { return FileNamed("test_predictions.csv"); }
  std::filesystem::path checkpoint(int64_t step) const;
  std::vector<std::filesystem::path> CheckpointsNewestFirst() const;
  // Removes all but the last `count` up to that step. Any later one is damaged, and was passed
  // over.
  void KeepCheckpoints(int64_t step, int count) const;

  // Moves the files of an earlier run, those of `more` that exist, and no others, to previous/<n>/.
  // A checkpoint_path of `job` that names one of them follows it.
  void ArchiveEarlierRun(JobProto& job, const std::vector<std::filesystem::path>& more = {}) const;
  // The job as text that a person can read. A tokenizer's JSON is left to its file, which is
  // written here if the job names none that holds it.
  std::string TextOf(JobProto job) const;
  void WriteJob(const std::string& text) const;

 private:
  std::filesystem::path FileNamed(const std::string& name) const;
  // job.conf, unless a file of that name is the user's own.
  std::filesystem::path job_file() const;

  std::filesystem::path path_;
  FileDescriptor lock_;
};

}  // namespace lamina
