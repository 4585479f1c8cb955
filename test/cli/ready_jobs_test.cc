// The jobs in conf/, on Fashion-MNIST.
#include <nlohmann/json.hpp>

#include "support/fixtures.h"

namespace lamina::test {
namespace {

class ReadyJobs : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    // A bundle may bring the data with it.
    if (fs::exists(BuildFolder() / "fashion-mnist")) data_ = BuildFolder() / "fashion-mnist";
    if (!fs::exists(data_))
      SkipUnlessRequired("LAMINA_REQUIRE_DATA", "Fashion-MNIST is not installed");
  }

  nlohmann::json Run(const std::string& name, const std::string& flags = "") const {
    std::string text = ReadBytes(SourceFolder() / "conf" / name);
    for (size_t at = 0; (at = text.find(kInstalled, at)) != std::string::npos;
         at += data_.string().size()) {
      text.replace(at, kInstalled.size(), data_);
    }
    fs::create_directories(fs::absolute(name).parent_path());
    WriteBytes(name, text);
    const Outcome outcome = Lamina("train " + name + " --json " + flags);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

 private:
  static constexpr std::string_view kInstalled = "/usr/share/datasets/fashion-mnist";
  fs::path data_ = kInstalled;
};
LAMINA_ON_EACH_DEVICE(ReadyJobs);

TEST_P(ReadyJobs, ThePlainMlpReachesItsAccuracyInLittleMemory) {
  const nlohmann::json result = Run("mlp.conf");
  EXPECT_GE(result["accuracy"], 0.88);
  EXPECT_EQ(result["rows"], 10000);
  if (GetParam() == "cpu") {
    EXPECT_LT(result["peak_rss_bytes"].get<double>(), 150e6);
  }
}

TEST_P(ReadyJobs, CudnnsSoftmaxRanksAsTheLossDoes) {
  const nlohmann::json result = Run("mlp_cudnn_softmax.conf", "--set epochs=1");
  EXPECT_GE(result["top1.accuracy"], 0.8);
  EXPECT_NEAR(result["top1.accuracy"], result["loss.accuracy"], 2e-4);
}

TEST_P(ReadyJobs, EachOperatorsExampleLearns) {
  for (const char* name : {"softmax", "log_softmax", "trace", "soft_relu"}) {
    EXPECT_GE(Run(std::string("operators/") + name + ".conf", "--set epochs=1")["accuracy"], 0.8)
        << name;
  }
}

TEST_P(ReadyJobs, LeNetAndTheAutoencoderLearn) {
  EXPECT_GE(Run("lenet.conf", "--set train_steps=300")["accuracy"], 0.7);
  EXPECT_LE(Run("autoencoder.conf", "--set train_steps=300")["rmse"].get<double>(), 0.17);
}

TEST_P(ReadyJobs, RbmsGiveTheAutoencoderAGoodStart) {
  EXPECT_LE(Run("rbm/first.conf", "--set train_steps=300")["loss"].get<double>(), 35);
  Run("rbm/second.conf", "--set train_steps=300");
  EXPECT_LE(Run("rbm/autoencoder.conf", "--set train_steps=0")["rmse"].get<double>(), 0.25);
  EXPECT_LE(Run("rbm/autoencoder.conf", "--set train_steps=300")["rmse"].get<double>(), 0.17);
}

using SlowReadyJobs = ReadyJobs;
LAMINA_ON_EACH_DEVICE(SlowReadyJobs);

TEST_P(SlowReadyJobs, LeNetReachesItsAccuracy) { EXPECT_GE(Run("lenet.conf")["accuracy"], 0.895); }

TEST_P(SlowReadyJobs, ResNetReachesItsAccuracyOnAGpuAndLearnsOnACpu) {
  if (GetParam() == "gpu") {
    EXPECT_GE(Run("resnet18.conf")["accuracy"], 0.94);
    return;
  }
  const nlohmann::json result =
      Run("resnet18.conf",
          "--set train_steps=100 --set layer.data.store_conf.batchsize=16 --set test_steps=20 "
          "--set updater.learning_rate.base_lr=0.01 --set updater.learning_rate.warmup_steps=10");
  EXPECT_GE(result["accuracy"], 0.6);
  EXPECT_EQ(result["params"], 11172810);
}

TEST_P(SlowReadyJobs, TheCharacterModelReachesItsLoss) {
  const fs::path text = SharedOrSkip("data/tinyshakespeare/input.txt");
  if (text.empty()) return;
  EXPECT_LE(
      Run("char_gru.conf", "--set 'layer.data.store_conf.path=" + text.string() + "'")["loss"],
      1.55);
}

TEST_P(SlowReadyJobs, TheMlpWithDropoutStopsEarly) {
  const nlohmann::json result = Run("mlp_dropout.conf");
  EXPECT_GE(result["accuracy"], 0.89);
  EXPECT_LT(result["step"].get<double>(), 50 * 422);
  EXPECT_EQ(result["val"]["rows"], 6000);
}

}  // namespace
}  // namespace lamina::test
