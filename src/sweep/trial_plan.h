#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/data_cache.h"
#include "lamina/job.h"
#include "sweep/space.h"

namespace lamina::sweep {

struct Request {
  // Reads the job with these further overrides.
  std::function<Job(const std::vector<std::string>&)> load;
  std::vector<Variable> variables{};
  std::optional<int64_t> draws{};  // Of settings, at random. Without it, they are a grid.
  int seeds = 1;
  int folds = 1;
  int halving = 1;  // Each round keeps one in so many settings. With 1, there is one round.
  std::string metric = "loss";
};

// One run of the job, with one of the settings.
struct Trial {
  size_t settings;
  uint64_t seed;
  int fold;
  std::string key;  // A hash of its job and its data, by which a resumed sweep knows it.
};

// All the trials of a sweep, each of which is known to be a valid job.
class TrialPlan {
 public:
  // Plans a job for each of the settings on `device`, and checks its data. Throws Error, naming the
  // settings, if one is wrong.
  TrialPlan(Request request, std::string device, DataCache& data);

  const Request& request() const { return request_; }
  const std::string& device() const { return device_; }
  const std::vector<Settings>& settings() const { return settings_; }
  // In the order of the settings, then the seeds, then the folds.
  const std::vector<Trial>& trials() const { return trials_; }
  std::span<const Trial> TrialsOf(size_t settings) const;
  const Trial& FirstTrialOf(size_t settings) const { return TrialsOf(settings)[0]; }
  Job JobOf(const Trial& trial) const;

  // Shorter names for the variables than their paths, if those still tell them apart.
  std::vector<std::string> ShortNames() const;
  // "base_lr=0.01 num_output=64"
  std::string Describe(size_t settings) const;

 private:
  struct Findings {
    std::string files;   // Changes if a file that the job reads does.
    std::string losses;  // The settings of its loss layers.
    uint64_t job_hash;
  };

  void FindWholeRanges();
  Job Load(const Settings& settings) const;
  Findings Check(const Trial& trial, DataCache& data) const;
  void AddTrials(size_t settings, DataCache& data);

  Request request_;
  std::string device_;
  std::vector<Settings> settings_;
  std::vector<Job> jobs_;  // For each of the settings.
  std::vector<Trial> trials_;
  std::map<uint64_t, size_t> by_job_hash_;
  std::string first_losses_;
};

}  // namespace lamina::sweep
