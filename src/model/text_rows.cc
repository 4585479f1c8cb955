#include "model/text_rows.h"

#include <algorithm>
#include <atomic>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "data/sniff.h"
#include "data/tokenizer/of_job.h"
#include "job/text_inputs.h"
#include "table/text_column.h"
#include "table/text_lines.h"

namespace lamina {
namespace {

constexpr int64_t kTextBlockBytes = 1 << 20;

// Gathers texts, and gives the sink their predictions a few thousand at a time.
class TextBatcher {
 public:
  TextBatcher(ModelRunner& model, size_t id_columns, const PredictionSink& sink)
      : model_(model), sink_(sink), ids_(id_columns) {}

  void AddLines(const std::string& path, const std::string& encoding) {
    TextLines file(path, encoding);
    int64_t count = 0;
    for (std::vector<std::string> lines; !(lines = file.Next(kTextBlockBytes)).empty();) {
      for (std::string& line : lines) {
        WarnIfEmpty(line, file.path(), ++count);
        Add(std::move(line));
      }
      EndBlock();
    }
    if (count == 0) Fail("{}: it holds no text", file.path());
  }

  void AddTable(const std::string& path, const TableProto& format,
                const std::vector<std::string>& id_names) {
    Table table(path, ExpectingTexts(format, TextColumnOf(model_)), kTextBlockBytes, true);
    const int column = table.Require(TextColumnOf(model_), "the texts");
    if (table.size() == 0) Fail("{}: it holds no rows", table.path());
    for (bool more = true; more; more = table.ReadMore()) {
      table.ReportFaults(format.skip_bad_rows(), "left without a prediction");
      IdColumns ids;
      for (const std::string& name : id_names)
        ids.push_back(IdsOf(table, table.Require(name, "--id")));
      std::vector<std::string> texts = TextsOf(table, column);
      for (int64_t row = 0; row < table.size(); ++row) {
        table.faults().contains(row) ? bad_rows_.push_back(std::ssize(texts_))
                                     : WarnIfEmpty(texts[row], table.path(), table.LineOf(row));
        for (size_t i = 0; i < ids.size(); ++i) ids_[i].push_back(std::move(ids[i][row]));
        Add(std::move(texts[row]));
      }
      EndBlock();
    }
  }

  void Flush() {
    if (texts_.empty()) return;
    const std::vector<Blob> outputs = PredictTexts(model_, std::exchange(texts_, {}));
    for (const int64_t row : std::exchange(bad_rows_, {})) BlankRow(outputs, row);
    sink_(outputs, std::exchange(ids_, IdColumns(ids_.size())));
  }

 private:
  void WarnIfEmpty(std::string_view text, const std::string& path, int64_t line) {
    if (Trimmed(text).empty() && !std::exchange(has_warned_, true))
      Warn("{}:{}: it has no text; it and any others like it still get a prediction", path, line);
  }

  void Add(std::string text) {
    constexpr size_t kMostTexts = 8192;
    texts_.push_back(std::move(text));
    if (texts_.size() % kMostTexts == 0) EndBlock();
  }

  // An output with steps has those of the longest text of all, and so must wait for all.
  void EndBlock() {
    if (std::ranges::none_of(model_.outputs(), &ModelRunner::Output::has_steps)) Flush();
  }

  ModelRunner& model_;
  const PredictionSink& sink_;
  std::vector<std::string> texts_;
  IdColumns ids_;
  std::vector<int64_t> bad_rows_;
  bool has_warned_ = false;
};

}  // namespace

bool TakesTexts(const ModelRunner& model) {
  return model.token_input() != nullptr && HasTokenizer(*model.token_input());
}

std::string TextColumnOf(const ModelRunner& model) {
  const TextProto& conf = model.token_input()->text_conf();
  return conf.has_column() ? conf.column() : "text";
}

std::vector<Blob> PredictTexts(ModelRunner& model, const std::vector<std::string>& texts) {
  const TextProto& conf = model.token_input()->text_conf();
  const std::shared_ptr<const Tokenizer> tokenizer = TokenizerOf(conf);
  std::vector<std::vector<int32_t>> rows(texts.size());
  std::atomic<bool> cuts = false;
  ParallelEach(std::ssize(texts), 1 << 10, [&](int64_t i) {
    auto [ids, is_cut] = tokenizer->EncodeAtMost(texts[i], conf.length());
    rows[i] = std::move(ids);
    if (is_cut) cuts = true;
  });
  if (cuts)
    NoteOnce("some texts are cut to {}, the model's length", Plural(conf.length(), "token"));
  int64_t steps = 1;
  for (const std::vector<int32_t>& row : rows) steps = std::max(steps, std::ssize(row));
  const Blob ids({std::ssize(rows), steps}, DType::kInt32);
  std::ranges::fill(ids.span<int32_t>(), kPaddingId);
  for (size_t i = 0; i < rows.size(); ++i)
    std::ranges::copy(rows[i], ids.data<int32_t>() + i * steps);
  return model.RunAll({ids});
}

void PredictTextFiles(ModelRunner& model, const std::vector<std::string>& paths,
                      const TableProto& format, const std::vector<std::string>& id_columns,
                      const PredictionSink& sink) {
  const bool asks_for_table =
      !id_columns.empty() || format.format().has_separator() || format.format().has_header();
  TextBatcher batcher(model, id_columns.size(), sink);
  for (const std::string& path : paths) {
    asks_for_table || IsTableName(path) || IsInMemory(path)
        ? batcher.AddTable(path, format, id_columns)
        : batcher.AddLines(path, format.format().encoding());
  }
  batcher.Flush();
}

}  // namespace lamina
