// The flags that several commands share.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "lamina/job.h"

namespace lamina::cli {

struct PluginFlags {
  std::vector<std::string> plugins;

  void Declare(Arguments& arguments);
  void Apply() const;
};

struct RunFlags : PluginFlags {
  std::string device;
  std::string threads;
  bool json = false;

  void Declare(Arguments& arguments);
  void Apply() const;
  // The name of the device that --device stands for, where no job has a say.
  std::string OpenedDevice() const { return OpenDevice(device.empty() ? "auto" : device).name(); }
};

struct JobFlags : RunFlags {
  std::string path;
  std::string seed;
  std::string workspace;
  std::vector<std::string> overrides;

  void Declare(Arguments& arguments);
  // Applies the flags, and reads the job with its overrides.
  Job Load() const;
};

}  // namespace lamina::cli
