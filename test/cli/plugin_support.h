// What the tests of plugins share.
#pragma once

#include <nlohmann/json.hpp>

#include "support/fixtures.h"

namespace lamina::test {

// The scratch folder is as an example's build folder is.
inline void SetOut(const std::string& example) {
  fs::copy(SourceFolder() / "examples" / example, ".");
  fs::copy(BuildFolder() / "lib/test-plugins", ".");
}

inline fs::path TestPlugin(const std::string& name) {
  return BuildFolder() / "lib/test-plugins" / ("lib" + name + ".so");
}

// Writes job.conf: the toy job with these layers, which loads these plugins and "probe".
inline void WritePluginJob(std::vector<std::string> plugins, const std::string& layers) {
  std::string text;
  plugins.emplace_back("probe");
  for (const std::string& name : plugins) text += "plugin: \"" + TestPlugin(name).string() + "\"\n";
  WriteBytes("job.conf", text + ToyJobText(layers));
}

class PluginTest : public DeviceTest {
 protected:
  nlohmann::json JsonOf(const std::string& command) const {
    const Outcome outcome = Lamina(command + " --json");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  // The standard error of a command that must refuse its input.
  std::string RefusalOf(const std::string& command) const {
    const Outcome outcome = Lamina(command);
    EXPECT_EQ(outcome.status, 2) << command << "\n" << outcome.err;
    return outcome.err;
  }

  NamedBlobs Trained(const std::string& flags) const {
    JsonOf("train job.conf --workspace run " + flags);
    return WeightsOf("run/model.safetensors");
  }

  // Trains job.conf, which has one "probe" layer. On a GPU, the host may then enqueue the first
  // step, a graph of one step and a graph of 16, and no more. A copy to the host in any of those
  // would fail the capture, and a part of the step that runs on the host is named in the log.
  void ExpectCaptured(const std::string& flags = "") const {
    constexpr size_t kSteps = 100;
    fs::remove("probe.calls");
    const Outcome outcome = Lamina("train job.conf --set train_steps=100 " + flags);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr("on the host")));
    const size_t calls = ReadBytes("probe.calls").size();
    EXPECT_TRUE(GetParam() == "gpu" ? calls >= 2 && calls <= 18 : calls == kSteps) << calls;
  }
};

}  // namespace lamina::test
