// `lamina inspect`.
#include <nlohmann/json.hpp>

#include "cli/support.h"
#include "model/model_file.h"

namespace lamina::test {
namespace {

class Inspecting : public CpuCommandTest {
 protected:
  static nlohmann::json JsonOf(const std::string& model) {
    const Outcome outcome = Shell("lamina inspect --json " + model);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }
};

TEST_F(Inspecting, ShowsANetAndTheScoresOfItsOwnStep) {
  const TrainResult run = Train(ToyJob({"checkpoint_freq=7", "test_freq=7"}), {.device = "cpu"});
  const nlohmann::json json = JsonOf("runs/toy/model.safetensors");
  EXPECT_EQ(json["params"], run.params);
  EXPECT_EQ(json["inputs"][0]["shape"], nlohmann::json({6}));
  EXPECT_EQ(json["outputs"][0]["kind"], "probabilities");
  EXPECT_EQ(json["layers"][1]["params"], 6 * 12 + 12);
  EXPECT_EQ(json["scores"]["test"]["loss"], run.scores.at(Phase::kTest).values.at("loss"));

  const std::string checkpoint = "runs/toy/checkpoint/step7.safetensors";
  const nlohmann::json early = JsonOf(checkpoint);
  EXPECT_NEAR(early["scores"]["test"]["loss"],
              lamina::Test(checkpoint, {.device = "cpu"}).values.at("loss"), 1e-6);
  EXPECT_EQ(early["weights"].size(), 4);
  EXPECT_THAT(Shell("lamina inspect " + checkpoint).out,
              Mentions("after 7 steps", "kInnerProduct", "fc2.weight"));
}

TEST_F(Inspecting, GivesTheStatisticsOfWeightsAndNoScoresOfAnotherFile) {
  ModelFile model = ReadModel(Train(ToyJob(), {.device = "cpu"}).model);
  model.tensors["fc2.bias"] = Blob::From({3}, std::vector<float>{-1, 0, 4});
  WriteModel("runs/toy/edited.safetensors", model);
  const nlohmann::json json = JsonOf("runs/toy/edited.safetensors");
  EXPECT_TRUE(json["scores"].empty());
  const nlohmann::json& bias = json["weights"][2];
  EXPECT_EQ(bias["name"], "fc2.bias");
  for (const auto& [name, value] : std::map<std::string, double>{
           {"mean", 1}, {"std", std::sqrt(14.0 / 3)}, {"min", -1}, {"max", 4}, {"zeros", 1.0 / 3}})
    EXPECT_NEAR(bias[name], value, 1e-12) << name;
}

TEST_F(Inspecting, ShowsATablesColumnsAndRefusesWhatIsNoModel) {
  const fs::path stored = SourceFolder() / "test/formats/1/table";
  EXPECT_THAT(Shell("lamina inspect " + (stored / "model.safetensors").string()).out,
              Mentions("\"colour\"", "category", "\"born\"", "date"));
  const Outcome refused = Shell("lamina inspect " + (stored / "new.csv").string());
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("new.csv"));
}

}  // namespace
}  // namespace lamina::test
