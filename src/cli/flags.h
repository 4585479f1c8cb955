// The flags that several commands share.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "lamina/job.h"

namespace lamina::cli {

// A flag's value. Throws Error unless it is in that range.
uint64_t WholeNumber(const char* flag, const std::string& text, uint64_t least, uint64_t most);

// For a flag of which only the last value counts. It is silent if they are all the same.
void WarnOfIgnoredValues(const std::string& flag, const std::vector<std::string>& values);
// The same for each KEY among a flag's values of the form KEY=VALUE.
enum class KeyEnds { kAtFirstEquals, kAtLastEquals };
void WarnOfRepeatedKeys(const std::string& flag, const std::vector<std::string>& assignments,
                        KeyEnds ends);

struct PluginFlags {
  std::vector<std::string> plugins;

  virtual ~PluginFlags() = default;
  virtual void Declare(Arguments& arguments);
  virtual void Apply() const;
};

struct RunFlags : PluginFlags {
  std::string device;
  std::string threads;
  std::vector<std::string> overrides;
  bool json = false;

  void Declare(Arguments& arguments) override;
  void Apply() const override;
  // The name of the device that --device stands for, where no job has a say.
  std::string OpenedDevice() const { return OpenDevice(device.empty() ? "auto" : device).name(); }
};

struct JobFlags : RunFlags {
  std::string path;
  std::string seed;
  std::string workspace;
  bool trains = true;  // The command runs, or shows, the train net.

  void Declare(Arguments& arguments) override;
  // Applies the flags, and reads the job with its overrides.
  Job Load() const;
};

}  // namespace lamina::cli
