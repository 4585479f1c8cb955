#include "cli/flags.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"

namespace lamina::cli {

uint64_t WholeNumber(const char* flag, const std::string& text, uint64_t least, uint64_t most) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least || number > most) {
    Fail("{} is \"{}\", and must be a whole number in [{}, {}]", flag, text, least, most);
  }
  return number;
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
