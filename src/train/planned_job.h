#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/feed.h"
#include "net/neural_net.h"
#include "net/resources.h"
#include "optim/learning_rate.h"
#include "optim/updater.h"

namespace lamina {

struct PlanRequest {
  std::string device{};  // As in TrainOptions.
  // Data in memory for each input layer of a phase, in place of their files.
  std::map<Phase, std::vector<Dataset>> data{};
  // The same for some of the input layers, by name. The others read their files.
  std::map<Phase, std::map<std::string, Dataset>> named_data{};
  Ranks* ranks = &Ranks::Alone();
  DataCache* cache = nullptr;  // For a job whose files another job has read, or will read.
  int members = 1;             // As in PlanOptions.
  bool fingerprints = true;    // Only checkpoints, ranks and the cache need them.
};

// For an error message: what a job needs in order to have a validation or a test net.
std::string_view HowToAddNet(Phase phase);

// A job that has been checked in full: its nets are planned, and they fit the device.
class PlannedJob {
 public:
  // Reads only the headers of the data, and allocates nothing large. Throws Error if the job is
  // wrong.
  PlannedJob(const Job& job, const PlanRequest& request);

  // Reads and checks the data. All ranks must have the same, and the same job.
  void ReadData();
  // Its first part, which is enough for a job that is not to run: the checks and the fingerprints.
  void CheckData();
  // After ReadData: takes the device's memory, moves the data there, and binds the nets.
  void Allocate();

  const Job& job() const { return job_; }
  Device& device() const { return *device_; }
  Ranks& ranks() const { return *ranks_; }
  // "cpu (2 threads)", with the ranks if there are several.
  std::string Hardware() const;
  // Null if the job has no such net.
  const NeuralNet* net(Phase phase) const;
  const NeuralNet& train_net() const { return *net(Phase::kTrain); }
  ParamStore& params() { return params_; }
  const ParamStore& params() const { return params_; }
  const ParamUpdater& updater() const { return updater_; }
  const LearningRate& learning_rate() const { return *learning_rate_; }
  int64_t total_steps() const { return total_steps_; }
  const MemoryNeeds& memory() const { return memory_; }
  // Known once the data is read.
  const Fingerprints& fingerprints() const { return fingerprints_; }
  bool data_is_resident() const { return data_is_resident_; }
  bool streams() const { return std::ranges::any_of(feeds_, &Feed::streams); }

  // The job as a model file holds it: with what was found in the data, and without what is of this
  // machine.
  Job ModelJob() const;

 private:
  struct Part {
    std::vector<Feed*> feeds;
    std::unique_ptr<NeuralNet> net;
    std::vector<Dataset> data;  // Empty for a feed that streams.
  };

  void PlanNet(NetSpec spec, const PlanRequest& request);
  void PlanPrediction();
  std::vector<Feed*> OpenFeeds(const NetSpec& spec, const PlanRequest& request);
  void CheckNamedData(const NetSpec& spec, const PlanRequest& request) const;
  int64_t HeldOutRows(int64_t rows) const;
  DataCache::Derived Derive(const std::function<std::string()>& key,
                            const std::function<DataCache::Derived()>& make) const;
  std::string SplitKey(Phase phase) const;
  void SplitData();
  void FindClasses();
  std::vector<bool> HeldOut(int64_t rows) const;
  void WarnOfCopies() const;
  void CheckMemory();
  std::string WhatWouldFit() const;

  Job job_;
  Ranks* ranks_;
  DataCache* cache_;
  bool takes_fingerprints_;
  Device* device_;
  PlanOptions options_;
  ParamStore params_;
  ParamUpdater updater_;
  std::deque<Feed> feeds_;
  std::map<Phase, Part> parts_;
  std::vector<int64_t> classes_;  // Of the training rows, where the folds are stratified.
  int64_t total_steps_ = 0;
  std::optional<LearningRate> learning_rate_;
  MemoryNeeds memory_;
  Fingerprints fingerprints_;
  bool data_is_resident_ = true;
};

}  // namespace lamina
