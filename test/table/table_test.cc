// Reading tables as people save them.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/unicode.h"
#include "job/net_spec.h"
#include "table/encoder.h"
#include "table/table_fixture.h"

namespace lamina::test {
namespace {

using Rows = TextRows;
using testing::NanSensitiveDoubleEq;
using testing::Optional;

std::string Utf16(const std::string& latin1, bool big_endian) {
  std::string bytes;
  for (const char c : latin1) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

TEST_F(Tables, AreTheSameHoweverTheyWereSaved) {
  const std::string plain = "n,größe,s\n1,\"a, b\",x\n2,c,y\n3,d,x\n";
  const std::string latin1 = ToLatin1(plain);
  for (const std::string& bytes : std::vector<std::string>{
           plain, "\xEF\xBB\xBF" + plain, latin1, "\xFF\xFE" + Utf16(latin1, false),
           "\xFE\xFF" + Utf16(latin1, true), Utf16(latin1, false), Gzip(plain),
           Gzip(plain.substr(0, 9)) + Gzip(plain.substr(9)),
           "n\tgröße\ts\r\n1\ta, b\tx\r\n2\tc\ty\r\n3\td\tx", "n;größe;s\r1;a, b;x\r2;c;y\r3;d;x\r",
           "sep=|\nn|größe|s\n1|a, b|x\n2|c|y\n3|d|x\n",
           "n  größe  s\n1  \"a, b\"  x\n 2  c  y\n 3  d  x\n",
           "'n','größe','s'\n1,'a, b','x'\n2,'c','y'\n3,'d','x'\n",
           " n , größe , s \n1 , \"a, b\" , x\n\n2, c, y\n,,\n3, d, x,\n\n",
           "\uFEFF\"n\",größe,s\n1,\"a, b\",x\n\uFEFF\"N\",größe,s\n2,c,y\n3,d,x\n",
           "Sales, by region\n\n# of 2020\n" + plain,
           "Sales,,\n,,\nn,größe,s\n1,\"a, b\",x\n\nPart 2,,\nn,größe,s\n2,c,y\n3,d,x\n"}) {
    EXPECT_EQ(Read(bytes),
              (Rows{{"n", "größe", "s"}, {"1", "a, b", "x"}, {"2", "c", "y"}, {"3", "d", "x"}}))
        << bytes;
  }
}

TEST_F(Tables, KeepWhatIsInsideQuotes) {
  EXPECT_EQ(Read("a,b\n\"x\"\"y\",\"1\n2\"\n5\" disk,\"q\\\"r\"\n\"\",\" s \"\n",
                 "format { header: true }"),
            (Rows{{"a", "b"}, {"x\"y", "1\n2"}, {"5\" disk", "q\"r"}, {"", " s "}}));
  const Rows escaped =
      Read("a,b\n\"say \\\"\"hi\\\"\", ok\",1\n\"5\\\"\",\"2\"\n", "format { header: true }");
  EXPECT_EQ(escaped, (Rows{{"a", "b"}, {"say \\\"hi\\\", ok", "1"}, {"5\"", "2"}}));
}

TEST_F(Tables, ReadAlikeInBlocks) {
  const std::string text =
      Lines("a,b", 40'000, [](int row) { return fmt::format("{},\"\xE9\r\n{}\"\r", row, row); });
  for (const std::string& bytes :
       {text, Gzip(text), Gzip(text.substr(0, 99)) + std::string(9, '\0') + Gzip(text.substr(99)),
        "\xFF\xFE" + Utf16(text, false)}) {
    const Rows whole = Read(bytes);
    EXPECT_EQ(whole.size(), 40'001);
    EXPECT_TRUE(CellsOf("t.csv", {}, 1000) == whole);
  }
}

TEST_F(Tables, HaveAHeaderOnlyIfTheFirstRowIsUnlikeTheRest) {
  EXPECT_THAT(Read("M,1,2\nF,3,4\nM,5,6\n")[0], ElementsAre("column 1", "column 2", "column 3"));
  EXPECT_THAT(Read("a,x\nb,x\na,y\n")[0], ElementsAre("column 1", "column 2"));
  EXPECT_THAT(Read("name,kind\nb,y\na,x\n")[0], ElementsAre("name", "kind"));
  EXPECT_THAT(Read("y,2019,2020,2021\n1,9,3,7\n0,4,4,1\n")[0],
              ElementsAre("y", "2019", "2020", "2021"));
  EXPECT_THAT(Read("a,a\n\"r1\",1,2\n\"r2\",3,4\n")[0], ElementsAre("column 1", "a", "a (2)"));
  EXPECT_THAT(Read("1,2\n3,4\n", "format { header: true }")[0], ElementsAre("1", "2"));
}

TEST_F(Tables, NameTheirBadRows) {
  const auto refusal = [](const std::string& bytes) {
    return ErrorOf([&] { Load(bytes, "target: \"y\""); });
  };
  const std::string good = "x,z,y\n1,2,a\n3,4,b\n5,6,a\n";
  EXPECT_THAT(refusal(good + "7,8\n"), Mentions("t.csv:5", "column 3", "--skip-bad-rows"));
  EXPECT_THAT(refusal(good + "7,8,a,9\n"), Mentions("t.csv:5", "4 cells"));
  EXPECT_THAT(refusal(good + "7,inf,a\n\n1e200,1,b\n"),
              Mentions("t.csv:5: column 2", "t.csv:7: column 1", "finite"));
  EXPECT_THAT(refusal("x,y\n1,1.5\n2,2.5\n3,3.5\n4,1e39\n"), Mentions("t.csv:5", "fp32"));
  EXPECT_THAT(refusal(good + "7,8,\"a\n1,2,b\n"), Mentions("t.csv:5", "quote"));
  EXPECT_THAT(refusal("xxx,zzz,yy\n1,2,3\n"), HasSubstr("did you mean \"yy\""));
  EXPECT_THAT(refusal(good + "z,x,y\n1,2,a\n"), Mentions("t.csv:5", "another order"));
  EXPECT_THAT(refusal("x,y\n0.5,a,late\n0.7,b,ok\n"), Mentions("t.csv:2", "3 cells"));
  EXPECT_THAT(refusal("pick,w,y\n\"1,2\",4.123,a\n\"1,3\",5.123,b\n"),
              Mentions("4.123", "--decimal"));
  EXPECT_THAT(refusal("x,y\n"), HasSubstr("no rows"));
  EXPECT_THAT(refusal(""), HasSubstr("no rows"));
  EXPECT_THAT(refusal("PK\x03\x04..."), Mentions("zip file", "cut short"));
  EXPECT_THAT(refusal(Gzip(good).substr(0, 20)), HasSubstr("cut short"));
  EXPECT_THAT(refusal("x;y\n1,234;a\n12,500;b\n"), Mentions("1,234", "--decimal"));
  EXPECT_THAT(Load(good + "7,8\n9,inf,a\n1,1,b\n", "target: \"y\" skip_bad_rows: true")->lines,
              ElementsAre(2, 3, 4, 7));
}

TEST(Cells, AreNumbersInEveryUsualForm) {
  for (const char* cell : {"-1234.5", "-1,234.50", "-1 234.5", "-1'234.5", "($1,234.50)",
                           "$-1234.5", "\u22121234.5 €", "-1.2345E+03", "-123450%"}) {
    EXPECT_THAT(ParseNumber(cell, {}), Optional(-1234.5)) << cell;
  }
  EXPECT_THAT(ParseNumber("1.234.567,5", {','}), Optional(1234567.5));
  EXPECT_THAT(ParseNumber("+12,34,567", {}), Optional(1234567));
  EXPECT_THAT(ParseNumber("07:30", {}), Optional(7.5));
  for (const char* cell :
       {"", "-", "1,5", "0,123", "14.6 9", "1.2.3", "--1", "nan", "12abc", "0x10", "1:75"})
    EXPECT_EQ(ParseNumber(cell, {}), std::nullopt) << cell;
  EXPECT_EQ(ParseNumber("0.7", {','}), std::nullopt);
}

TEST(Cells, HaveOneKeyInAnyCaseSpacingOrComposition) {
  EXPECT_EQ(KeyOf("CAF\u00C9\u00A0Noir"), KeyOf(" cafe\u0301 noir"));
  EXPECT_EQ(KeyOf("1.0"), KeyOf("1"));
  EXPECT_NE(KeyOf("cafe"), KeyOf("caf\u00E9"));
}

TEST(Cells, AreDatesInEveryUsualForm) {
  constexpr double kDay = 18321;  // 29 February 2020.
  for (const char* cell : {"2020-02-29", "2020/2/29", "29.02.2020", "29/2/20", "29 Feb 2020",
                           "29-FEB-20", "Saturday, February 29th, 2020", "20200229"}) {
    EXPECT_THAT(ParseDate(cell, {.day_first = true}), Optional(kDay)) << cell;
  }
  for (const char* cell :
       {"2020-02-29T18:00:00.000Z", "2020-02-29 18:00+01:00", "2/29/2020 6:00 PM"})
    EXPECT_THAT(ParseDate(cell, {}), Optional(kDay + 0.75)) << cell;
  for (const char* cell :
       {"2021-02-29", "29/2/2020", "May", "1.5", "1 2 2020", "2020-02-29 apples", "1.2.3"})
    EXPECT_EQ(ParseDate(cell, {}), std::nullopt) << cell;
}

// A row with a quote goes through the tokenizer and the library's parser, and others take a short
// cut.
TEST_F(Tables, ReadPlainRowsAsTheyDoQuotedOnes) {
  const auto cell = [](int row) {
    const Random random = Random(3).Fork(row);
    const double number = random.Normal(0) * std::pow(10, random.Bits(1) % 9);
    const std::array forms{fmt::format("{:.{}f}", number, random.Bits(2) % 12),
                           fmt::format("{:e}", number), fmt::format(" {} ", number),
                           std::string("NA"), std::string("-")};
    return forms[row % 11 < 5 ? row % 11 : 0];
  };
  const auto plain = Load(Lines("a,b\r", 9000, [&](int row) {
                       return cell(row) + "," + cell(row + 1) + "\r";
                     }))->features;
  const auto quoted = Load(Lines("a,b", 9000, [&](int row) {
                        return "\"" + cell(row) + "\"," + cell(row + 1);
                      }))->features;
  for (const int c : {0, 1})
    EXPECT_THAT(plain.at(c).values.ToVector(),
                testing::Pointwise(NanSensitiveDoubleEq(), quoted.at(c).values.ToVector()));
}

TEST_F(Tables, InferTheirColumns) {
  const auto data = Load(
      Lines("id;code;note;same;price;when;ok;zip;y", 100,
            [](int row) {
              return fmt::format("{0};K{0}x;remark number {0};7;{1};{2:02}/01/2020;{3};0{4};{5}",
                                 row + 1, row == 3 ? "oops" : fmt::format("1.00{},5", row % 7),
                                 row % 28 + 1, row % 3 == 0 ? "TRUE" : "no", 1000 + row % 4,
                                 row % 2 == 0   ? "Not fire"
                                 : row % 4 == 1 ? "fire"
                                                : "FIRE ");
            }),
      "target: \"9\"");
  const TableFindingsProto found = FindEncodings(*data, RowsFor(Phase::kTrain, *data, {}), {});
  using testing::Pair;
  EXPECT_THAT(DroppedColumns(*data, found),
              ElementsAre(Pair("id", "an id"), Pair("code", "an id"), Pair("note", "free text"),
                          Pair("same", "a constant")));
  std::vector<ColumnKind> kinds;
  for (const FoundColumnProto& column : found.column()) kinds.push_back(column.kind());
  EXPECT_THAT(kinds, ElementsAre(NUMBER, DATE, BOOLEAN, CATEGORY));
  EXPECT_EQ(data->features[1].values[2], 1002.5);
  EXPECT_TRUE(std::isnan(data->features[1].values[3]));
  EXPECT_EQ(data->features[2].values[1], data->features[2].values[0] + 1);
  EXPECT_THAT(found.target().category(), ElementsAre("fire", "Not fire"));
}

TEST_F(Tables, KeepColumnsThatOnlyLookOdd) {
  const auto data =
      Load("Exported,2024-01-01,,,,,\n" +
               Lines("AMOUNT_PAID,hhmm,clock,lab,rain,side,y", 40,
                     [](int row) {
                       return fmt::format("{},{:02}{},{}:{} PM,{},{},{},{}", row * row, row % 24,
                                          row + 10, row % 12 + 1, row + 10,
                                          row % 4 == 0 ? std::array{"<0.1", ">100", "neg"}[row % 3]
                                                       : std::to_string(row * 7),
                                          row == 1 ? "T" : std::to_string(row * 0.01),
                                          row % 2 == 0 ? "N" : "F", row % 2 == 0 ? "NA" : "EU");
                     }),
           "target: \"y\" exact_labels: true");
  std::vector<ColumnKind> kinds;
  for (const Column& column : data->features) kinds.push_back(column.kind);
  ASSERT_THAT(kinds, ElementsAre(NUMBER, NUMBER, NUMBER, NUMBER, NUMBER, CATEGORY));
  EXPECT_DOUBLE_EQ(data->features[2].values[20], 21.5);
  EXPECT_TRUE(std::isnan(data->features[4].values[1]));
  EXPECT_THAT(data->target()->spellings, ElementsAre("NA", "EU"));
}

TEST_F(Tables, AreEncodedFromTheirTrainingRowsAlone) {
  const auto data =
      Load("x,c\n0,a\n2,A\n,b\n4,a\n1000,new\n", "column { name: \"c\" kind: CATEGORY }");
  const TableFindingsProto found =
      FindEncodings(*data, std::vector<int64_t>{0, 1, 2, 3}, Settings("bins: 2"));
  const TableEncoder encoder(found, data->features);
  const auto row = [&](int64_t index) {
    std::vector<double> features(encoder.width(), 9);
    encoder.Encode(index, features.data());
    return features;
  };
  using testing::DoubleNear;
  EXPECT_THAT(row(0), ElementsAre(DoubleNear(-std::sqrt(1.5) / std::pow(1 + 1.5 / 9, 0.25), 1e-12),
                                  0, 0, 0, 1, 0));
  EXPECT_THAT(row(2), ElementsAre(0, 1, 0, 1, 0, 1));
  EXPECT_THAT(row(4), ElementsAre(DoubleNear(42.8, 0.1), 1, 1, 0, 0, 0));
}

TEST_F(Tables, AreSplitByClassByTimeOrByGroup) {
  const std::string text = Lines("t,g,y", 100, [](int row) {
    return fmt::format("{},g{},{}", (99 - row) / 2, row % 10, row < 20 ? "rare" : "usual");
  });
  const auto parts = [&](const std::string& more) {
    const std::string settings = "target: \"y\" split { test: 0.2 validation: 0.25 " + more + " }";
    const auto data = Load(text, settings);
    std::map<Phase, std::vector<int64_t>> rows;
    std::multiset<int64_t> all;
    for (const Phase phase : kPhases) {
      rows[phase] = RowsFor(phase, *data, Settings(settings).split());
      all.insert(rows[phase].begin(), rows[phase].end());
    }
    EXPECT_EQ(all.size(), 100);
    EXPECT_EQ(std::set(all.begin(), all.end()).size(), 100);
    EXPECT_EQ(rows[Phase::kTest].size(), 20);
    return rows;
  };
  EXPECT_THAT(parts("")[Phase::kTest], testing::Contains(testing::Lt(20)).Times(4));
  EXPECT_EQ(parts("fold: 1")[Phase::kTest], parts("")[Phase::kTest]);
  EXPECT_NE(parts("fold: 1")[Phase::kVal], parts("")[Phase::kVal]);
  EXPECT_NE(parts("seed: 1")[Phase::kTest], parts("")[Phase::kTest]);
  EXPECT_THAT(parts("by_time: \"t\"")[Phase::kTest],
              testing::AllOf(Not(testing::IsEmpty()), testing::Each(testing::Lt(20))));
  std::set<int64_t> groups;
  for (auto rows = parts("by_group: \"g\""); const int64_t row : rows[Phase::kTest])
    groups.insert(row % 10);
  EXPECT_EQ(groups.size(), 2);
}

TEST_F(Tables, OfCsvSpectrumAndOfEachEncodingAreRead) {
  const fs::path data = SharedOrSkip("data/csv-spectrum");
  if (data.empty()) return;
  int read = 0;
  for (const fs::path& path : fs::directory_iterator(data / "csvs")) {
    const Rows rows = CellsOf(path);
    ++read;
    if (path.stem() == "location_coordinates") continue;  // Its JSON is wrong.
    nlohmann::json objects = nlohmann::json::array();
    for (size_t r = 1; r < rows.size(); ++r) {
      for (size_t c = 0; c < rows[0].size(); ++c) objects[r - 1][rows[0][c]] = rows[r][c];
    }
    EXPECT_EQ(objects, nlohmann::json::parse(
                           ReadBytes(data / "json" / path.filename().replace_extension("json"))))
        << path;
  }
  EXPECT_EQ(read, 12);
  for (const auto& [name, last] : std::map<std::string, std::string>{{"test_latin1", "©"},
                                                                     {"test_utf16_big", "ʤ"},
                                                                     {"test_utf16_little", "ʤ"},
                                                                     {"test_utf8_bom", "ʤ"},
                                                                     {"mac_newlines", "6"}}) {
    const Rows rows = CellsOf(data / "../csv-encodings" / (name + ".csv"));
    EXPECT_EQ(rows.size(), 3) << name;
    EXPECT_EQ(rows.back().back(), last) << name;
  }
}

}  // namespace
}  // namespace lamina::test
