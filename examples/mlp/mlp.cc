// Builds a classifier, trains it on three spirals, and asks it about new points.
#include <cmath>
#include <iostream>
#include <numbers>
#include <vector>

#include "lamina/driver.h"
#include "lamina/predictor.h"

namespace {

constexpr int kArms = 3;

lamina::Dataset Spirals(int rows, uint64_t seed) {
  const lamina::Random random(seed);
  std::vector<float> points;
  std::vector<int32_t> arms;
  for (int row = 0; row < rows; ++row) {
    const double radius = 0.1 + random.Fork(0).Uniform(row);
    const double noise = 0.15 * random.Fork(1).Normal(row);
    const double angle = 2 * std::numbers::pi * row / kArms + 5 * radius + noise;
    points.push_back(static_cast<float>(radius * std::cos(angle)));
    points.push_back(static_cast<float>(radius * std::sin(angle)));
    arms.push_back(row % kArms);
  }
  return {lamina::Blob::From({rows, 2}, points), lamina::Blob::From({rows}, arms)};
}

lamina::Job Classifier(const std::vector<int>& hidden_widths) {
  lamina::Job job = lamina::Job::FromText(R"(
    name: "spirals"  epochs: 30  disp_freq: 500  validation_split: 0.2  validate_freq: 500
    updater { type: kAdam  learning_rate { type: kCosine  base_lr: 0.01 } }
    neuralnet { layer { name: "data"  type: kArrayInput  include: kTrain
                        store_conf { batchsize: 48 } } })");
  const auto add = [&](const std::string& name, lamina::LayerType type) {
    lamina::LayerProto* layer = job.proto().mutable_neuralnet()->add_layer();
    layer->set_name(name);
    layer->set_type(type);
    return layer;
  };
  for (size_t i = 0; i < hidden_widths.size(); ++i) {
    const std::string number = std::to_string(i + 1);
    add("fc" + number, lamina::kInnerProduct)
        ->mutable_innerproduct_conf()
        ->set_num_output(hidden_widths[i]);
    add("relu" + number, lamina::kReLU);
  }
  add("scores", lamina::kInnerProduct)->mutable_innerproduct_conf()->set_num_output(kArms);
  add("loss", lamina::kSoftmaxLoss);
  return job;
}

}  // namespace

int main() try {
  const lamina::TrainResult result =
      lamina::Train(Classifier({64, 64}), {.data = {{lamina::Phase::kTrain, Spirals(3000, 1)}}});
  std::cout << "validation accuracy " << result.scores.at(lamina::Phase::kVal).values.at("accuracy")
            << '\n';

  const lamina::Predictor predictor(result.model);
  const lamina::Blob probabilities = predictor.Predict(Spirals(kArms, 2).features);
  for (int arm = 0; arm < kArms; ++arm) {
    std::cout << "a new point on arm " << arm << ":";
    for (const float p : probabilities.Rows(arm, 1).ToVector<float>()) std::cout << ' ' << p;
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
