#include "fit/evaluation.h"

#include <algorithm>

#include "job/table_inputs.h"
#include "model/model_runner.h"
#include "model/test_job.h"
#include "table/encoder.h"
#include "table/split.h"

namespace lamina {
namespace {

class ErrorAnalyser {
 public:
  ErrorAnalyser(ModelRunner& model, const Feed& feed)
      : model_(model), feed_(feed), found_(model.table()->found()) {}

  decltype(Evaluation::card) Score(std::span<const int64_t> groups) {
    constexpr int64_t kRowsAtOnce = 8192;
    std::vector<float> predictions;
    std::vector<double> targets;
    for (int64_t first = 0; first < feed_.rows(); first += kRowsAtOnce) {
      const Dataset part =
          Read(std::min(kRowsAtOnce, feed_.rows() - first), [&](int64_t i) { return first + i; });
      std::ranges::copy(model_.Run({part.features}).span<float>(), std::back_inserter(predictions));
      std::ranges::copy(TargetsOf(part), std::back_inserter(targets));
    }
    if (!Classifies()) return ScoreRegression(predictions, targets, found_.target().mean(), groups);
    return ScoreClasses(predictions, std::vector<int32_t>(targets.begin(), targets.end()),
                        model_.class_names(), static_cast<int32_t>(found_.target().fill()), groups);
  }

  // On a sample of the rows, or on few rows several times over.
  std::vector<Evaluation::Importance> RankColumns() {
    constexpr int64_t kMostRuns = 60'000;
    const int64_t count = std::clamp<int64_t>(kMostRuns / found_.column_size(), 100, 4000);
    const int64_t laps = std::max<int64_t>(count / feed_.rows(), 1);
    const Dataset sample =
        laps > 1 || feed_.rows() < count
            ? Read(laps * feed_.rows(), [&](int64_t i) { return i % feed_.rows(); })
            : Read(count, [&](int64_t i) { return i * feed_.rows() / count; });
    const std::vector<double> targets = TargetsOf(sample);
    const double whole = ErrorOf(sample.features, targets);
    std::vector<Evaluation::Importance> ranked;
    int64_t begin = 0;
    for (const FoundColumnProto& column : found_.column()) {
      ranked.push_back(
          {column.name(),
           ErrorOf(Shuffled(sample.features, begin, WidthOf(column)), targets) - whole});
      begin += WidthOf(column);
    }
    std::ranges::stable_sort(ranked, std::greater<>(), &Evaluation::Importance::loss_of_score);
    return ranked;
  }

 private:
  bool Classifies() const { return found_.target().kind() == CATEGORY; }

  Dataset Read(int64_t count, const std::function<int64_t(int64_t)>& row) const {
    Dataset part = AllocateRows(feed_.spec(), count);
    feed_.ReadRows(row, part);
    return part;
  }

  std::vector<double> TargetsOf(const Dataset& data) const {
    std::vector<double> targets = data.labels.ToVector<double>();
    for (double& target : targets) target = target * found_.target().std() + found_.target().mean();
    return targets;
  }

  double ErrorOf(const Blob& features, const std::vector<double>& targets) {
    const Blob predictions = model_.Run({features});
    if (!Classifies()) return ScoreRegression(predictions.span<float>(), targets, 0).rmse.value;
    double wrong = 0;
    for (int64_t row = 0; row < std::ssize(targets); ++row)
      wrong += BestOf(predictions.Rows(row, 1).span<float>()) == targets[row] ? 0 : 1;
    return wrong / static_cast<double>(targets.size());
  }

  static Blob Shuffled(const Blob& features, int64_t begin, int64_t width) {
    Blob shuffled(features.spec());
    shuffled.CopyFrom(features);
    const int64_t size = SizeOf(features.dtype());
    const auto at = [&](int64_t row) {
      return static_cast<std::byte*>(shuffled.raw()) + (row * features.shape()[1] + begin) * size;
    };
    for (int64_t row = features.shape()[0] - 1; row > 0; --row) {
      std::swap_ranges(at(row), at(row) + width * size,
                       at(static_cast<int64_t>(Random(begin).Bits(row) % (row + 1))));
    }
    return shuffled;
  }

  ModelRunner& model_;
  const Feed& feed_;
  const TableFindingsProto& found_;
};

// The net may be any, so it need not predict the target in the usual way.
bool PredictsTarget(const ModelRunner& model) {
  if (model.table() == nullptr || !model.table()->found().has_target()) return false;
  const FoundColumnProto& target = model.table()->found().target();
  return target.kind() == NUMBER ? model.is_regression()
                                 : std::ssize(model.class_names()) == target.category_size() &&
                                       model.kind() != Prediction::Kind::kEachLabel;
}

// The group of each row that a table's test layer reads. Empty unless its split is by group.
std::vector<int64_t> GroupsOfTestRows(const LayerProto& input) {
  const TableProto& table = input.table_conf();
  if (!table.split().has_by_group() || InNet(input, Phase::kTrain)) return {};
  const std::shared_ptr<const TableData> data = LoadTable(input.store_conf().path(), table);
  std::vector<int64_t> groups = RowsFor(Phase::kTest, *data, table.split());
  for (int64_t& row : groups) row = static_cast<int64_t>(data->split_key->values[row]);
  return groups;
}

}  // namespace

Evaluation Evaluate(const std::filesystem::path& path, const TestOptions& options,
                    const TableProto& extra, bool ranks_columns) {
  if (TableOf(ReadModel(path).job.proto()) == nullptr) return {Test(path, options)};
  ModelRunner model(path, {options.device, "", options.overrides});
  if (!PredictsTarget(model)) return {Test(path, options, extra)};
  const NetSpec net = NetToTest(path, model.job(), options, extra);
  const Feed feed(*net.Inputs()[0], {.dtype = model.dtype()});  // Which keeps the table for Test.
  Evaluation evaluation{Test(path, options, extra)};
  ErrorAnalyser analyser(model, feed);
  evaluation.card = analyser.Score(GroupsOfTestRows(net.Inputs()[0]->conf));
  if (ranks_columns) evaluation.columns = analyser.RankColumns();
  return evaluation;
}

}  // namespace lamina
