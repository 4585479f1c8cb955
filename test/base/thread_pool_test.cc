#include "base/thread_pool.h"

#include <fmt/ranges.h>
#include <sched.h>

#include <atomic>
#include <stdexcept>
#include <thread>

#include "data/array_file.h"
#include "support/fixtures.h"
#include "support/processor_time.h"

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

// The first two that this process may use, as taskset takes them.
std::string TwoAllowedCores() {
  cpu_set_t allowed{};
  EXPECT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE && cores.size() < 2; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return fmt::format("{}", fmt::join(cores, ","));
}

// A thread that spins while the one that it waits for has no core uses up processor time. One
// thread waits for none, so it gives the time that the job needs.
TEST_F(SlowThreading, TwoJobsShareTheSameCores) {
  WriteToyData("train", 1280, 1);
  WriteNpy("train_x.npy", RandomBlob({1280, 784}, 1));
  const auto train = [](int threads, const char* workspace) {
    return fmt::format(
        "taskset -c {} lamina train '{}' --device cpu --threads {} --workspace {} --set epochs=60"
        " --set layer.data.store_conf.path=train_x.npy --set "
        "layer.data.store_conf.label_path=train_y.npy",
        TwoAllowedCores(), (SourceFolder() / "bench/jobs/mlp-small.conf").string(), threads,
        workspace);
  };
  const auto seconds_of = [](const std::string& command) {
    return ProcessorSecondsOf([&] {
      const Outcome outcome = Shell(command);
      EXPECT_EQ(outcome.status, 0) << outcome.err;
    });
  };
  const double alone = seconds_of(train(1, "alone"));
  const double each = seconds_of(train(2, "a") + " & " + train(2, "b") + " && wait $!") / 2;
  RecordProperty("seconds", fmt::format("{:.2f} {:.2f}", alone, each));
  EXPECT_LT(each, 3 * alone);
}

}  // namespace
}  // namespace lamina::test
