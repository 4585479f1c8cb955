// What the tests of tables share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/log_redirect.h"
#include "job/parse.h"
#include "support/fixtures.h"
#include "table/findings.h"
#include "table/split.h"

namespace lamina::test {

using TextRows = std::vector<std::vector<std::string>>;

inline TableProto Settings(const std::string& text) {
  TableProto conf;
  EXPECT_FALSE(ParseText(text, conf)) << text;
  return conf;
}

// With the names first.
inline TextRows CellsOf(const std::string& path, const TableProto& conf = {},
                        int64_t block = Table::kWhole) {
  Table table(path, conf, block);
  CsvTokenizer tokenizer(table.layout().dialect);
  TextRows rows{table.names()};
  for (bool more = true; more; more = table.ReadMore()) {
    table.ReportFaults(false, "");
    for (int64_t row = 0; row < table.size(); ++row) {
      const Cells cells = table.CellsOf(row, tokenizer).first(table.names().size());
      rows.emplace_back(cells.begin(), cells.end());
    }
  }
  return rows;
}

class Tables : public FolderTest {
 protected:
  static TextRows Read(const std::string& bytes, const std::string& settings = "") {
    WriteBytes("t.csv", bytes);
    return CellsOf("t.csv", Settings(settings));
  }
  static std::shared_ptr<const TableData> Load(const std::string& bytes,
                                               const std::string& settings = "") {
    WriteBytes("t.csv", bytes);
    return LoadTable("t.csv", Settings(settings));
  }
  // The settings of a model that was trained on all of the table.
  static TableProto Trained(const std::string& bytes, const std::string& settings = "") {
    const auto data = Load(bytes, settings);
    TableProto conf = Settings(settings);
    *conf.mutable_found() = FindEncodings(*data, RowsFor(Phase::kTrain, *data, {}), conf);
    conf.clear_format();
    return conf;
  }
  static std::shared_ptr<const TableData> LoadFor(const TableProto& trained,
                                                  const std::string& bytes) {
    WriteBytes("new.csv", bytes);
    return LoadTable("new.csv", trained);
  }
  static std::string Lines(const std::string& header, int rows,
                           const std::function<std::string(int)>& line) {
    std::string text = header + '\n';
    for (int row = 0; row < rows; ++row) text += line(row) + '\n';
    return text;
  }

  // What was logged since the last call.
  std::string Said() {
    sink_.said.clear();
    return std::exchange(said_, {});
  }

 private:
  std::string said_;
  LogSink sink_{[this](bool warning, const std::string& line) {
    said_ += (warning ? "warning: " : "") + line + '\n';
  }};
  LogRedirect redirect_{&sink_};
};

}  // namespace lamina::test
