// test/interop has the tests that need a browser or TensorBoard.
#include "report/curves.h"
#include "report/error_analysis.h"
#include "report/event_file.h"
#include "report/html.h"
#include "support/fixtures.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

using Reports = DeviceTest;
LAMINA_ON_EACH_DEVICE(Reports);

TEST_P(Reports, KeepNamesAsTextAndMoveWithTheirRun) {
  const Job job =
      ToyJob({R"(layer.data.store_conf.class_name="<script>","b\"'","c")", "layer.relu.name=<b>"});
  TrainHere(job);
  const std::string page = ReadBytes("runs/toy/report.html");
  EXPECT_THAT(page, Mentions("Confusion matrix", "Worst mistakes", "baseline", "&lt;script&gt;",
                             "fc1+&lt;b&gt;", "Finished at step 20"));
  EXPECT_THAT(page, testing::AllOf(Not(HasSubstr("\"<script>")), Not(HasSubstr("http"))));
  TrainHere(job);
  TrainHere(job, true);
  EXPECT_EQ(EventFile::In("runs/toy").size(), 1);
  EXPECT_EQ(EventFile::In("runs/toy/previous/1").size(), 1);
  EXPECT_EQ(ReadBytes("runs/toy/previous/1/report.html"), page);
  EXPECT_EQ(Shell("lamina report runs/toy runs/toy/previous/1 -o both.html").status, 0);
  EXPECT_THAT(ReadBytes("both.html"), Mentions("previous/1", "test accuracy"));
  EXPECT_THAT(Shell("lamina report runs").err, HasSubstr("no metrics.jsonl"));
}

TEST_P(Reports, CountWhatTheTestDoes) {
  const TrainResult result = TrainHere(ToyJob());
  PlannedJob planned(ToyJob(), {GetParam()});
  planned.ReadData();
  planned.Allocate();
  for (const auto& [name, blob] : planned.params().Named(planned.params().values()))
    blob.CopyFrom(WeightsOf(result.model).at(name));
  const ErrorAnalysis found =
      AnalyseErrors(*planned.net(Phase::kTest), 0, planned.ModelJob().proto()).value();
  EXPECT_EQ(found.classes.value().rows, 21);
  EXPECT_DOUBLE_EQ(found.classes.value().accuracy.value,
                   result.scores.at(Phase::kTest).values.at("accuracy"));
  EXPECT_NEAR(found.worst.size(), 21 * (1 - found.classes.value().accuracy.value), 1e-9);
}

TEST_P(Reports, SayThatARunFailed) {
  RunErrorOf([&] { TrainHere(ToyJob({"updater.learning_rate.base_lr=1e30"})); });
  EXPECT_THAT(ReadBytes("runs/toy/report.html"), HasSubstr("Failed at step"));
}

TEST(Curves, StaySmallAndKeepTheirSpikes) {
  Curves curves;
  for (int64_t step = 1; step <= 1'000'000; ++step)
    curves.Add({"train", step, {{"loss", step == 654'321 ? 99 : Random(0).Uniform(step)}}});
  const std::vector<Curves::Point> points = curves.Points()["loss"]["train"];
  EXPECT_THAT(points, testing::Contains(Curves::Point{654'321, 99}));
  EXPECT_EQ(points.back().first, 1'000'000);
  EXPECT_LT(html::Charts({{"", &curves}}).size(), 30'000);
}

}  // namespace
}  // namespace lamina::test
