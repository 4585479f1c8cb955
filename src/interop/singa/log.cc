#include "interop/singa/log.h"

#include <fmt/format.h>

#include <array>

#include "job/net_spec.h"

namespace lamina {
namespace {

// A score of a layer, or the sum over its copies.
double ScoreOf(const Scores& scores, const std::string& layer, const std::string& name, int steps) {
  const std::string own = layer + "." + name;
  const auto found = scores.values.find(scores.values.contains(own) ? own : name);
  double sum = found == scores.values.end() ? 0 : found->second;
  bool copied = false;
  for (const auto& [key, value] : scores.values) {
    if (!key.ends_with("#" + own)) continue;
    sum += value;
    copied = true;
  }
  // A net of whole sequences has the sum of the losses, and the mean of the accuracies.
  return copied || name == "loss" ? sum : sum * steps;
}

}  // namespace

std::vector<std::string> SingaLines(const JobProto& job, Phase phase, int64_t step,
                                    const Scores& scores) {
  constexpr std::array kNames{"Train", "Validation", "Test"};
  const std::string head = fmt::format("{} @ step {}", kNames.at(static_cast<size_t>(phase)), step);
  const bool through_time = job.train_one_batch().alg() == kBPTT;
  std::vector<std::string> lines;
  if (through_time) lines.push_back(head + " ");
  if (!through_time && phase != Phase::kTrain) lines.push_back(head);
  for (const LayerProto& layer : job.neuralnet().layer()) {
    if (!InNet(layer, phase)) continue;
    const int steps = layer.has_unroll_len() ? layer.unroll_len() : job.neuralnet().unroll_len();
    const auto score = [&](const char* label, const char* name) {
      return fmt::format("{} = {:f}", label, ScoreOf(scores, layer.name(), name, steps));
    };
    std::string text;
    switch (layer.type()) {
      case kSoftmaxLoss:
      case kNLLLoss:
      case kSigmoidLoss:
        text = through_time ? score("accuracy", "accuracy") + ", " + score("Loss", "loss")
                            : score("Loss", "loss") + ", " + score("accuracy", "accuracy");
        break;
      case kCudnnSoftmaxLoss:
      case kEuclideanLoss:
      case kMSELoss:
        text = score("Loss", "loss");
        break;
      case kAccuracy:
        text = score("accuracy", "accuracy");
        break;
      case kRBMVis:
      case kRBM:
        text = score("Squared Error", "loss");
        break;
      default:
        if (!scores.values.contains(layer.name() + ".loss")) continue;
        text = score("Loss", "loss");
    }
    if (through_time) {
      lines[0] += text + ", ";
    } else {
      lines.push_back(fmt::format("{}  {}", phase == Phase::kTrain ? head : " ", text));
    }
  }
  // A plugin's loss, where it is the only one.
  if (lines.size() == (phase == Phase::kTrain ? 0 : 1) && !through_time &&
      scores.values.contains("loss")) {
    lines.push_back(fmt::format("{}Loss = {:f}", phase == Phase::kTrain ? head + "  " : "   ",
                                scores.values.at("loss")));
  }
  return lines;
}

}  // namespace lamina
