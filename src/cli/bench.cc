#include "train/bench.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/machine.h"
#include "base/text.h"
#include "cli/rank_flags.h"
#include "dist/gradient_all_reduce.h"
#include "job/ensemble.h"
#include "train/ensemble.h"
#include "train/synthetic.h"

namespace lamina::cli {
namespace {

using Timed = std::vector<const PlannedJob*>;  // One job, or an ensemble's members.

double RowsPerSecond(const Timed& members, const StepTimes& times) {
  int64_t rows = 0;
  for (const PlannedJob* member : members) rows += member->train_net().batches().At(0).rows;
  return 1e6 * static_cast<double>(rows) / times.median_us;
}

Json ToJson(const Timed& members, const StepTimes& times) {
  const PlannedJob& planned = *members[0];
  Json json{{"step_us", times.median_us},        {"min_us", times.least_us},
            {"max_us", times.most_us},           {"rows_per_second", RowsPerSecond(members, times)},
            {"device", planned.device().name()}, {"hardware", planned.device().description()},
            {"ranks", planned.ranks().size()},   {"params", planned.params().count()},
            {"bytes", planned.memory().total()}, {"peak_rss_bytes", PeakResidentBytes()}};
  json["data_bytes"] = planned.memory().data;
  if (members.size() > 1) json["members"] = members.size();
  if (planned.ranks().several())
    json["buckets"] = BucketBytes(planned.train_net().plan(), planned.params());
  for (const auto& [name, us] : times.ops_us)
    json["layers"].push_back({{"name", name}, {"us", us}});
  return json;
}

std::string ToText(const Timed& members, const StepTimes& times) {
  std::vector<std::vector<std::string>> table;
  for (const auto& [name, us] : times.ops_us)
    table.push_back({name, fmt::format("{:10.1f} us", us)});
  return FormatTable(table) +
         fmt::format("{:.1f} us a step ({:.1f} to {:.1f}), {} rows/s, {}on {}\n", times.median_us,
                     times.least_us, times.most_us,
                     FormatCount(static_cast<int64_t>(RowsPerSecond(members, times))),
                     members.size() > 1 ? fmt::format("for {} members ", members.size()) : "",
                     members[0]->Hardware());
}

class BenchCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina bench conf/mlp.conf --layers\n"
           "  lamina bench bench/jobs/mlp-deep.conf --synthetic --json\n"
           "  lamina bench conf/mlp.conf --set disable_pass=fuse";
  }

  void Declare(Arguments& arguments) override {
    flags_.Declare(arguments);
    arguments.Flag("--layers", layers_, "Also time each layer on its own");
    arguments.Flag("--synthetic", synthetic_, "Make up data of the job's shape");
  }

  int Run() override {
    return flags_.Run([&](Job job, Ranks& ranks) { return Time(std::move(job), ranks); });
  }

 private:
  int Time(Job job, Ranks& ranks) const {
    JobProto& conf = job.proto();
    conf.set_test_steps(0);  // Only the train net runs.
    conf.set_validate_steps(0);
    conf.clear_test_freq();
    conf.clear_validate_freq();
    conf.clear_early_stopping();
    DataCache cache;
    PlanRequest request{.device = flags_.device, .ranks = &ranks};
    if (conf.has_ensemble()) request.cache = &cache;
    if (synthetic_) request.data[Phase::kTrain] = SyntheticData(MemberJobs(job)[0]);
    MemberGroup group(WithMembersOf(job, request));
    const std::vector<std::unique_ptr<Member>> members = PlanMembers(job, group);
    Timed timed;
    for (const auto& member : members) {
      member->planned().ReadData();
      member->planned().Allocate();
      timed.push_back(&member->planned());
    }
    const StepTimes times = TimeSteps(timed, layers_);
    if (ranks.leads()) flags_.json ? PrintJson(ToJson(timed, times)) : Print(ToText(timed, times));
    return 0;
  }

  RankFlags flags_;
  bool layers_ = false;
  bool synthetic_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<BenchCommand>("bench", {.summary = "Time the step that train runs"});
}

}  // namespace lamina::cli
