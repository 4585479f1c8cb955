// What most tests include.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "lamina/driver.h"
#include "net/params.h"
#include "support/files.h"

namespace lamina::test {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

inline constexpr std::array kFloating{DType::kFloat32, DType::kFloat64, DType::kFloat16,
                                      DType::kBFloat16};

// Runs in a scratch folder.
class FolderTest : public testing::Test {
 private:
  ScratchFolder folder_;
};

// Skips the test, or fails it if the environment variable `required_by` is 1.
void SkipUnlessRequired(const char* required_by, const std::string& why);

// A path under LAMINA_TEST_DATA, or in a bundle. Empty, with the test skipped or failed, if it is
// missing.
fs::path SharedOrSkip(const std::string& name);

// Null, with the test skipped or failed, if there is no GPU.
Device* GpuOrSkip();

// Runs once on each device.
class DeviceTest : public FolderTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { device_ = GetParam() == "cpu" ? &Cpu() : GpuOrSkip(); }

  Device& device() const { return *device_; }
  TrainResult TrainHere(const Job& job, bool resume = false) const {
    return Train(job, {.device = GetParam(), .resume = resume});
  }
  // `lamina COMMAND --device <this one>`
  Outcome Lamina(const std::string& command) const {
    return Shell("lamina " + command + " --device " + GetParam());
  }

 private:
  Device* device_ = nullptr;
};

#define LAMINA_ON_EACH_DEVICE(Suite)                               \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "gpu"), \
                           [](const auto& each) { return each.param; })

class GpuTest : public FolderTest {
 protected:
  void SetUp() override { gpu_ = GpuOrSkip(); }
  Device& gpu() const { return *gpu_; }

 private:
  Device* gpu_ = nullptr;
};

// The message of the Error that `work` throws, which must not be a RunError, unless that is asked
// for.
std::string ErrorOf(const std::function<void()>& work);
std::string RunErrorOf(const std::function<void()>& work);

// A matcher for text that has all of these in it.
template <class... Parts>
auto Mentions(const Parts&... parts) {
  return testing::AllOf(HasSubstr(parts)...);
}

// Each element within absolute + relative * |expected|. NaN matches NaN, and infinity itself.
testing::AssertionResult Near(const Blob& actual, const Blob& expected, double absolute,
                              double relative = 0);
testing::AssertionResult Near(const NamedBlobs& actual, const NamedBlobs& expected,
                              double absolute);

// 50 rows for training and 21 for testing, from WriteToyData, and a net of one hidden layer, or of
// `layers` if that is given. It trains in strict fp32, by Adam, for 20 steps in batches of 8.
std::string ToyJobText(const std::string& layers = "");
Job ToyJob(const std::vector<std::string>& overrides = {}, const std::string& layers = "");

NamedBlobs WeightsOf(const fs::path& model);

}  // namespace lamina::test
