// Length buckets change the cost of a step, and not its result.
#include <nlohmann/json.hpp>

#include "data/length_buckets.h"
#include "mpi/support.h"
#include "text/support.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

TEST(LengthOrder, GivesEachRowOnceAnEpochInBatchesOfSimilarLength) {
  constexpr int kRows = 1003;
  Ids lengths;
  for (int i = 0; i < kRows; ++i) lengths.push_back(1 + i * 37 % 100);
  const Batches batches{kRows, 10};
  const LengthOrder order(lengths, batches, LengthOrder::Kind::kShuffled, Random(1));
  std::array<std::vector<int64_t>, 2> epochs;
  int64_t padded = 0;
  for (int64_t step = 0; step < 2 * batches.per_epoch(); ++step) {
    const StepInfo batch = batches.At(step);
    for (int64_t i = 0; i < batch.rows; ++i) {
      epochs.at(batch.epoch).push_back(order.RowOf(batch, i));
      EXPECT_LE(lengths[order.RowOf(batch, i)], order.LongestIn(step));
    }
    padded += order.LongestIn(step) * batch.rows;
  }
  EXPECT_NE(epochs[0], epochs[1]);
  for (const std::vector<int64_t>& rows : epochs)
    EXPECT_EQ(std::set(rows.begin(), rows.end()).size(), size_t{kRows});
  EXPECT_LT(padded / (2 * kRows), 56);  // The mean length is 50, and a random batch's longest 91.
}

TEST(LengthOrder, HasBucketsThatGrowByAtMostAHalf) {
  EXPECT_THAT(BucketsFor(Ids{0, 8, 9, 17, 25, 48, 49, 97, 100}, 100),
              ElementsAre(8, 16, 24, 32, 48, 64, 100));
}

class LengthBuckets : public RanksTest {
 protected:
  void SetUp() override {
    RanksTest::SetUp();
    WriteReviews("reviews.csv", 75);
  }

  std::vector<int64_t> BucketsOf(const std::string& job) const {
    return PlannedJob(JobWith(job), {GetParam()}).train_net().plan().options.buckets;
  }
  double ValidationLoss(const std::string& workspace, const std::string& flags) const {
    const Outcome outcome = TrainIn(workspace, flags + " --set validation_split=0.4 --json");
    return nlohmann::json::parse(outcome.out).at("val").at("loss");
  }
};
LAMINA_ON_EACH_DEVICE(LengthBuckets);

TEST_P(LengthBuckets, AreUsedOnlyWherePaddingCannotMatter) {
  EXPECT_THAT(BucketsOf(ClassifierJob()), ElementsAre(8, 16, 24, 32));
  for (const char* pooling : {"type: kReduce reduce_conf { axis: 1 }", "type: kReLU",
                              "type: kFormula formula_conf { expression: 'mean(x, 1)' }"}) {
    EXPECT_THAT(BucketsOf(TextJob("bert", R"(column: "text" label_column: "mood")",
                                  fmt::format(R"(
      layer {{ name: "pool" {} }}
      layer {{ name: "scores" type: kInnerProduct innerproduct_conf {{ num_output: 2 }} }}
      layer {{ name: "loss" type: kSoftmaxLoss }})",
                                              pooling))),
                ElementsAre())
        << pooling;
  }
}

TEST_P(LengthBuckets, TrainAndScoreAsFullRowsDo) {
  for (const std::string& job : {ClassifierJob(), LanguageModelJob()}) {
    WriteBytes("job.conf", job);
    const std::string in_order = "--set layer.data.store_conf.shuffle=false";
    EXPECT_NEAR(ValidationLoss("short", in_order),
                ValidationLoss("full", in_order + " --set layer.data.text_conf.buckets=false"),
                1e-5);
    EXPECT_TRUE(SameModels("short", "full"));
  }
}

TEST_P(LengthBuckets, ResumeExactly) {
  WriteBytes("job.conf", ClassifierJob());
  for (const std::string wraps : {"false", "true"}) {
    const std::string flags = "--set layer.data.store_conf.wrap=" + wraps;
    TrainIn("whole", flags + " --set train_steps=25");
    TrainIn("parts", flags + " --set train_steps=13");
    EXPECT_THAT(TrainIn("parts", flags + " --set train_steps=25 --resume").err,
                Not(HasSubstr("warning")));
    EXPECT_TRUE(SameModels("parts", "whole", 0));
  }
}

TEST_P(LengthBuckets, MatchOneProcessOnSeveralRanks) {
  for (const std::string& job : {ClassifierJob(), LanguageModelJob()}) {
    WriteBytes("job.conf", job);
    const double loss = ValidationLoss("one", "");
    for (const char* split : {"--ranks 2", "--set accumulation=3"}) {
      EXPECT_NEAR(ValidationLoss("many", split), loss, 1e-5) << split;
      EXPECT_TRUE(SameModels("many", "one")) << split;
    }
  }
}

}  // namespace
}  // namespace lamina::test
