#include "report/error_analysis.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/machine.h"
#include "job/table_inputs.h"
#include "net/net_buckets.h"
#include "net/replayer.h"
#include "report/loss_kind.h"

namespace lamina {
namespace {

bool ComparesWithLabels(const Call& call) {
  return PicksOneClass(*call.node) || IsRegressionLoss(*call.node);
}

// Applies a softmax, unless the scores are probabilities already.
void Normalize(std::span<float> scores) {
  const auto [least, most] = std::ranges::minmax(scores);
  if (least >= 0 && std::abs(std::reduce(scores.begin(), scores.end()) - 1) < 1e-3F) return;
  float sum = 0;
  for (float& score : scores) sum += score = std::exp(score - most);
  for (float& score : scores) score /= sum;
}

size_t ScoringCallOf(const NeuralNet& net) {
  return std::ranges::find_if(net.plan().calls, ComparesWithLabels) - net.plan().calls.begin();
}

class ErrorAnalyser {
 public:
  ErrorAnalyser(const NeuralNet& net, const JobProto& model)
      : net_(net), node_(*net.plan().calls[ScoringCallOf(net)].node), input_(InputOf(model)) {}

  ErrorAnalysis Run(int64_t most_batches) {
    const int64_t memory = UsableMemory();
    const int64_t batches =
        std::min(net_.batches().per_epoch(), most_batches > 0 ? most_batches : INT64_MAX);
    int64_t batch = 0;
    for (; batch < batches && !HasEnough(memory); ++batch) Collect(batch, Score(batch));
    ErrorAnalysis result{.complete = batch == batches, .layer = node_.spec->name()};
    const Link scored = node_.spec->sources[0];
    for (const LayerSpec& layer : net_.plan().spec.layers) {
      if (layer.role == Role::kLoss && !layer.sources.empty() &&
          (layer.sources[0].layer != scored.layer || layer.sources[0].output != scored.output))
        result.other_losses.push_back(layer.name());
    }
    if (targets_.empty()) return result;
    Classifies() ? AnalyseClasses(result) : AnalyseRegression(result);
    AddImages(result.worst);
    return result;
  }

 private:
  const LayerProto& InputOf(const JobProto& model) const {
    const Plan& plan = net_.plan();
    return model.neuralnet().layer(
        plan.spec.Inputs()[std::max(plan.tensors[plan.Root(node_.sources[1])].input, 0)]->index);
  }
  bool Classifies() const { return !node_.declared.class_labels.empty(); }

  // The bytes allow for vectors that double as they grow, and for those that the analysis adds.
  bool HasEnough(int64_t memory) const {
    constexpr int64_t kMostScores = 10'000'000;
    constexpr int64_t kMostTargets = 1'000'000;
    constexpr int64_t kBytesAScore = 16;
    constexpr int64_t kBytesATarget = 128;
    const int64_t scores = std::ssize(scores_);
    const int64_t targets = std::ssize(targets_);
    return scores >= kMostScores || targets >= kMostTargets ||
           kBytesAScore * scores + kBytesATarget * targets > memory / 2;
  }

  void RunBatch(Replayer& replayer, int64_t batch) const {
    replayer.Run(batch, batch + 1,
                 [&](int64_t index) { return StepRecord{net_.batches().At(index)}; });
  }

  // Runs the net up to the layer that scores it, and returns that layer's blobs.
  const Bindings& Score(int64_t batch) {
    const NeuralNet& net = net_.For(batch);
    const size_t scoring_call = ScoringCallOf(net);
    if (!replayers_.contains(&net)) {
      std::vector<Op> ops;
      for (size_t i = 0; i < scoring_call; ++i) {
        if (net.plan().calls[i].node->spec->role != Role::kOutput) ops.push_back(net.ops()[i]);
      }
      replayers_.try_emplace(&net, ops, net.device(), false);
    }
    RunBatch(replayers_.at(&net), batch);
    return net.bindings()[scoring_call];
  }

  // Where a row has several labels, each one's scores lie together.
  void Collect(int64_t batch, const Bindings& blobs) {
    const Batches& all = net_.batches();
    const int64_t rows = std::min(all.batch_size, all.rows - batch * all.batch_size);
    std::vector<float> scores = blobs.sources[0]->Rows(0, rows).ToVector<float>();
    const std::vector<double> targets = blobs.sources[1]->Rows(0, rows).ToVector<double>();
    const size_t width = scores.size() / targets.size();
    each_row_ = std::ssize(targets) / rows;
    for (size_t i = 0; i < targets.size(); ++i) {
      if (Classifies() && node_.declared.class_labels[0].ignored == targets[i]) continue;
      const std::span<float> own = std::span(scores).subspan(i * width, width);
      if (Classifies()) Normalize(own);
      scores_.insert(scores_.end(), own.begin(), own.end());
      targets_.push_back(targets[i]);
      rows_.push_back(EvaluatedRow(net_, batch, static_cast<int64_t>(i) / each_row_));
    }
  }

  void AnalyseClasses(ErrorAnalysis& result) const {
    const size_t count = scores_.size() / targets_.size();
    std::vector<std::string> names(input_.store_conf().class_name().begin(),
                                   input_.store_conf().class_name().end());
    if (names.size() != count) names.clear();
    while (names.size() < count) names.push_back(std::to_string(names.size()));
    const std::vector<int32_t> labels(targets_.begin(), targets_.end());
    std::vector<int64_t> sizes(count);
    for (const int32_t label : labels) ++sizes[label];
    const TableFindingsProto& table = input_.table_conf().found();
    const auto usual =
        static_cast<int32_t>(table.has_target() ? static_cast<int64_t>(table.target().fill())
                                                : std::ranges::max_element(sizes) - sizes.begin());
    result.classes = ScoreClasses(scores_, labels, names, usual);
    result.curves = CurvesOf({scores_, labels}, result.classes->positive);
    const auto scores_of = [&](size_t i) { return std::span(scores_).subspan(i * count, count); };
    std::vector<double> badness;
    for (size_t i = 0; i < labels.size(); ++i)
      badness.push_back(std::ranges::max(scores_of(i)) - scores_of(i)[labels[i]]);
    for (const size_t i : WorstOf(badness)) {
      result.worst.push_back({rows_[i], targets_[i], static_cast<double>(BestOf(scores_of(i))),
                              std::ranges::max(scores_of(i))});
    }
  }

  void AnalyseRegression(ErrorAnalysis& result) {
    const Plan& plan = net_.plan();
    const bool scaled = input_.table_conf().found().has_target() &&
                        plan.tensors[plan.Root(node_.sources[1])].labels;
    const FoundColumnProto& target =
        scaled ? input_.table_conf().found().target() : FoundColumnProto::default_instance();
    std::vector<double> badness;
    for (size_t i = 0; i < targets_.size(); ++i) {
      scores_[i] = static_cast<float>(scores_[i] * ScaleOf(target) + OffsetOf(target));
      targets_[i] = targets_[i] * ScaleOf(target) + OffsetOf(target);
      badness.push_back(std::abs(scores_[i] - targets_[i]));
    }
    const double mean =
        std::reduce(targets_.begin(), targets_.end()) / static_cast<double>(targets_.size());
    result.regression = ScoreRegression(scores_, targets_, scaled ? target.mean() : mean);
    result.sample = SampleToDraw(scores_, targets_);
    for (const size_t i : WorstOf(badness))
      result.worst.push_back({rows_[i], targets_[i], scores_[i], 0});
  }

  // Flat rows are pictures if they came as bytes, are not characters, and make a square.
  std::optional<Shape> ImageShape() const {
    constexpr int64_t kLeastSide = 8;
    const Declaration& declared = net_.plan().calls[0].node->declared;
    Shape row = declared.outputs[0].spec.shape.Row();
    const auto side = std::llround(std::sqrt(row.size()));
    const bool bytes =
        declared.sources[0].dtype == DType::kUInt8 && !input_.text_conf().has_vocabulary();
    if (row.rank() == 3 && (row[0] == 1 || row[0] == 3) && std::min(row[1], row[2]) > 1) return row;
    if (bytes && row.rank() == 2) return row.Batched(1);
    if (bytes && row.rank() == 1 && side * side == row.size() && side >= kLeastSide)
      return Shape{1, side, side};
    return std::nullopt;
  }

  void AddImages(std::vector<ErrorAnalysis::Mistake>& worst) const {
    const std::optional<Shape> shape = ImageShape();
    if (!shape || each_row_ > 1) return;
    Replayer replayer({net_.ops()[0]}, net_.device(), false);
    for (ErrorAnalysis::Mistake& mistake : worst) {
      RunBatch(replayer, mistake.row / net_.batches().batch_size);
      mistake.image = Blob::From(*shape, net_.bindings()[0]
                                             .outputs[0]
                                             ->Rows(mistake.row % net_.batches().batch_size, 1)
                                             .ToVector<float>());
    }
  }

  const NeuralNet& net_;
  const Node& node_;
  const LayerProto& input_;
  std::map<const NeuralNet*, Replayer> replayers_;  // For each length bucket.
  std::vector<float> scores_;
  std::vector<double> targets_;
  std::vector<int64_t> rows_;
  int64_t each_row_ = 1;
};

}  // namespace

html::Points SampleToDraw(std::span<const float> predictions, std::span<const double> targets) {
  constexpr size_t kMostDrawn = 1500;
  html::Points sample;
  for (size_t k = 0; k < std::min(targets.size(), kMostDrawn); ++k) {
    const size_t i = targets.size() > kMostDrawn ? Random(0).Bits(k) % targets.size() : k;
    sample.emplace_back(targets[i], predictions[i]);
  }
  return sample;
}

std::vector<size_t> WorstOf(const std::vector<double>& badness) {
  constexpr size_t kMostMistakes = 18;
  std::vector<size_t> order(badness.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t i) { return !(badness[i] > 0); });
  const auto end = order.begin() + static_cast<int64_t>(std::min(order.size(), kMostMistakes));
  std::ranges::partial_sort(order, end, std::greater<>(), [&](size_t i) { return badness[i]; });
  return {order.begin(), end};
}

bool AnalysesClasses(const Plan& plan) {
  const auto scoring_call = std::ranges::find_if(plan.calls, ComparesWithLabels);
  return scoring_call != plan.calls.end() && PicksOneClass(*scoring_call->node);
}

std::optional<ErrorAnalysis> AnalyseErrors(const NeuralNet& net, int64_t most_batches,
                                           const JobProto& model) {
  if (ScoringCallOf(net) == net.plan().calls.size()) return std::nullopt;
  return ErrorAnalyser(net, model).Run(most_batches);
}

}  // namespace lamina
