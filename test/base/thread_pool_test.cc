#include "base/thread_pool.h"

#include <atomic>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <thread>

#include "support/fixtures.h"

namespace lamina::test {
namespace {

using Threading = FolderTest;

TEST_F(Threading, EachShareRunsOnceFromSeveralCallersAndNested) {
  const auto caller = [] {
    for (int round = 0; round < 2000; ++round) {
      std::vector<int> counts(round % 5 + 1);
      RunShares(static_cast<int>(counts.size()), [&](int share) {
        std::atomic<int> inner = 0;
        RunShares(2, [&](int) { ++inner; });
        counts[share] += inner;
      });
      ASSERT_THAT(counts, testing::Each(2));
    }
  };
  const std::jthread other(caller);
  caller();
}

TEST_F(Threading, ASleepingThreadWakesAndItsExceptionComesBack) {
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::atomic<bool> begun = false;
    const auto work = [&](int share) {
      if (share == 0) return begun.wait(false);
      begun = true;
      begun.notify_one();
      throw std::out_of_range("from a helper");
    };
    EXPECT_THROW(RunShares(2, work), std::out_of_range);
  }
}

using SlowThreading = FolderTest;

TEST_F(SlowThreading, TwoJobsShareTheSameCores) {
  const std::string bench = "lamina bench --synthetic --json --device cpu " +
                            (SourceFolder() / "bench/jobs/mlp-small.conf").string();
  const auto step_us = [](const std::string& command) {
    return nlohmann::json::parse(Shell(command).out)["step_us"].get<double>();
  };
  const double alone = step_us(bench);
  EXPECT_LT(step_us(bench + " >/dev/null & " + bench + "; wait"), 6 * alone);
}

}  // namespace
}  // namespace lamina::test
