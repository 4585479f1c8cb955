#include "cli/flags.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "train/ineffective_overrides.h"

namespace lamina::cli {

uint64_t WholeNumber(const char* flag, const std::string& text, uint64_t least, uint64_t most) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least || number > most) {
    Fail("{} is \"{}\", and must be a whole number in [{}, {}]", flag, text, least, most);
  }
  return number;
}

void WarnOfIgnoredValues(const std::string& flag, const std::vector<std::string>& values) {
  if (values.empty() || std::ranges::count(values, values.back()) == std::ssize(values)) return;
  Warn("{} is given {} times, and only the last counts: {}", flag, values.size(), values.back());
}

void WarnOfRepeatedKeys(const std::string& flag, const std::vector<std::string>& assignments,
                        KeyEnds ends) {
  std::map<std::string, std::vector<std::string>> by_key;
  for (const std::string& each : assignments) {
    const size_t equals = ends == KeyEnds::kAtFirstEquals ? each.find('=') : each.rfind('=');
    by_key[each.substr(0, equals)].push_back(each);
  }
  for (const auto& [key, values] : by_key)
    WarnOfIgnoredValues(fmt::format("{} {}", flag, key), values);
}

void PluginFlags::Declare(Arguments& arguments) {
  arguments.Repeated("--plugin", "PATH", plugins, "Load a plugin");
}

void PluginFlags::Apply() const {
  for (const std::string& path : plugins) LoadPlugin(path);
}

void RunFlags::Declare(Arguments& arguments) {
  arguments.Repeated("--set", "FIELD=VALUE", overrides, "Override a field of the job");
  arguments.Optional(
      "--device", "D", device,
      "auto (a usable GPU, else the CPU), cpu, gpu, gpu:N, or to train on several, gpu:N,M");
  arguments.Optional("--threads", "N", threads, "CPU threads; the default is every usable core");
  PluginFlags::Declare(arguments);
  arguments.Flag("--json", json, "Print the result as one JSON object");
}

void RunFlags::Apply() const {
  PluginFlags::Apply();
  WarnOfRepeatedKeys("--set", overrides, KeyEnds::kAtFirstEquals);
  if (!threads.empty()) SetThreads(static_cast<int>(WholeNumber("--threads", threads, 1, 1024)));
}

void JobFlags::Declare(Arguments& arguments) {
  arguments.Required("JOB", path, "The job file");

  arguments.Optional("--seed", "N", seed, "Override the job's seed");
  arguments.Optional("--workspace", "DIR", workspace, "Override the job's workspace");
  RunFlags::Declare(arguments);
}

Job JobFlags::Load() const {
  Apply();
  Job job = Job::FromFile(path, overrides);
  if (trains) WarnOfOverridesOutsideTraining(job, overrides);
  for (const std::string& assignment : overrides) {
    if (assignment.starts_with("seed=") && !seed.empty())
      Warn("--set {} has no effect beside --seed", assignment);
    if (assignment.starts_with("cluster.workspace=") && !workspace.empty())
      Warn("--set {} has no effect beside --workspace", assignment);
  }
  if (!seed.empty()) {
    job.proto().set_seed(WholeNumber("--seed", seed, 0, std::numeric_limits<uint64_t>::max()));
  }
  if (!workspace.empty()) job.proto().mutable_cluster()->set_workspace(workspace);
  for (const std::string& plugin : plugins) {  // So that the workspace's job.conf runs as it is.
    const auto& named = job.proto().plugin();
    const auto same = [&](const std::string& other) {
      return std::filesystem::equivalent(job.Locate(other), plugin);
    };
    if (std::none_of(named.begin(), named.end(), same))
      job.proto().add_plugin(std::filesystem::absolute(plugin));
  }
  return job;
}

void Print(std::string_view text) { WriteAll(STDOUT_FILENO, text, "standard output"); }

void PrintJson(const Json& json) {
  Print(json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace lamina::cli
