#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "data/array_file.h"
#include "lamina/predictor.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

class Sequences : public DeviceTest {
 protected:
  static void WriteTextJob() {
    std::string text;
    for (int i = 0; i < 60; ++i) text += "añ€ 😀z\n";
    WriteBytes("text.txt", "\xEF\xBB\xBF" + text);
    WriteBytes("job.conf",
               R"(train_steps: 60 updater { type: kAdam learning_rate { base_lr: 0.05 } }
      neuralnet {
        layer { name: "data" type: kTextInput include: kTrain store_conf { path: "text.txt" batchsize: 8 } text_conf { length: 5 end: 0.9 } }
        layer { name: "data" type: kTextInput include: kTest store_conf { path: "text.txt" batchsize: 3 } text_conf { begin: 0.9 } }
        layer { name: "embed" type: kEmbedding embedding_conf { vocab_size: 9 feature_dim: 4 } }
        layer { name: "gru" type: kGRU gru_conf { dim_hidden: 12 } }
        layer { name: "lstm" type: kLSTM lstm_conf { dim_hidden: 12 } }
        layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 9 axis: -1 } }
        layer { name: "loss" type: kSoftmaxLoss } })");
  }
};
LAMINA_ON_EACH_DEVICE(Sequences);

TEST_P(Sequences, ATextModelLearnsItsTextAndWritesIt) {
  WriteTextJob();
  for (const std::string settings : {"precision=kBF16", "precision=kFP16",
                                     "layer.gru.type=kCudnnGRU --set layer.lstm.type=kCudnnLSTM",
                                     "layer.data.store_conf.stream=true"}) {
    const Outcome trained = Lamina("train job.conf --json --set " + settings);
    ASSERT_EQ(trained.status, 0) << trained.err;
    const auto result = nlohmann::json::parse(trained.out);
    EXPECT_EQ(result["accuracy"], 1) << settings;
    EXPECT_EQ(result["rows"], 8);  // 42 characters, in rows of 5 and a last label.
  }
  const std::string generate = "generate runs/job/model.safetensors --length 10 ";
  EXPECT_EQ(Lamina(generate + "--prompt 'añ' --temperature 0").out, "añ€ 😀z\nañ€ 😀\n");
  EXPECT_EQ(Lamina(generate + "--temperature 9 --seed 3").out,
            Lamina(generate + "--temperature 9 --seed 3").out);
  EXPECT_NE(Lamina(generate + "--temperature 9 --seed 3").out,
            Lamina(generate + "--temperature 9 --seed 4").out);
  EXPECT_THAT(Lamina(generate + "--prompt 'é'").err, HasSubstr("U+00E9"));
  WriteBytes("other.txt", "z\nañ€ 😀z\nañ€");
  EXPECT_EQ(
      nlohmann::json::parse(Lamina("test runs/job/model.safetensors other.txt --json").out)["rows"],
      2);
}

TEST_P(Sequences, BadTextIsRefusedByLine) {
  WriteTextJob();
  const auto refusal = [&](const std::vector<std::string>& overrides) {
    return ErrorOf([&] { TrainHere(Job::FromFile("job.conf", overrides)); });
  };
  EXPECT_THAT(refusal({"layer.embed.embedding_conf.vocab_size=6"}),
              Mentions("embed", "7 distinct characters", "vocab_size"));
  EXPECT_THAT(refusal({"layer.head.innerproduct_conf.axis=1"}), HasSubstr("axis: -1"));
  EXPECT_THAT(refusal({"layer.data.text_conf.length=400"}),
              Mentions("text.txt", "378 characters", "401"));
  WriteBytes("other.txt", "z\nz\nq");
  EXPECT_THAT(refusal({"layer.data@test.store_conf.path=other.txt"}),
              Mentions("other.txt", "line 3", "\"q\""));
  WriteBytes("text.txt", "fine\ncaf\xE9 au lait");
  EXPECT_THAT(refusal({}), Mentions("text.txt", "line 2", "UTF-8"));
}

TEST_P(Sequences, IdsAreCheckedAndNeverRounded) {
  const Job job = ToyJob({"precision=kBF16", "train_steps=0"}, R"(
    layer { name: "hot" type: kOneHot onehot_conf { vocab_size: 3000 } })");
  const auto with_id = [&](float id) {
    WriteNpy("train_x.npy", Blob::From({50, 1}, std::vector<float>(50, id)));
    WriteNpy("test_x.npy", Blob({21, 1}));
    return TrainHere(job).model;
  };
  const Blob hot =
      Predictor(with_id(1), {GetParam()}).Predict(Blob::From<float>({2, 1}, {2999, 3000}));
  EXPECT_EQ(hot.data<float>()[2999], 1);
  EXPECT_TRUE(std::isnan(hot.data<float>()[3000]));
  for (const float bad : {-1.0F, 3000.0F, 1.5F}) {
    EXPECT_THAT(ErrorOf([&] { with_id(bad); }), Mentions("train_x.npy", "row 1", "[0, 2999]"));
  }
}

TEST_P(Sequences, AnIgnoredLabelCountsInNothing) {
  Job job = ToyJob({"layer.data.store_conf.shuffle=false", "layer.data.store_conf.batchsize=50"});
  const auto train = [&](int64_t rows) {
    std::vector<int32_t> labels(rows, -100);
    for (int i = 0; i < 30; ++i) labels[i] = i % 3;
    for (const std::string name : {"train", "test"}) {
      WriteNpy(name + "_x.npy", RandomBlob({50, 6}, 1).Rows(0, rows));
      WriteNpy(name + "_y.npy", Blob::From({rows}, labels));
    }
    return TrainHere(job);
  };
  EXPECT_THAT(ErrorOf([&] { train(50); }), Mentions("row 31", "-100"));
  job.Set("layer.loss.softmaxloss_conf.ignore_label=-100");
  const TrainResult without = train(30);
  const NamedBlobs expected = WeightsOf(without.model);
  const TrainResult with = train(50);
  EXPECT_TRUE(Near(WeightsOf(with.model), expected, 1e-6));
  EXPECT_EQ(with.scores.at(Phase::kTest).values.at("accuracy"),
            without.scores.at(Phase::kTest).values.at("accuracy"));
}

TEST_P(Sequences, ASigmoidLossPredictsEachLabel) {
  const Job job = ToyJob({"train_steps=300", "updater.learning_rate.base_lr=0.1",
                          "layer.data.store_conf.class_name=first,second"},
                         R"(
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 2 } }
    layer { name: "loss" type: kSigmoidLoss })");
  const Blob x = RandomBlob({50, 6}, 1);
  std::vector<int32_t> labels;
  for (int i = 0; i < 100; ++i) labels.push_back(x.data<float>()[i / 2 * 6 + i % 2] > 0 ? 1 : 0);
  for (const std::string name : {"train", "test"}) {
    WriteNpy(name + "_x.npy", x);
    WriteNpy(name + "_y.npy", Blob::From({50, 2}, labels));
  }
  EXPECT_GT(TrainHere(job).scores.at(Phase::kTest).values.at("accuracy"), 0.97);
  WriteNpy("x.npy",
           Blob::From<float>({3, 6}, {3, 3, 0, 0, 0, 0, -3, 3, 0, 0, 0, 0, -3, -3, 0, 0, 0, 0}));
  EXPECT_THAT(Lamina("predict runs/toy/model.safetensors x.npy").out,
              testing::MatchesRegex(
                  "prediction,p_first,p_second\nfirst;second,[^\n]*\nsecond,[^\n]*\n,[^\n]*\n"));
}

}  // namespace
}  // namespace lamina::test
