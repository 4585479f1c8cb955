#include "fit/test_rows.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/fail.h"
#include "base/file.h"
#include "base/log_redirect.h"
#include "report/error_analysis.h"
#include "report/predictions_csv.h"
#include "table/infer_kind.h"

namespace lamina::fit {
namespace {

std::vector<size_t> WorstMistakes(const TargetAnswers& own) {
  std::vector<double> badness;
  const ClassAnswers classes{own.values, own.labels};
  for (size_t i = 0; i < own.labels.size(); ++i) {
    const std::span<const float> scores = classes.ScoresOf(i);
    badness.push_back(
        BestOf(scores, own.decision_weights) == own.labels[i] ? 0 : 1 - scores[own.labels[i]]);
  }
  for (size_t i = 0; i < own.truths.size(); ++i)
    badness.push_back(std::abs(own.values[i] - own.truths[i]));
  return WorstOf(badness);
}

// The truth, and the answer.
std::vector<std::string> MistakeOf(const TargetAnswers& own, size_t i) {
  if (!own.classifies())
    return {fmt::format("{:.7g}", own.truths[i]), fmt::format("{:.7g}", own.values[i])};
  const std::span<const float> scores = ClassAnswers{own.values, own.labels}.ScoresOf(i);
  const int32_t answer = BestOf(scores, own.decision_weights);
  return {own.target.category(own.labels[i]),
          fmt::format("{} ({:.1f}%)", own.target.category(answer), 100 * scores[answer])};
}

// Some of the answers, as the model's outputs.
std::vector<Blob> OutputsOf(std::span<const ModelRunner::Output> described, const Answers& answers,
                            std::span<const size_t> which) {
  std::vector<Blob> outputs;
  for (const ModelRunner::Output& output : described) {
    const Blob& rows = outputs.emplace_back(output.row.Batched(std::ssize(which)));
    for (const TargetAnswers& own : answers.targets) {
      if (output.target == nullptr || output.target->name() != own.target.name()) continue;
      const std::vector<float>& values = output.is_quantiles() ? own.quantiles : own.values;
      float* to = rows.data<float>();
      for (const size_t i : which)
        to = std::copy_n(&values[i * output.row.size()], output.row.size(), to);
    }
  }
  return outputs;
}

// The ids come first, and the target, which the mistake shows, is left out.
std::vector<size_t> ColumnsToShow(const TableData& data, const std::string& target) {
  std::vector<size_t> columns;
  for (size_t c = 0; c < data.column_names.size(); ++c) {
    if (data.column_names[c] != target) columns.push_back(c);
  }
  std::ranges::stable_partition(columns, [&](size_t c) {
    const auto dropped = data.dropped.find(data.column_names[c]);
    return dropped != data.dropped.end() && dropped->second == kAnId;
  });
  return columns;
}

class TestRowWriter {
 public:
  TestRowWriter(std::span<const ModelRunner::Output> outputs, const Answers& answers,
                const TableData& data)
      : outputs_(outputs), answers_(answers), data_(data) {
    for (const TargetAnswers& own : answers.targets) {
      for (const size_t i : worst_.emplace_back(WorstMistakes(own))) kept_cells_[i];
    }
  }

  void Write(const std::filesystem::path& to, const TableProto& conf) {
    std::vector<size_t> all(answers_.rows.size());
    std::iota(all.begin(), all.end(), 0);
    const std::vector<std::string> taken = PredictionsCsv::NamesOf(outputs_);
    std::vector<std::string> names{"line"};
    for (const std::string& name : data_.column_names)
      names.push_back(name == "line" || std::ranges::count(taken, name) > 0 ? name + "_in_table"
                                                                            : name);
    AtomicFile file(to);
    PredictionsCsv csv(outputs_, names, [&](std::string_view text) { file.Write(text); });
    ReadCells(conf, std::move(all), [&](std::span<const size_t> which, const IdColumns& cells) {
      csv.Add(OutputsOf(outputs_, answers_, which), cells);
    });
    file.Commit();
  }

  void ReadMistakes(const TableProto& conf) {
    std::vector<size_t> worst;
    for (const auto& [answer, cells] : kept_cells_) worst.push_back(answer);
    ReadCells(conf, std::move(worst), [](std::span<const size_t>, const IdColumns&) {});
  }

  TextTable Mistakes(size_t target) const {
    const TargetAnswers& own = answers_.targets[target];
    const std::vector<size_t> shown = ColumnsToShow(data_, own.target.name());
    TextTable lines{{"line", "actual", "predicted"}};
    for (const size_t c : shown) lines[0].push_back(data_.column_names[c]);
    for (const size_t i : worst_[target]) {
      std::vector<std::string>& line = lines.emplace_back(MistakeOf(own, i));
      line.insert(line.begin(), std::to_string(LineOf(i)));
      for (const size_t c : shown) line.push_back(kept_cells_.at(i).at(c));
    }
    return lines;
  }

 private:
  int64_t LineOf(size_t answer) const { return data_.lines[answers_.rows[answer]]; }

  // Gives `take` the cells of those answers in the table's order, a block at a time.
  void ReadCells(const TableProto& conf, std::vector<size_t> wanted,
                 const std::function<void(std::span<const size_t>, const IdColumns&)>& take) {
    constexpr int64_t kBlockBytes = 4 << 20;
    std::ranges::sort(wanted, {}, [&](size_t i) { return answers_.rows[i]; });
    const Silence silence;  // It has all been said of this file.
    Table table(data_.path, conf, kBlockBytes);
    std::span<const size_t> left = wanted;
    for (bool more = true; more && !left.empty(); more = table.ReadMore()) {
      const IdColumns cells = CellsOf(table, left);
      take(left.first(cells[0].size()), cells);
      left = left.subspan(cells[0].size());
    }
    if (!left.empty()) Fail("{}: it has changed since it was read", data_.path);
  }

  // The lines and the cells of those first answers whose rows are in the table's block.
  IdColumns CellsOf(const Table& table, std::span<const size_t> wanted) {
    const size_t width = data_.column_names.size();
    IdColumns columns(1 + width);
    CsvTokenizer tokenizer(table.layout().dialect);
    for (int64_t row = 0; row < table.size() && !wanted.empty(); ++row) {
      if (table.LineOf(row) != LineOf(wanted[0])) continue;
      const Cells cells = table.CellsOf(row, tokenizer);
      columns[0].push_back(std::to_string(table.LineOf(row)));
      const auto kept = kept_cells_.find(wanted[0]);
      for (size_t c = 0; c < width; ++c) {
        columns[1 + c].emplace_back(c < cells.size() ? cells[c] : "");
        if (kept != kept_cells_.end()) kept->second.push_back(columns[1 + c].back());
      }
      wanted = wanted.subspan(1);
    }
    return columns;
  }

  std::span<const ModelRunner::Output> outputs_;
  const Answers& answers_;
  const TableData& data_;
  std::vector<std::vector<size_t>> worst_;                 // For each target.
  std::map<size_t, std::vector<std::string>> kept_cells_;  // Of those answers.
};

}  // namespace

std::vector<TextTable> WriteTestRows(const std::filesystem::path& to,
                                     std::span<const ModelRunner::Output> outputs,
                                     const Answers& answers, const TableData& data,
                                     const TableProto& conf) {
  TestRowWriter writer(outputs, answers, data);
  to.empty() ? writer.ReadMistakes(conf) : writer.Write(to, conf);
  std::vector<TextTable> mistakes;
  for (size_t t = 0; t < answers.targets.size(); ++t) mistakes.push_back(writer.Mistakes(t));
  return mistakes;
}

}  // namespace lamina::fit
