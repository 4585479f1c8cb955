// Running `lamina` as several ranks on this machine, which talk through shared memory.
#pragma once

#include <fmt/format.h>

#include <regex>
#include <string>

#include <cstdlib>
#include "model/model_file.h"
#include "support/fixtures.h"
#include "train/workspace.h"

namespace lamina::test {

// As a flag, oob_tcp_if_include would leave Open MPI 5 with no network. It needs no such setting.
inline const std::string kMpirun =
    "NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 OMPI_MCA_oob_tcp_if_include=lo "
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --stdin none --mca pml ob1 --mca "
    "btl self,vader ";

inline int64_t Occurrences(const std::string& text, const std::string& pattern) {
  const std::regex wanted(pattern);
  return std::distance(std::sregex_iterator(text.begin(), text.end(), wanted), {});
}

class RanksTest : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!fs::exists(BuildFolder() / "lib/lamina/mpi.so"))
      SkipUnlessRequired("LAMINA_REQUIRE_DATA", "this build has no MPI module");
    WriteBytes("job.conf", ToyJobText());
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1);  // Open MPI leaks, in plugins that it unloads.
  }

  std::string TrainCommand(const std::string& flags) const {
    return fmt::format("lamina train job.conf --device {} {}", GetParam(), flags);
  }
  // Into that workspace. The run must succeed.
  Outcome TrainIn(const std::string& workspace, const std::string& flags) const {
    Outcome outcome = Shell(TrainCommand(fmt::format("--workspace {} {}", workspace, flags)));
    EXPECT_EQ(outcome.status, 0) << flags << '\n' << outcome.err;
    return outcome;
  }
  static testing::AssertionResult SameModels(const fs::path& one, const fs::path& other,
                                             double tolerance = 1e-5) {
    return Near(WeightsOf(one / "model.safetensors"), WeightsOf(other / "model.safetensors"),
                tolerance);
  }
  static int64_t LastCheckpoint(const fs::path& workspace) {
    return ReadModel(Workspace(workspace).CheckpointsNewestFirst().at(0)).step;
  }
};

}  // namespace lamina::test
