// Trains made-up nets, to compare the fast paths with the plain net, tensor by tensor.
#pragma once

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "support/fixtures.h"
#include "train/worker.h"

namespace lamina::test {

class Draws {
 public:
  explicit Draws(uint64_t seed) : random_(seed) {}

  int64_t Between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_.Bits(count_++) % (most - least + 1));
  }
  bool OneIn(int64_t count) { return Between(1, count) == 1; }
  std::string Of(const std::vector<std::string>& texts) {
    return texts[Between(0, std::ssize(texts) - 1)];
  }

 private:
  Random random_;
  uint64_t count_ = 0;
};

struct Case {
  Shape row;
  int64_t batch;
  int64_t classes;
  std::string layers{};
  std::string updater = "type: kSGD momentum: 0.5 learning_rate { base_lr: 0.02 }";
  int count = 0;
  int64_t hidden = 0;  // Of its recurrent layer.
  // With 0, the persistent kernel is off. Otherwise the net gets the share of the card that one of
  // so many would.
  int members = 0;
  std::function<void(Dataset&)> change_data{};
  std::string device = "gpu";

  void Add(const std::string& settings) {
    layers += fmt::format("layer {{ name: 'l{}' type: {} }}\n", ++count, settings);
  }
  void AddInnerProduct(int64_t width, const std::string& more = "") {
    Add(fmt::format("kInnerProduct innerproduct_conf {{ num_output: {} {} }}", width, more));
  }
  std::string Text() const {
    return fmt::format(
        "train_steps: 100 updater {{ {} }} neuralnet {{\n"
        "layer {{ name: 'data' type: kArrayInput include: kTrain store_conf {{ batchsize: {} }} "
        "}}\n{}}}",
        updater, batch, layers);
  }
};

struct Trained {
  NamedBlobs start, end;
  Scores scores;
  std::multiset<std::string> paths;  // The fusions, and what the later passes did.
  std::vector<std::string> params;   // In the order of their layers.
};

// The second epoch starts after a short batch. All but the first step are captured.
inline Trained TrainCase(const Case& each, const std::string& precision,
                         const std::string& disabled, int steps = 5,
                         const std::function<void(JobProto&)>& change = {}) {
  Job job = Job::FromText(each.Text(), "case.conf");
  if (change) change(job.proto());
  job.Set("precision=" + precision);
  job.Set("disable_pass=" + disabled);
  if (each.members == 0) job.proto().add_disable_pass(kPersistentPass);
  const int64_t rows = 2 * each.batch + (each.batch + 1) / 2;
  std::vector<int32_t> labels(rows);
  for (int64_t i = 0; i < rows; ++i)
    labels[i] = static_cast<int32_t>(Random(1).Bits(i) % each.classes);
  Dataset data{RandomBlob(each.row.Batched(rows), 2), Blob::From({rows}, labels)};
  if (each.change_data) each.change_data(data);
  PlannedJob planned(job, {.device = each.device,
                           .data = {{Phase::kTrain, {data}}},
                           .members = std::max(each.members, 1)});
  planned.ReadData();
  planned.Allocate();
  planned.params().Initialize();
  const auto weights = [&] { return planned.params().Named(planned.params().values().To(Cpu())); };
  Trained trained;
  for (const Param& param : planned.params().params()) trained.params.push_back(param.name);
  trained.start = weights();
  Worker(planned).Train(0, steps);
  EXPECT_FALSE(planned.updater().FirstBadStep());
  trained.end = weights();
  trained.scores = planned.train_net().ReadScores(rows);
  for (const Node& node : planned.train_net().plan().nodes) trained.paths.insert(node.fusion);
  for (const Call& call : planned.train_net().plan().calls) {
    if (call.adds) trained.paths.insert(kFuseSumPass);
    if (call.on_side_stream && call.kind == Call::Kind::kGradient)
      trained.paths.insert(kBranchPass);
  }
  if (const auto& persistent = planned.train_net().plan().persistent) {
    trained.paths = {kPersistentPass};
    if (persistent->program.team.in_shared_memory) trained.paths.insert("shared memory");
    if (persistent->program.team.warps < persistent::kMostWarps)
      trained.paths.insert("half a block");
  }
  return trained;
}

// The error of one tensor's update, relative to the size of that update. A gradient that is zero or
// doubled gives about 1. Each step rounds the fp32 weights, and that much error is allowed anyway.
inline double RelativeError(const Trained& actual, const Trained& expected,
                            const std::string& name) {
  constexpr double kRounding = 0x1p-22;
  const auto start = expected.start.at(name).span<float>();
  const auto wanted = expected.end.at(name).span<float>();
  const auto got = actual.end.at(name).span<float>();
  double error = 0;
  double update = 0;
  double size = 0;
  for (size_t i = 0; i < start.size(); ++i) {
    error += std::pow(got[i] - wanted[i], 2);
    update += std::pow(wanted[i] - start[i], 2);
    size += std::pow(start[i], 2);
  }
  const double excess = std::sqrt(error) - kRounding * std::sqrt(size);
  return excess <= 0 ? 0 : excess / std::sqrt(update);
}

inline testing::AssertionResult UpdatesAlike(const Trained& actual, const Trained& expected,
                                             double bound) {
  for (const std::string& name : expected.params) {
    if (const double error = RelativeError(actual, expected, name); !(error < bound))
      return testing::AssertionFailure() << name << " has a relative error of " << error;
  }
  return testing::AssertionSuccess();
}

inline double BoundFor(const std::string& precision) { return precision == "kTF32" ? 0.1 : 0.3; }

inline constexpr const char* kEveryFastPath = "fuse,branch,capture,libraries";

inline void ExpectAlikeInFp32(const Trained& fast, const Trained& plain) {
  EXPECT_TRUE(Near(fast.end, plain.end, 1e-5));
  EXPECT_TRUE(UpdatesAlike(fast, plain, 1e-3));
  for (const auto& [name, value] : plain.scores.values)
    EXPECT_NEAR(fast.scores.values.at(name), value, 1e-5) << name;
}

// Returns the paths that the fast net took. The params in `only_exactly` are compared in fp32
// alone.
inline std::multiset<std::string> ExpectSameAsPlain(
    const Case& each, const std::string& rounded, const std::set<std::string>& only_exactly = {}) {
  SCOPED_TRACE(each.row.ToString() + " " + each.Text());
  const Trained plain = TrainCase(each, "kFP32", kEveryFastPath);
  const Trained fast = TrainCase(each, "kFP32", "");
  ExpectAlikeInFp32(fast, plain);
  const Trained coarse = TrainCase(each, rounded, "");
  Trained judged = plain;
  std::erase_if(judged.params,
                [&](const std::string& name) { return only_exactly.contains(name); });
  EXPECT_TRUE(UpdatesAlike(coarse, judged, BoundFor(rounded))) << rounded;
  // Kernels that overlap must give the bits of those that take turns.
  EXPECT_TRUE(Near(coarse.end, TrainCase(each, rounded, "capture").end, 0));
  return fast.paths;
}

}  // namespace lamina::test
