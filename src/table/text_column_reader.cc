// kTextInput with a `column`: a row for each text of a table, cut to `length` tokens and padded.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "data/row_reader.h"
#include "data/tokenizer/of_job.h"
#include "job/text_inputs.h"
#include "runtime/dispatch.h"
#include "table/cells.h"
#include "table/text_column.h"

namespace lamina {
namespace {

void WarnOfRowsLeftOut(const Table& table, const std::vector<int64_t>& lines, const char* lack) {
  if (lines.empty()) return;
  Warn("{}: left out {} with {}: {}", table.path(), Plural(std::ssize(lines), "row"), lack,
       ListOfLines(lines));
}

class TextColumnReader : public RowReader {
 public:
  void ReadRow(int64_t row, void* features, void* labels) const override {
    const Text& text = texts_[row];
    const auto write_padded = [&](size_t first, void* into) {
      const std::span<int32_t> all(static_cast<int32_t*>(into), spec_.features.shape[1]);
      std::fill(std::copy_n(text.ids.begin() + first, lengths_[row], all.begin()), all.end(),
                kPaddingId);
    };
    write_padded(0, features);
    if (!conf_.has_label_column()) return write_padded(1, labels);
    Dispatch<int32_t, float, double>(spec_.labels->dtype, [&]<class T>() {
      *static_cast<T*>(labels) = static_cast<T>(text.label);
    });
  }

  bool PrefersStreaming() const override {
    constexpr int64_t kManyBytes = 64 << 20;
    return conf_.buckets() || BytesOf(spec_) > kManyBytes;
  }

  std::span<const int32_t> Lengths() const override {
    return std::span(lengths_).first(conf_.buckets() ? lengths_.size() : 0);
  }

  void AddFindings(LayerProto& layer) const override {
    if (layer.text_conf().has_label_column() && layer.store_conf().class_name().empty())
      layer.mutable_store_conf()->mutable_class_name()->Add(classes_.begin(), classes_.end());
  }

 private:
  struct Text {
    std::vector<int32_t> ids;  // With no label_column, the last is only a label.
    double label = 0;
    bool is_cut = false;
  };

  DataSpec Describe(const LayerProto& layer, DType real) override {
    const StoreProto& store = layer.store_conf();
    if (!store.has_path()) Fail("it needs store_conf {{ path: \"...\" }}");
    if (store.has_label_path())
      Fail("a table holds its own labels; name their label_column, and leave label_path out");
    conf_ = layer.text_conf();
    if (conf_.begin() >= conf_.end())
      Fail("begin is {}, and must be below end, {}", conf_.begin(), conf_.end());
    Table table(store.path(), ExpectingTexts(layer.table_conf(), conf_.column()));
    ReadTexts(table, layer);
    conf_.clear_tokenizer_json();
    if (texts_.empty()) Fail("{}: no row is left", table.path());
    for (const Text& text : texts_)
      lengths_.push_back(static_cast<int32_t>(text.ids.size()) -
                         (conf_.has_label_column() ? 0 : 1));
    Summarize(table);
    const Shape shape{std::ssize(texts_), conf_.length()};
    return {{shape, DType::kInt32},
            !conf_.has_label_column() ? BlobSpec{shape, DType::kInt32}
            : conf_.targets()         ? BlobSpec{{shape[0], 1}, real}
                                      : BlobSpec{{shape[0]}, DType::kInt32}};
  }

  void ReadTexts(Table& table, const LayerProto& layer) {
    const int column = table.Require(conf_.column(), "the texts");
    TextLabels labels = conf_.has_label_column() ? ReadTextLabels(table, layer)
                                                 : TextLabels{std::vector<double>(table.size())};
    classes_ = std::move(labels.class_names);
    table.ReportFaults(layer.table_conf().skip_bad_rows(), "left out");
    const std::vector<std::string> cells = TextsOf(table, column);
    const auto share = [&](double part) {
      return static_cast<int64_t>(part * static_cast<double>(table.size()));
    };
    std::vector<int64_t> rows, empty, unlabelled;
    for (int64_t row = share(conf_.begin()); row < share(conf_.end()); ++row) {
      if (table.faults().contains(row)) continue;
      if (std::isnan(labels.values[row])) {
        unlabelled.push_back(table.LineOf(row));
      } else if (Trimmed(cells[row]).empty()) {
        empty.push_back(table.LineOf(row));
      } else {
        rows.push_back(row);
      }
    }
    WarnOfRowsLeftOut(table, unlabelled, "no label");
    WarnOfRowsLeftOut(table, empty, "no text");
    const std::shared_ptr<const Tokenizer> tokenizer = TokenizerOf(conf_);
    texts_.resize(rows.size());
    ParallelEach(std::ssize(rows), 1 << 10, [&](int64_t i) {
      texts_[i] = Tokenize(*tokenizer, cells[rows[i]]);
      texts_[i].label = labels.values[rows[i]];
    });
    // A lone token has no next one to learn.
    if (conf_.has_label_column()) return;
    const auto is_lone = [](const Text& text) { return text.ids.size() < 2; };
    std::vector<int64_t> lone;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (is_lone(texts_[i])) lone.push_back(table.LineOf(rows[i]));
    }
    WarnOfRowsLeftOut(table, lone, "no second token to learn");
    std::erase_if(texts_, is_lone);
  }

  Text Tokenize(const Tokenizer& tokenizer, std::string_view cell) const {
    const int64_t length = conf_.length();
    const bool labelled = conf_.has_label_column();
    auto [ids, is_cut] = tokenizer.EncodeAtMost(cell, labelled ? length : length + 1);
    is_cut = is_cut || std::ssize(ids) > length;
    if (!labelled && !is_cut && !ids.empty() && !conf_.end_id().empty() &&
        std::ranges::count(conf_.end_id(), ids.back()) == 0)
      ids.push_back(conf_.end_id(0));
    return {.ids = std::move(ids), .is_cut = is_cut};
  }

  void Summarize(const Table& table) const {
    const int64_t cut = std::ranges::count_if(texts_, &Text::is_cut);
    NoteOnce("{}: {} of up to {}{}{}", table.path(), Plural(std::ssize(texts_), "text"),
             Plural(std::ranges::max(lengths_), "token"),
             classes_.empty() ? "" : ", in " + Plural(std::ssize(classes_), "class"),
             cut == 0 ? "" : fmt::format("; that is `length`, which cuts {}", FormatCount(cut)));
  }

  TextProto conf_;
  std::vector<Text> texts_;
  std::vector<int32_t> lengths_;
  std::vector<std::string> classes_;
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<TextColumnReader>(kTextColumnReader, {}); }

}  // namespace lamina
