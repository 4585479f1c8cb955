// Learns y = 2a - 3b + 1 from points in memory, and prints the weights that it found.
#include <iostream>
#include <vector>

#include "lamina/trainer.h"

namespace {

constexpr const char* kJob = R"(
  train_steps: 300
  updater { type: kSGD  momentum: 0.5  learning_rate { base_lr: 0.02 } }
  neuralnet {
    layer { name: "points"  type: kArrayInput  include: kTrain  store_conf { batchsize: 32 } }
    layer { name: "points"  type: kArrayInput  include: kVal    store_conf { batchsize: 100 } }
    layer { name: "line"    type: kInnerProduct  innerproduct_conf { num_output: 1 } }
    layer { name: "loss"    type: kMSELoss }
  })";

lamina::Dataset Points(int rows, uint64_t seed) {
  const lamina::Random random(seed);
  std::vector<float> features;
  std::vector<float> targets;
  for (int row = 0; row < rows; ++row) {
    const auto a = static_cast<float>(random.Fork(0).Normal(row));
    const auto b = static_cast<float>(random.Fork(1).Normal(row));
    features.insert(features.end(), {a, b});
    targets.push_back(2 * a - 3 * b + 1);
  }
  return {lamina::Blob::From({rows, 2}, features), lamina::Blob::From({rows, 1}, targets)};
}

}  // namespace

int main() try {
  using lamina::Phase;
  lamina::TrainerOptions options{.quiet = true};
  options.data[Phase::kTrain]["points"] = Points(1000, 1);
  options.data[Phase::kVal]["points"] = Points(200, 2);
  lamina::Trainer trainer(lamina::Job::FromText(kJob), options);

  while (!trainer.finished()) {
    trainer.Step(50);
    std::cout << "step " << trainer.step() << ": validation rmse "
              << trainer.Evaluate(Phase::kVal).values.at("rmse") << '\n';
  }

  std::cout.precision(2);
  for (const auto& [name, values] : trainer.params()) {
    std::cout << name << ':' << std::fixed;
    for (const float value : values.ToVector<float>()) std::cout << ' ' << value;
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
