// Each test lays out /proc and /sys as some system does, in a folder of its own.
#include "base/control_groups.h"

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "support/files.h"

namespace lamina::test {
namespace {

class ControlGroupLimits : public testing::Test {
 protected:
  static constexpr const char* kNoV1Limit = "9223372036854771712";

  // Writes files of one line each into a folder.
  static void Put(const fs::path& folder, const std::map<std::string, std::string>& files) {
    fs::create_directories(folder);
    for (const auto& [name, text] : files) WriteBytes(folder / name, text + '\n');
  }
  static ControlGroups Find(const std::string& memberships, const std::string& mounts) {
    const std::string others =
        "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
        "25 22 0:22 / /sys/fs/cgroup ro,nosuid shared:9 - tmpfs cgroup ro,mode=755\n";
    Put("proc/self", {{"cgroup", memberships}, {"mountinfo", others + mounts}});
    return ControlGroups(fs::current_path());
  }
  // The line of a cgroup v2 mount whose top is that group.
  static std::string V2Mount(const std::string& top) {
    return "30 25 0:26 " + top + " /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";
  }

 private:
  ScratchFolder scratch_;
};

TEST_F(ControlGroupLimits, SlurmOnV1LimitsTheJobAboveTheTask) {
  const fs::path memory = "sys/fs/cgroup/memory";
  const fs::path job = "slurm/uid_1000/job_7";
  Put(memory, {{"memory.limit_in_bytes", kNoV1Limit}});
  Put(memory / job, {{"memory.limit_in_bytes", "4000000000"}, {"memory.use_hierarchy", "1"}});
  Put(memory / job / "step_0", {{"memory.limit_in_bytes", "6000000000"}});
  Put(memory / job / "step_0/task_0", {{"memory.limit_in_bytes", kNoV1Limit}});
  Put(memory / "slurm/uid_1000/job_8", {{"memory.limit_in_bytes", "1000"}});
  // Each controller has its own path, and the memory's says nothing of the CPU.
  const fs::path cpu = "sys/fs/cgroup/cpu,cpuacct";
  Put(cpu, {{"cpu.cfs_quota_us", "-1"}, {"cpu.cfs_period_us", "100000"}});
  Put(cpu / "system.slice", {{"cpu.cfs_quota_us", "125000"}, {"cpu.cfs_period_us", "50000"}});
  Put(cpu / job, {{"cpu.cfs_quota_us", "1000"}, {"cpu.cfs_period_us", "100000"}});
  const ControlGroups groups = Find(
      "7:cpuset:/slurm/uid_1000/job_7/step_0\n"
      "5:memory:/slurm/uid_1000/job_7/step_0/task_0\n"
      "3:cpuacct,cpu:/system.slice/slurmd.service\n"
      "1:name=systemd:/system.slice/slurmd.service",
      "31 25 0:27 / /sys/fs/cgroup/cpuset rw shared:10 - cgroup cgroup rw,cpuset\n"
      "32 25 0:28 / /sys/fs/cgroup/memory rw shared:11 master:2 - cgroup cgroup rw,memory\n"
      "33 25 0:29 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct");
  EXPECT_EQ(groups.MemoryLimit(), 4'000'000'000);
  EXPECT_EQ(groups.CoreLimit(), 3);

  Put(memory / job, {{"memory.use_hierarchy", "0"}});
  EXPECT_EQ(groups.MemoryLimit(), 6'000'000'000) << "the job's limit no longer reaches its steps";
}

TEST_F(ControlGroupLimits, DockerOnV1MountsOnlyTheContainersGroup) {
  Put("sys/fs/cgroup/memory", {{"memory.limit_in_bytes", "512000000"}});
  Put("sys/fs/cgroup/memory/docker/c0ffee", {{"memory.limit_in_bytes", "1000"}});
  Put("sys/fs/cgroup/cpu", {{"cpu.cfs_quota_us", "50000"}, {"cpu.cfs_period_us", "100000"}});
  const ControlGroups groups =
      Find("5:memory:/docker/c0ffee\n3:cpu:/docker/c0ffee",
           "32 25 0:28 /docker/c0ffee /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
           "33 25 0:29 /docker/c0ffee /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu");
  EXPECT_EQ(groups.MemoryLimit(), 512'000'000);
  EXPECT_EQ(groups.CoreLimit(), 1);

  Put("sys/fs/cgroup/memory", {{"memory.stat", "rss 4096\nhierarchical_memory_limit 300000000"}});
  EXPECT_EQ(groups.MemoryLimit(), 300'000'000) << "a group above the container's has less";
}

TEST_F(ControlGroupLimits, SystemdOnV2TakesTheLowestOfEachLimit) {
  const fs::path slice = "sys/fs/cgroup/user.slice";
  Put(slice, {{"memory.max", "2000000000"}, {"cpu.max", "800000 100000"}});
  Put(slice / "user-1000.slice", {{"memory.max", "max"}, {"cpu.max", "max 100000"}});
  Put(slice / "user-1000.slice/a:b.scope",
      {{"memory.max", "3000000000"}, {"cpu.max", "200000 100000"}});
  const ControlGroups groups = Find("0::/user.slice/user-1000.slice/a:b.scope", V2Mount("/"));
  EXPECT_EQ(groups.MemoryLimit(), 2'000'000'000);
  EXPECT_EQ(groups.CoreLimit(), 2);
}

TEST_F(ControlGroupLimits, ANamespaceOnV2SeesItsOwnGroupOrOneAbove) {
  Put("sys/fs/cgroup", {{"memory.max", "700000000"}, {"cpu.max", "150000 100000"}});
  EXPECT_EQ(Find("0::/", V2Mount("/")).MemoryLimit(), 700'000'000);
  EXPECT_EQ(Find("0::/", V2Mount("/")).CoreLimit(), 2);

  Put("sys/fs/cgroup/work", {{"memory.max", "1000"}});
  EXPECT_EQ(Find("0::/work", V2Mount("/")).MemoryLimit(), 1000);
  EXPECT_EQ(Find("0::/work", V2Mount("/../..")).MemoryLimit(), 700'000'000);
}

TEST_F(ControlGroupLimits, AHybridHasControllersOfBothVersions) {
  Put("sys/fs/cgroup/memory/job", {{"memory.limit_in_bytes", "900000000"}});
  Put("sys/fs/cgroup/unified/service", {{"cpu.max", "400000 100000"}});
  const ControlGroups groups =
      Find("5:memory:/job\n0::/service",
           "30 25 0:26 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
           "32 25 0:28 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory");
  EXPECT_EQ(groups.MemoryLimit(), 900'000'000);
  EXPECT_EQ(groups.CoreLimit(), 4);
}

TEST_F(ControlGroupLimits, AMountMayLieAnywhereAndHaveEscapesInItsPaths) {
  Put("my groups/payload", {{"memory.max", "123456789"}});
  const ControlGroups groups =
      Find(R"(0::/machine-a\x2db.scope/payload)",
           R"(30 22 0:26 /machine-a\134x2db.scope /my\040groups rw - cgroup2 none rw)");
  EXPECT_EQ(groups.MemoryLimit(), 123'456'789);
}

TEST_F(ControlGroupLimits, TheLimitsOfOtherGroupsDoNotApply) {
  Put("sys/fs/cgroup", {{"memory.max", "1000"}});
  EXPECT_EQ(Find("0::/job_7", V2Mount("/job_7")).MemoryLimit(), 1000);
  EXPECT_EQ(Find("0::/job_77", V2Mount("/job_7")).MemoryLimit(), std::nullopt);
  EXPECT_EQ(Find("0::/../job_8", V2Mount("/")).MemoryLimit(), std::nullopt);
}

TEST_F(ControlGroupLimits, MissingUnlimitedOrGarbledFilesGiveNoLimit) {
  EXPECT_EQ(ControlGroups(fs::current_path()).MemoryLimit(), std::nullopt);
  EXPECT_EQ(Find("0\n:\n0::", " - cgroup2\n1 2 - cgroup").CoreLimit(), std::nullopt);

  Put("sys/fs/cgroup", {{"memory.limit_in_bytes", kNoV1Limit},
                        {"cpu.cfs_quota_us", "-1"},
                        {"cpu.cfs_period_us", "100000"}});
  Put("sys/fs/cgroup/job", {{"memory.limit_in_bytes", "plenty"},
                            {"cpu.cfs_quota_us", "100000"},
                            {"cpu.cfs_period_us", "0"}});
  const ControlGroups groups =
      Find("2:cpu,memory:/job", "30 25 0:26 / /sys/fs/cgroup rw - cgroup cgroup rw,cpu,memory");
  EXPECT_EQ(groups.MemoryLimit(), std::nullopt);
  EXPECT_EQ(groups.CoreLimit(), std::nullopt);
}

}  // namespace
}  // namespace lamina::test
