#include "support/fixtures.h"

#include <cmath>
#include <cstdlib>

#include "lamina/error.h"
#include "model/model_file.h"

namespace lamina::test {

void SkipUnlessRequired(const char* required_by, const std::string& why) {
  const char* required = std::getenv(required_by);
  if (required != nullptr && std::string(required) == "1") {
    FAIL() << required_by << " is 1, and " << why;
  }
  GTEST_SKIP() << why;
}

fs::path SharedOrSkip(const std::string& name) {
  const char* shared = std::getenv("LAMINA_TEST_DATA");
  fs::path path = fs::path(shared != nullptr ? shared : BuildFolder()) / name;
  if (fs::exists(path)) return path;
  SkipUnlessRequired("LAMINA_REQUIRE_DATA", "LAMINA_TEST_DATA has no " + name);
  return {};
}

Device* GpuOrSkip() {
  try {
    return &OpenDevice("gpu");
  } catch (const Error& error) {
    SkipUnlessRequired("LAMINA_REQUIRE_GPU", error.what());
    return nullptr;
  }
}

std::string ErrorOf(const std::function<void()>& work) {
  try {
    work();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const RunError& error) {
    ADD_FAILURE() << "a RunError was thrown: " << error.what();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

std::string RunErrorOf(const std::function<void()>& work) {
  try {
    work();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const RunError& error) {
    return error.what();
  }
  return "";
}

testing::AssertionResult Near(const Blob& actual, const Blob& expected, double absolute,
                              double relative) {
  if (actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << "the shape is " << actual.shape().ToString() << ", not "
                                       << expected.shape().ToString();
  }
  const std::vector<double> got = actual.ToVector<double>();
  const std::vector<double> want = expected.ToVector<double>();
  for (size_t i = 0; i < got.size(); ++i) {
    const bool close = std::isfinite(want[i])
                           ? std::abs(got[i] - want[i]) <= absolute + relative * std::abs(want[i])
                           : got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]));
    if (!close) {
      return testing::AssertionFailure() << "element " << i << " of " << actual.shape().ToString()
                                         << " is " << got[i] << ", not " << want[i];
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Near(const NamedBlobs& actual, const NamedBlobs& expected,
                              double absolute) {
  if (expected.empty() || actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " tensors, not " << expected.size();
  }
  for (const auto& [name, blob] : expected) {
    if (!actual.contains(name)) return testing::AssertionFailure() << name << " is missing";
    if (auto result = Near(actual.at(name), blob, absolute); !result)
      return result << ", in " << name;
  }
  return testing::AssertionSuccess();
}

std::string ToyJobText(const std::string& layers) {
  WriteToyData("train", 50, 1);
  WriteToyData("test", 21, 2);
  return R"(name: "toy"  train_steps: 20  precision: kFP32
updater { type: kAdam  learning_rate { base_lr: 0.02 } }
neuralnet {
  layer { name: "data" type: kArrayInput include: kTrain store_conf { path: "train_x.npy" label_path: "train_y.npy" batchsize: 8 } }
  layer { name: "data" type: kArrayInput include: kTest store_conf { path: "test_x.npy" label_path: "test_y.npy" batchsize: 16 } }
)" +
         (!layers.empty()
              ? layers
              : R"(  layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 12 } }
  layer { name: "relu" type: kReLU }
  layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss })") +
         "\n}\n";
}

Job ToyJob(const std::vector<std::string>& overrides, const std::string& layers) {
  Job job = Job::FromText(ToyJobText(layers), "toy.conf");
  for (const std::string& assignment : overrides) job.Set(assignment);
  return job;
}

NamedBlobs WeightsOf(const fs::path& model) { return ReadModel(model).tensors; }

}  // namespace lamina::test
