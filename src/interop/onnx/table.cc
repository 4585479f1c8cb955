// What table/encoder.h describes, as a graph. Each input is [batch, 1].
#include <cfloat>
#include <cmath>
#include <numeric>
#include <set>

#include "base/fail.h"
#include "base/log.h"
#include "base/unicode.h"
#include "interop/onnx/table.h"
#include "table/encoder.h"
#include "table/reading_rules.h"

namespace lamina::exporting {
namespace {

// A graph can neither fold case nor trim. So it knows each word in the usual cases, bare or with a
// space on one side, and in every way that the training file wrote it.
std::set<std::string> FormsOf(const std::vector<std::string>& words,
                              const FoundColumnProto& column) {
  std::set<std::string> forms(column.spelling().begin(), column.spelling().end());
  for (const std::string& word : words) {
    std::vector<std::string> cases = CaseForms(word);
    cases.push_back(word);
    for (const std::string& form : cases) forms.insert({form, ' ' + form, form + ' '});
  }
  return forms;
}

void WarnOfInput(const FoundColumnProto& column) {
  const double size = std::abs(column.mean()) + column.std();
  if (column.kind() == NUMBER &&
      (size > FLT_MAX / 8 || std::max<double>(size, FLT_MIN) * 0x1p-24 > 1e-4 * column.std())) {
    Warn(
        "column {} is too large, or varies too little beside its size, for an fp32 input, so "
        "answers may differ from predict's",
        Shown(column.name()));
  }
  if (column.has_utc_offset()) {
    Note("column {} takes times that are {:+g} hours from UTC", Shown(column.name()),
         column.utc_offset() / 60.0);
  }
}

class TableExporter {
 public:
  TableExporter(Graph& graph, const TableProto& table) : graph_(graph), table_(table) {}

  Value Run() {
    // All come first, so that no other value takes a column's name.
    std::vector<std::vector<Value>> inputs;
    for (const FoundColumnProto& column : table_.found().column()) {
      if (column.kind() == TEXT) {
        Fail(
            "column {} is free text, which ONNX has no operator to hash; to export, train a model "
            "that drops it",
            Shown(column.name()));
      }
      inputs.push_back(AddInputs(column));
    }
    for (auto own = inputs.begin(); const FoundColumnProto& column : table_.found().column()) {
      graph_.set_scope(column.name());
      WarnOfInput(column);
      const auto first = std::ssize(features_);
      Encode(column, *own++);
      for (Value& feature : std::span(features_).subspan(first)) {
        if (column.scale() != 1)
          feature = graph_.Op("Mul", {feature, graph_.Float(column.scale())});
      }
    }
    graph_.set_scope("statistics");
    for (const FoundStatisticsProto& statistics : table_.found().statistics())
      AddStatistics(statistics);
    const auto has_strings = [](const FoundColumnProto& column) {
      return column.kind() == CATEGORY || column.kind() == BOOLEAN;
    };
    if (RulesOf(table_) < 2 && std::ranges::any_of(table_.found().column(), has_strings)) {
      Warn(
          "the model does not record how its training file spelt each category, so the graph "
          "knows only the usual cases, with one space at most around them");
    }
    return graph_.Op("Concat", features_, {{"axis", int64_t{1}}});
  }

 private:
  std::vector<Value> AddInputs(const FoundColumnProto& column) {
    if (column.kind() != DATE)
      return {graph_.Input(
          column.name(), {1},
          column.kind() == NUMBER ? onnx::TensorProto::FLOAT : onnx::TensorProto::STRING)};
    std::vector<Value> parts;
    for (const char* part : {".year", ".month", ".day"})
      parts.push_back(graph_.Input(column.name() + part, {1}));
    if (column.has_time()) parts.push_back(graph_.Input(column.name() + ".hour", {1}));
    return parts;
  }

  void Encode(const FoundColumnProto& column, const std::vector<Value>& inputs) {
    const Value value = column.kind() == CATEGORY  ? LookUpCategory(column, inputs[0])
                        : column.kind() == BOOLEAN ? LookUpBoolean(column, inputs[0])
                        : column.kind() == DATE    ? WholeDays(inputs)
                                                   : WithoutCodes(inputs[0]);
    values_.push_back(value);
    const Value missing = graph_.Op("IsNaN", {value});
    if (column.kind() == CATEGORY) {
      if (OneHotWidth(column) > 0) AddOneHot(value, 0, OneHotWidth(column));
    } else {
      const Value exact =
          column.kind() == DATE ? ExactDays(inputs, value) : graph_.Cast(value, DType::kFloat64);
      AddNumber(column, graph_.Op("Where", {missing, graph_.Double(column.fill()), exact}), value);
    }
    if (column.kind() == DATE) AddCalendar(inputs, value);
    if (column.has_gaps())
      features_.push_back(
          graph_.Op("Where", {missing, graph_.Float(MarkOfMissing(column)), graph_.Float(0)}));
  }

  void AddStatistics(const FoundStatisticsProto& statistics) {
    constexpr double kUnknown = -1e12;  // Any key that it is part of is then negative.
    Value key = graph_.Double(0);
    for (const int c : statistics.column()) {
      const FoundColumnProto& column = table_.found().column(c);
      const Value& found = values_[c];
      const Value known = graph_.Op(
          "Where", {graph_.Op("Less", {found, graph_.Float(0)}), graph_.Float(kUnknown), found});
      const Value category = graph_.Op(
          "Where", {graph_.Op("IsNaN", {found}), graph_.Float(column.category_size()), known});
      key = graph_.Op("Add",
                      {graph_.Op("Mul", {key, graph_.Double(static_cast<double>(RadixOf(column)))}),
                       graph_.Cast(category, DType::kFloat64)});
    }
    const int64_t others = statistics.key_size();
    Ints keys(statistics.key().begin(), statistics.key().end());
    keys.push_back(-1);  // The lists must not be empty.
    Ints positions(keys.size());
    std::iota(positions.begin(), positions.end(), 0);
    const Value position =
        graph_.Op("LabelEncoder", {graph_.Cast(key, DType::kInt64)},
                  {{"keys_int64s", keys}, {"values_int64s", positions}, {"default_int64", others}});
    std::vector<float> table(statistics.value().begin(), statistics.value().end());
    table.insert(table.end(), statistics.otherwise().begin(), statistics.otherwise().end());
    const int64_t width = statistics.otherwise_size();
    features_.push_back(graph_.Reshape(
        graph_.Op("Gather", {graph_.Constant(Blob::From({others + 1, width}, table)), position}),
        {width}));
  }

  Value LookUp(const Value& text, const std::map<std::string, float>& values, float otherwise) {
    std::vector<std::string> keys;
    std::vector<float> numbers;
    for (const auto& [key, number] : values) {
      keys.push_back(key);
      numbers.push_back(number);
    }
    return graph_.Op(
        "LabelEncoder", {text},
        {{"keys_strings", keys}, {"values_floats", numbers}, {"default_float", double{otherwise}}});
  }

  // Each form gets the value that predict gives it.
  Value LookUpCategory(const FoundColumnProto& column, const Value& text) {
    std::vector<std::string> words{"NaN"};
    words.insert(words.end(), column.category().begin(), column.category().end());
    words.insert(words.end(), table_.missing().begin(), table_.missing().end());
    words.insert(words.end(), MissingWords().begin(), MissingWords().end());
    const CategoryIndex categories(column);
    const CellStyle style = AsTrained({}, column);
    const MissingCodes codes(table_);
    std::map<std::string, float> values;
    for (const std::string& form : FormsOf(words, column)) {
      const bool missing = CountsAsMissing(form, style) || codes.Has(form);
      const int32_t index = categories.Of(form);
      if (missing || index >= 0) values[form] = missing ? NAN : static_cast<float>(index);
    }
    return LookUp(text, values, -1);
  }

  Value LookUpBoolean(const FoundColumnProto& column, const Value& text) {
    std::vector<std::string> words;
    for (const bool truth : {false, true})
      words.insert(words.end(), BooleanWords(truth).begin(), BooleanWords(truth).end());
    std::map<std::string, float> values;
    for (const std::string& form : FormsOf(words, column)) {
      if (const std::optional<bool> truth = ParseBoolean(form)) values[form] = *truth ? 1 : 0;
    }
    return LookUp(text, values, NAN);
  }

  Value WithoutCodes(Value number) {
    for (const MissingCodes codes(table_); const double code : codes.numbers()) {
      number = graph_.Op(
          "Where", {graph_.Op("Equal", {number, graph_.Float(code)}), graph_.Float(NAN), number});
    }
    return number;
  }

  Value Affine(const Value& x, double factor, double shift) {
    return graph_.Op("Add", {graph_.Op("Mul", {x, graph_.Float(factor)}), graph_.Float(shift)});
  }
  Value Quotient(const Value& x, double divisor) {
    return graph_.Op("Floor", {graph_.Op("Div", {x, graph_.Float(divisor)})});
  }

  // Counting years from March puts each leap day last. fp32 holds every whole number on the way.
  Value WholeDays(const std::vector<Value>& date) {
    constexpr double kBefore1970 = 719'469;
    const Value early = graph_.Cast(graph_.Op("Less", {date[1], graph_.Float(3)}), DType::kFloat32);
    const Value year = graph_.Op("Sub", {date[0], early});
    const Value month = graph_.Op("Add", {date[1], Affine(early, 12, -3)});
    return graph_.Op("Sum", {Affine(year, 365, -kBefore1970), Quotient(year, 4),
                             graph_.Op("Neg", {Quotient(year, 100)}), Quotient(year, 400),
                             Quotient(Affine(month, 153, 2), 5), date[2]});
  }

  Value ExactDays(const std::vector<Value>& date, const Value& whole) {
    Value days = graph_.Cast(whole, DType::kFloat64);
    if (date.size() < 4) return days;
    return graph_.Op(
        "Add",
        {days, graph_.Op("Div", {graph_.Cast(date[3], DType::kFloat64), graph_.Double(24)})});
  }

  void AddCalendar(const std::vector<Value>& date, const Value& days) {
    const Value since_monday = Affine(days, 1, 3);
    AddOneHot(date[1], 1, 12);
    AddOneHot(graph_.Op("Sub", {since_monday, Affine(Quotient(since_monday, 7), 7, 0)}), 0, 7);
    if (date.size() > 3) AddOneHot(graph_.Op("Floor", {date[3]}), 0, 24);
  }

  void AddOneHot(const Value& number, int first, int count) {
    std::vector<float> choices(count);
    std::iota(choices.begin(), choices.end(), first);
    features_.push_back(
        graph_.Cast(graph_.Op("Equal", {number, graph_.Constant(Blob::From({count}, choices))}),
                    DType::kFloat32));
  }

  Value Share(const Value& x, const Value& from, const Value& span) {
    return graph_.Cast(graph_.Op("Div", {graph_.Op("Sub", {x, from}), span}), DType::kFloat32);
  }

  // For each bin, the fraction of it that lies below x.
  Value FractionsBelow(const Value& x, std::span<const double> edges) {
    const std::vector<double> lows(edges.begin(), edges.end() - 1);
    std::vector<double> spans;
    for (size_t i = 1; i < edges.size(); ++i) spans.push_back(edges[i] - edges[i - 1]);
    const Shape bins{std::ssize(lows)};
    const Value starts = graph_.Constant(Blob::From(bins, lows));
    const Value widths = graph_.Constant(Blob::From(bins, spans));
    return graph_.Op("Clip", {Share(x, starts, widths), graph_.Float(0), graph_.Float(1)});
  }

  // `given` is the input, and `x` that in fp64 with its gaps filled.
  void AddNumber(const FoundColumnProto& column, const Value& x, const Value& given) {
    const Value mean = graph_.Double(column.mean());
    const Value deviation = graph_.Double(column.std());
    const Value z = graph_.Op(
        "Clip", {Share(x, mean, deviation), graph_.Float(-kLargestZ), graph_.Float(kLargestZ)});
    const Value base = Affine(graph_.Op("Mul", {z, z}), 1 / (kLinearRange * kLinearRange), 1);
    features_.push_back(graph_.Op("Div", {z, graph_.Op("Sqrt", {graph_.Op("Sqrt", {base})})}));
    if (HasRank(column)) {
      const int64_t bins = column.rank_edge_size() - 1;
      const Value ones = graph_.Constant(Blob::From({bins, 1}, std::vector<float>(bins, 1)));
      features_.push_back(
          Affine(graph_.Op("MatMul", {FractionsBelow(x, AsSpan(column.rank_edge())), ones}),
                 kRankSpan / static_cast<double>(bins), -kRankSpan / 2));
    }
    if (column.has_mode()) {
      features_.push_back(
          graph_.Op("Where", {graph_.Op("Equal", {given, graph_.Float(column.mode())}),
                              graph_.Float(kMarkOfMode), graph_.Float(0)}));
    }
    if (column.edge_size() < 2) return;
    Value bins = FractionsBelow(x, AsSpan(column.edge()));
    std::vector<double> centres;
    for (int i = 0; i + 1 < column.edge_size(); ++i) centres.push_back(CentreOfBin(column, i));
    if (HasRank(column))
      bins = graph_.Op("Sub", {bins, graph_.Floats(Blob::From({std::ssize(centres)}, centres))});
    features_.push_back(bins);
  }

  Graph& graph_;
  const TableProto& table_;
  std::vector<Value> values_;  // Of each column: a number, or the position of a category.
  std::vector<Value> features_;
};

}  // namespace

Value ExportTable(Graph& graph, const TableProto& table) {
  return TableExporter(graph, table).Run();
}

}  // namespace lamina::exporting
