// SINGA's forms of jobs, on files that the tests write.
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "data/array_file.h"
#include "singa/support.h"

namespace lamina::test {
namespace {

using testing::ContainsRegex;

using SingasJobs = SingaTest;
LAMINA_ON_EACH_DEVICE(SingasJobs);

TEST_P(SingasJobs, PrintSingasLinesAndTakeItsFlags) {
  const std::string log =
      Run(SingaJob(kClassifier), "-singa_conf x -singa_job 3 -host h --set debug=true").err;
  EXPECT_THAT(log, ContainsRegex("E[0-9]{4} [0-9:.]+ +[0-9]+ [a-z.]+:[0-9]+] Train @ step 10  Loss "
                                 "= [0-9.]{8}, accuracy = [0-9.]{8}\n"));
  EXPECT_THAT(log, ContainsRegex("] Test @ step 0\nE[^]]*]    Loss = [0-9.]{8}, accuracy = "));
  EXPECT_THAT(log, Mentions("-singa_job has no effect", "debug has no effect"));
  const std::vector<double> losses = NumbersAfter("   Loss = ", log);
  EXPECT_LT(losses.back(), losses.front() / 4);
  EXPECT_THAT(NumbersAfter("Loss = ",
                           Singa("job.conf -test --set "
                                 "checkpoint_path=out/checkpoint/step20-worker0 --set test_steps=5")
                               .err),
              ElementsAre(testing::Lt(losses.front() / 4)));
}

TEST_P(SingasJobs, ResumeEndsInTheSameWeights) {
  const std::string job = SingaJob(kClassifier);
  Run(job);
  const NamedBlobs whole = WeightsOf("out/model.safetensors");
  Run(job, "--set train_steps=7");
  Run(job, "-resume");
  EXPECT_TRUE(Near(WeightsOf("out/model.safetensors"), whole, 0));
}

TEST_P(SingasJobs, SeveralWorkersRunAsOneOnTheWholeBatch) {
  std::string job = SingaJob(kClassifier);
  Run(job);
  const NamedBlobs one = WeightsOf("out/model.safetensors");
  job.replace(job.find("batchsize: 8"), 12, "batchsize: 5 batchsize: 3");
  EXPECT_THAT(
      Run(job, "--set cluster.nworkers_per_group=2 --set layer.ip.partition_dim=1 --set gpu=0").err,
      HasSubstr("asks for 2 workers"));
  EXPECT_TRUE(Near(WeightsOf("out/model.safetensors"), one, 0));
}

TEST_P(SingasJobs, EveryOlderLayerRuns) {
  const std::string log = Run(SingaJob(R"(
    layer { name: "cut" type: kImagePreprocess srclayers: "data" rgbimage_conf { cropsize: 5 mirror: true } }
    layer { name: "conv" type: kCudnnConv srclayers: "cut" convolution_conf { num_filters: 4 pad: 1 }
            param { name: "w1" init { type: kGaussian std: 0.3 } } param { name: "b1" } }
    layer { name: "bm" type: kCudnnBM srclayers: "conv" param { name: "s" init { type: kConstant } }
            param { name: "t" } param { name: "mean" } param { name: "var" } }
    layer { name: "act" type: kCudnnActivation srclayers: "bm" activation_conf { type: STANH } share_src_blobs: true }
    layer { name: "unread" type: kCudnnPool srclayers: "act" }
    layer { name: "halves" type: kSlice srclayers: "act" slice_conf { slice_dim: 0 num_slices: 2 } }
    layer { name: "out" type: kBridgeSrc srclayers: "halves" }
    layer { name: "in" type: kBridgeDst srclayers: "out" }
    layer { name: "same" type: kDummy srclayers: "halves" }
    layer { name: "whole" type: kConcate srclayers: "in" srclayers: "same" concate_conf { num_concates: 2 } }
    layer { name: "ip" type: kInnerProduct srclayers: "whole" innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kCudnnSoftmaxLoss srclayers: "ip" srclayers: "data" }
    layer { name: "p" type: kCudnnSoftmax srclayers: "ip" include: kTest }
    layer { name: "right" type: kAccuracy srclayers: "p" srclayers: "data" include: kTest }
    layer { name: "best" type: kArgSort srclayers: "p" argsort_conf { topk: 2 } include: kTest }
    layer { name: "file" type: kCSVOutput srclayers: "best" include: kTest store_conf { backend: "textfile" path: "best.csv" } })"),
                              "--set train_steps=40")
                              .err;
  EXPECT_GE(NumbersAfter("   accuracy = ", log).back(), 0.9) << log;
  EXPECT_THAT(ReadBytes("best.csv"), testing::MatchesRegex("([0-2].000000,[0-2].000000\n){80}"));
}

TEST_P(SingasJobs, DummiesFeedAndPull) {
  const std::string job =
      R"(updater { type: kSGD } cluster { workspace: "out" } test_steps: 0 neuralnet {
    layer { name: "in" type: kDummy dummy_conf { input: true shape: 4 shape: 3 } }
    layer { name: "ip" type: kInnerProduct srclayers: "in" innerproduct_conf { num_output: 2 }
            param { name: "w" init { type: kConstant value: 0 } } }
    layer { name: "out" type: kDummy srclayers: "ip" dummy_conf { output: true } } } train_steps: 2)";
  Run(job);
  EXPECT_THAT(WeightsOf("out/model.safetensors").at("w").ToVector<float>(),
              testing::Each(testing::Lt(0)));
}

TEST_P(SingasJobs, TheOldestReadersGiveTheSameRows) {
  Run(SingaJob(kClassifier));
  const NamedBlobs expected = WeightsOf("out/model.safetensors");
  for (const char* parser : {"type: kMnist mnist_conf { norm_a: 255 norm_b: 0 }",
                             "type: kRGBImage rgbimage_conf { scale: 0.00392156862745098 }"}) {
    Run(fmt::format(R"(train_steps: 20 precision: kFP32 cluster {{ workspace: "out" }}
      updater {{ type: kSGD momentum: 0.5 learning_rate {{ base_lr: 0.1 }} }} neuralnet {{
      layer {{ name: "data" type: kShardData sharddata_conf {{ path: "train.bin" batchsize: 8 }} }}
      layer {{ name: "x" srclayers: "data" {} }}
      layer {{ name: "label" type: kLabel srclayers: "data" }}
      layer {{ name: "ip" type: kInnerProduct srclayers: "x" innerproduct_conf {{ num_output: 3 }}
              param {{ name: "w" init {{ type: kUniformSqrtFanIn }} }} param {{ name: "b" }} }}
      layer {{ name: "loss" type: kSoftmaxLoss srclayers: "ip" srclayers: "label" }} }})",
                    parser));
    EXPECT_TRUE(Near(WeightsOf("out/model.safetensors"), expected, 1e-5)) << parser;
  }
}

TEST_P(SingasJobs, RowsGoFromTextToRecordsAndBackWithTheirMeans) {
  WriteBytes("rows.csv", "1;2 4\r\n0;6;8\r\n\r\n2;10;12");
  WriteBytes("mean.csv", "2;4\n");
  Run(R"(test_steps: 2 neuralnet {
    layer { name: "in" type: kCSVInput store_conf { path: "rows.csv" separator: "; " batchsize: 2 shape: 2 mean_file: "mean.csv" std_value: 2 } }
    layer { name: "out" type: kRecordOutput srclayers: "in" store_conf { backend: "kvfile" path: "rows.bin" } } })",
      "-test");
  Run(R"(test_steps: 1 neuralnet {
    layer { name: "in" type: kRecordInput store_conf { path: "rows.bin" batchsize: 4 shape: 2 } }
    layer { name: "out" type: kCSVOutput srclayers: "in" store_conf { path: "back.csv" } } })",
      "-test");
  EXPECT_EQ(ReadBytes("back.csv"),
            "1,0.000000,0.000000\n0,2.000000,2.000000\n2,4.000000,4.000000\n1,0.000000,0.000000\n");
}

TEST_P(SingasJobs, ConvertedArraysTrainAsTheyAre) {
  const NamedBlobs expected = WeightsOf(
      TrainHere(ToyJob({"layer.data.store_conf.shuffle=false", "layer.data.store_conf.wrap=true"}))
          .model);
  ASSERT_EQ(
      Shell("lamina convert train_x.npy --labels train_y.npy -o train.bin --mean mean.bin").status,
      0);
  Job job = ToyJob();
  LayerProto& input = *job.proto().mutable_neuralnet()->mutable_layer(0);
  input.set_type(kRecordInput);
  input.mutable_store_conf()->set_path("train.bin");
  input.mutable_store_conf()->clear_label_path();
  EXPECT_TRUE(Near(WeightsOf(TrainHere(job).model), expected, 0));
  EXPECT_EQ(KvFile("mean.bin").Read(0).values.size(), 6);
}

TEST_P(SingasJobs, AnRbmLearnsAndStartsAnAutoencoder) {
  for (const char* flags :
       {"--set layer.hid.rbm_conf.gaussian=true --set updater.learning_rate.base_lr=0.01",
        "--set train_one_batch.cd_conf.cd_k=3", ""}) {
    const std::vector<double> errors =
        NumbersAfter("   Squared Error = ",
                     Run(SingaJob(kRbm, "kCD"), std::string("--set train_steps=200 ") + flags).err);
    ASSERT_FALSE(errors.empty());
    EXPECT_LT(errors.back(), errors.front() / 4) << flags;
  }
  const std::string log =
      Run(SingaJob(R"(
    layer { name: "up" type: kInnerProduct srclayers: "data" innerproduct_conf { num_output: 9 } param { name: "w" } param { name: "b" } }
    layer { name: "code" type: kSigmoid srclayers: "up" }
    layer { name: "down" type: kInnerProduct srclayers: "code" innerproduct_conf { num_output: 72 transpose: true }
            param { name: "w_" share_from: "0#w" } param { name: "a" } }
    layer { name: "image" type: kSigmoid srclayers: "down" }
    layer { name: "loss" type: kEuclideanLoss srclayers: "image" srclayers: "data" })"),
          "--set checkpoint_path=out/checkpoint/step200-worker0 --set cluster.workspace=tuned")
          .err;
  EXPECT_THAT(NumbersAfter("   Loss = ", log),
              testing::AllOf(testing::SizeIs(3), testing::Each(testing::Lt(1.5))))
      << log;
}

// With weights of 0 every probability is a half, whatever is drawn.
TEST_P(SingasJobs, AnRbmsFirstStepIsTheContrastWithItsWeightsHalved) {
  std::string job = SingaJob(kRbm, "kCD");
  WriteBytes("train.bin", KvTuple("0", {Blob::From({72}, std::vector<uint8_t>(72, 255)), 0}));
  const std::string log =
      Run(job.replace(job.find("std: 0.1"), 8, "std: 0"), "--set train_steps=1").err;
  EXPECT_THAT(log, HasSubstr("Train @ step 0  Squared Error = 18.000000"));
  const NamedBlobs weights = WeightsOf("out/model.safetensors");
  for (const auto& [name, value] : {std::pair("w", 0.1 * 0.25 / 2), {"a", 0.1 * 0.5}, {"b", 0.0}}) {
    EXPECT_THAT(weights.at(name).ToVector<double>(),
                testing::Each(testing::DoubleNear(value, 1e-7)))
        << name;
  }
}

std::string GruAndScores() {
  std::string params;
  for (const char* name : {"wz", "wr", "wc", "uz", "ur", "uc", "bz", "br", "bc"}) {
    params += fmt::format(R"(param {{ name: "{}" init {{ type: kUniform low: -0.3 high: 0.3 }} }})",
                          name);
  }
  return R"(layer { name: "gru" type: kGRU srclayers: "onehot" gru_conf { dim_hidden: 12 } )" +
         params + R"( }
    layer { name: "ip" type: kInnerProduct srclayers: "gru" innerproduct_conf { num_output: 3 } param { name: "w" } param { name: "b" } })";
}

// What follows an "a" depends on what came before it.
std::string CharacterJob() {
  WriteBytes("text.txt", fmt::format("{}", fmt::join(std::vector<std::string>(41, "abac"), "")));
  WriteBytes("vocab.txt", "cab");
  return R"(train_steps: 150 disp_freq: 50 precision: kFP32 train_one_batch { alg: kBPTT } cluster { workspace: "out" }
    updater { type: kRMSProp rmsprop_conf { rho: 0.9 } learning_rate { base_lr: 0.02 } } neuralnet { unroll_len: 9
    layer { name: "data" type: kCharRNN unroll_len: 1 char_rnn_conf { path: "text.txt" vocab_path: "vocab.txt" batchsize: 4 unroll_len: 9 } }
    layer { name: "onehot" type: kOneHot srclayers: "data" unroll_conn_type: kUnrollOneToAll onehot_conf { vocab_size: 3 } }
    layer { name: "label" type: kRNNLabel srclayers: "data" unroll_conn_type: kUnrollOneToAll })" +
         GruAndScores() +
         R"(layer { name: "loss" type: kSoftmaxLoss srclayers: "ip" srclayers: "label" } })";
}

TEST_P(SingasJobs, CopiesOfLayersTrainAsWholeSequencesDo) {
  std::string job = CharacterJob();
  const std::string sequences = Run(job, "--set train_steps=5").err;
  const NamedBlobs expected = WeightsOf("out/model.safetensors");
  job.insert(
      job.size() - 1,
      R"(layer { name: "all" type: kAdd srclayers: "gru" unroll_len: 1 unroll_conn_type: kUnrollOneToAll })");
  const std::string copies = Run(job, "--set train_steps=5").err;
  EXPECT_THAT(ReadBytes("out/job.conf"), HasSubstr("8#gru"));
  EXPECT_TRUE(Near(WeightsOf("out/model.safetensors"), expected, 2e-4));
  for (const char* score :
       {"Train @ step 0 accuracy = ", "Train @ step 0 accuracy = \\S+ Loss = "}) {
    EXPECT_THAT(NumbersAfter(score, copies),
                ElementsAre(testing::DoubleNear(NumbersAfter(score, sequences).at(0), 1e-4)));
  }
}

TEST_P(SingasJobs, SamplingCarriesTheState) {
  Run(CharacterJob());
  const Outcome sampled = Run(
      R"(test_steps: 40 train_one_batch { alg: kBPTT } checkpoint_path: "out/checkpoint/step150-worker0" neuralnet {
    layer { name: "data" type: kRNNDummy rnn_dummy_conf { shape: 1 integer: true low: 0 high: 3 dynamic_srclayer: "best" } }
    layer { name: "onehot" type: kOneHot srclayers: "data" })" +
          GruAndScores() + R"(
    layer { name: "p" type: kSoftmax srclayers: "ip" }
    layer { name: "best" type: kArgSort srclayers: "p" }
    layer { name: "print" type: kCharRNNOutput srclayers: "best" char_rnn_conf { vocab_path: "vocab.txt" } } })",
      "-test");
  EXPECT_THAT(sampled.out,
              testing::AllOf(testing::SizeIs(40), HasSubstr("abacabacabacabacabacabacabac")));
}

TEST_P(SingasJobs, BadFilesAndBackEndsAreNamed) {
  const std::string job = SingaJob(kClassifier);
  EXPECT_THAT(Refusal(job, "--set layer.data.store_conf.backend=hdfsfile"), HasSubstr("HDFS"));
  EXPECT_THAT(Refusal(job, "--set layer.data.type=kLMDBData"), HasSubstr("LMDB"));
  EXPECT_THAT(Refusal(job, "--set layer.ip.srclayers=dtaa"), HasSubstr("\"dtaa\" is not a layer"));
  Run(job);
  EXPECT_THAT(Refusal(job,
                      "--set checkpoint_path=out/checkpoint/step20-worker0 --set "
                      "layer.ip.innerproduct_conf.num_output=4"),
              Mentions("step20", "\"w\" is [3, 72]", "[4, 72]"));
  const std::string whole = ReadBytes("train.bin");
  WriteBytes("train.bin", whole.substr(0, whole.size() - 5));
  EXPECT_THAT(Refusal(job), Mentions("train.bin", "record 30"));
  WriteBytes("train.bin", whole + KvTuple("x", {Blob({71}, DType::kUInt8), 1}));
  EXPECT_THAT(Refusal(job), Mentions("train.bin", "record 31", "71", "72"));
}

}  // namespace
}  // namespace lamina::test
