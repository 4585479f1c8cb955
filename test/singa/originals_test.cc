// The files that SINGA itself wrote, and its example jobs.
#include <nlohmann/json.hpp>
#include <set>

#include "interop/singa/checkpoint.h"
#include "singa/support.h"

namespace lamina::test {
namespace {

using testing::DoubleNear;

class SingasFixtures : public SingaTest {
 protected:
  void SetUp() override {
    SingaTest::SetUp();
    const fs::path fixtures = SharedOrSkip("singa/fixtures");
    if (!fixtures.empty()) Shell("cp -rL " + fixtures.string() + "/. . && chmod -R u+w .");
  }

  void Replay(const std::string& net, const std::vector<double>& tests,
              const std::vector<double>& batches) const {
    const std::string log = Singa(net + "_replay.conf --set precision=kFP32").err;
    const std::vector<double> tested = NumbersAfter("   Loss = ", log);
    const std::vector<double> right = NumbersAfter(R"(   Loss = \S+ accuracy = )", log);
    const std::vector<double> trained = NumbersAfter(R"(Train @ step (?:0|1|10|19)  Loss = )", log);
    ASSERT_GE(right.size(), 2) << log;
    EXPECT_THAT((std::vector{tested[0], right[0], tested[1], right[1]}),
                testing::Pointwise(DoubleNear(3e-6), tests));
    EXPECT_THAT(trained, testing::Pointwise(DoubleNear(3e-6), batches));
    for (const int step : {1, 20}) {
      NamedBlobs ours = WeightsOf(fmt::format("out/checkpoint/step{}.safetensors", step));
      std::erase_if(ours, [](const auto& entry) { return entry.first.starts_with("lamina/"); });
      const NamedBlobs theirs =
          ReadSingaCheckpoint(fmt::format("{}/replay-step{}-worker0", net, step));
      for (auto& [name, blob] : ours) blob = blob.Reshaped(theirs.at(name).shape());
      EXPECT_TRUE(Near(ours, theirs, 1e-5)) << "after step " << step;
    }
  }
};
LAMINA_ON_EACH_DEVICE(SingasFixtures);

TEST_P(SingasFixtures, TheMlpReplaysToItsNumbers) {
  Replay("mlp", {0.544690, 0.79, 0.545864, 0.81}, {0.266881, 0.202203, 0.440306, 0.226753});
}

TEST_P(SingasFixtures, TheConvolutionalNetReplaysToItsNumbers) {
  Replay("conv", {0.567883, 0.77, 0.644513, 0.755}, {0.379116, 0.325893, 0.699552, 0.338655});
}

TEST_P(SingasFixtures, ItsCheckpointsAreTestedAndResumed) {
  EXPECT_THAT(NumbersAfter("Loss = ", Singa("conv.conf -test --set precision=kFP32 --set "
                                            "checkpoint_path=conv/replay-step20-worker0")
                                          .err),
              ElementsAre(DoubleNear(0.644513, 3e-6)));
  Shell("mkdir -p out/checkpoint && cp mlp/step300-worker0 out/checkpoint");
  const std::string log =
      Singa("mlp.conf -resume --set train_steps=301 --set test_freq=300 --set precision=kFP32").err;
  EXPECT_THAT(log, testing::AllOf(Mentions("Test @ step 300", "accuracy = 0.790000"),
                                  Not(HasSubstr("step 0"))));
  EXPECT_TRUE(fs::exists("out/checkpoint/step300-worker0"));
}

TEST_P(SingasFixtures, ConvertWritesWhatItsConverterDid) {
  const fs::path bundled = BuildFolder() / "fashion-mnist";
  const fs::path data = fs::exists(bundled) ? bundled : "/usr/share/datasets/fashion-mnist";
  if (!fs::exists(data))
    return SkipUnlessRequired("LAMINA_REQUIRE_DATA", "Fashion-MNIST is not installed");
  Shell(
      fmt::format("lamina convert {0}/t10k-images-idx3-ubyte.gz --labels "
                  "{0}/t10k-labels-idx1-ubyte.gz -o ours.bin",
                  data.string()));
  EXPECT_TRUE(ReadBytes("ours.bin").starts_with(ReadBytes("test_data.bin")));
}

class SingasExamples : public SingaTest {
 protected:
  void SetUp() override {
    SingaTest::SetUp();
    jobs_ = SharedOrSkip("singa/jobs");
    if (jobs_.empty()) return;
    Shell(fmt::format(
        "mkdir -p examples/mnist examples/char-rnn && cp {}/../fixtures/*.bin examples/mnist",
        jobs_.string()));
  }

  // The training loss must fall to this share of the first.
  void Learns(const std::string& job, int steps, double share,
              const std::string& flags = "") const {
    const std::string log =
        Singa(fmt::format("{} --set train_steps={} --set disp_freq={} --set test_steps=1 {}",
                          (jobs_ / job).string(), steps + 1, steps / 4, flags))
            .err;
    const std::vector<double> losses = NumbersAfter(R"(Train @ step \d+ .*(?:Loss|Error) = )", log);
    ASSERT_EQ(losses.size(), 5) << log;
    EXPECT_LT(losses.back(), share * losses.front()) << log;
  }

  fs::path jobs_;
};
LAMINA_ON_EACH_DEVICE(SingasExamples);

TEST_P(SingasExamples, ThoseForMnistLearn) {
  Learns("mnist-job.conf", 16, 0.85);
  Learns("mnist-conv.conf", 60, 0.7);
}

TEST_P(SingasExamples, OneRbmFindsTheOthersCheckpoint) {
  Learns("rbm-rbm1.conf", 40, 0.6, "--set step=0");
  Singa((jobs_ / "rbm-rbm1.conf").string() + " --set step=5960 --set test_steps=1");
  Learns("rbm-rbm2.conf", 40, 0.6);
}

TEST_P(SingasExamples, ThatForCifarLearns) {
  WriteRecords("examples/cifar10/train_data.bin", 200, {3, 32, 32});
  WriteRecords("examples/cifar10/test_data.bin", 100, {3, 32, 32});
  WriteBytes("examples/cifar10/image_mean.bin",
             KvTuple("mean", {Blob::From({3072}, std::vector<float>(3072, 90))}));
  Learns("cifar10-cudnn.conf", 20, 0.7);
}

TEST_P(SingasExamples, TheCharacterModelLearns) {
  const fs::path text = SharedOrSkip("data/tinyshakespeare/input.txt");
  if (text.empty()) return;
  fs::copy(text, "examples/char-rnn/linux_input.txt");
  std::string vocabulary = "\n";
  for (int c = ' '; vocabulary.size() < 101; ++c) vocabulary += static_cast<char>(c);
  WriteBytes("examples/char-rnn/vocab.txt", vocabulary);
  Learns("char-rnn-job.conf", 20, 0.8);
}

}  // namespace
}  // namespace lamina::test
