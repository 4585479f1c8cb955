// What the tests of commands share.
#pragma once

#include <fmt/format.h>

#include "support/fixtures.h"

namespace lamina::test {

// Runs commands on the CPU, for behaviour that no device changes.
class CpuCommandTest : public FolderTest {
 protected:
  static Outcome OnCpu(const std::string& command) {
    return Shell("lamina " + command + " --device cpu");
  }
  // The log of a command that must succeed.
  static std::string LogOf(const std::string& command) {
    const Outcome outcome = OnCpu(command);
    EXPECT_EQ(outcome.status, 0) << command << '\n' << outcome.err;
    return outcome.err;
  }
  static auto HasNoWarning() { return Not(HasSubstr("warning")); }

  static void WriteRows(const fs::path& path, const std::string& header, int rows,
                        const std::function<std::string(int)>& row) {
    std::string text = header + '\n';
    for (int i = 0; i < rows; ++i) text += row(i) + '\n';
    WriteBytes(path, text);
  }
  // t.conf: a linear model of the column y in t.csv, with two classes or else a regression.
  static void WriteTableJob(bool classifies, const std::string& split = "test: 0.2") {
    WriteBytes("t.conf",
               fmt::format(R"(
      train_steps: 300  updater {{ type: kAdam  learning_rate {{ base_lr: 0.03 }} }}
      neuralnet {{
        layer {{ name: "data" type: kTableInput store_conf {{ path: "t.csv" batchsize: 32 }}
                table_conf {{ target: "y" split {{ {} }} }} }}
        layer {{ name: "out" type: kInnerProduct innerproduct_conf {{ num_output: {} }} }}
        layer {{ name: "loss" type: {} }} }})",
                           split, classifies ? 2 : 1, classifies ? "kSoftmaxLoss" : "kMSELoss"));
  }
};

}  // namespace lamina::test
