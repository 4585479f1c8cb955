// Tables that are not delimited text.
#include <fmt/format.h>

#include "job/parse.h"
#include "support/fixtures.h"
#include "support/samples.h"
#include "support/zip.h"
#include "table/table_data.h"

namespace lamina::test {
namespace {

class TableFormats : public FolderTest {
 protected:
  using Grid = std::vector<std::vector<std::string>>;

  // With the names first.
  static Grid Read(const std::string& path, const std::string& settings = "") {
    TableProto conf;
    EXPECT_FALSE(ParseText(settings, conf));
    const Table table(path, conf, 64);
    table.ReportFaults(false, "");
    CsvTokenizer tokenizer(table.layout().dialect);
    Grid grid{table.names()};
    for (int64_t row = 0; row < table.size(); ++row) {
      const Cells cells = table.CellsOf(row, tokenizer);
      grid.emplace_back(cells.begin(), cells.end());
    }
    return grid;
  }
  static Grid ReadBytesAs(const std::string& name, const std::string& bytes,
                          const std::string& settings = "") {
    WriteBytes(name, bytes);
    return Read(name, settings);
  }
  static std::string Refusal(const std::string& name, const std::string& bytes) {
    return ErrorOf([&] { ReadBytesAs(name, bytes); });
  }

  static fs::path TrainOn(const std::string& path, const std::string& settings = "") {
    const std::string text = fmt::format(
        R"(train_steps: 5 updater {{ type: kAdam learning_rate {{ base_lr: 0.1 }} }} neuralnet {{
          layer {{ name: "data" type: kTableInput include: kTrain store_conf {{ path: "{}" batchsize: 16 }}
                  table_conf {{ target: "kind" {} }} }}
          layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
          layer {{ name: "loss" type: kSoftmaxLoss }} }})",
        path, settings);
    return Train(Job::FromText(text, "job"), {.device = "cpu"}).model;
  }

  // Each must give the model of the CSV file, and that model must predict the same for each.
  static void ExpectSameAsCsv(const std::vector<std::string>& names) {
    fs::copy(TrainOn(SamplePath("same/pandas.csv")), "model");
    const auto predict = [](const std::string& name) {
      return Shell("lamina predict model --device cpu " + SamplePath("same/" + name)).out;
    };
    const std::string expected = predict("pandas.csv");
    ASSERT_EQ(std::ranges::count(expected, '\n'), 41);
    for (const std::string& name : names) {
      EXPECT_TRUE(Near(WeightsOf(TrainOn(SamplePath("same/" + name))), WeightsOf("model"), 0))
          << name;
      EXPECT_EQ(predict(name), expected) << name;
    }
  }
};

class ParquetTables : public TableFormats {
 protected:
  void SetUp() override {
    if (!fs::exists(BuildFolder() / "lib/lamina/parquet.so"))
      SkipUnlessRequired("LAMINA_REQUIRE_DATA",
                         "there is no Parquet module; run scripts/get-arrow.sh");
  }
};

TEST_F(TableFormats, SheetsAndJsonGiveTheModelThatCsvGives) {
  ExpectSameAsCsv({"openpyxl.xlsx", "xlsxwriter.xlsx", "polars.xlsx", "pandas.jsonl", "pandas.json",
                   "polars.jsonl", "python.jsonl"});
}

TEST_F(ParquetTables, GiveTheModelThatCsvGives) {
  ExpectSameAsCsv({"pandas.parquet", "pandas-indexed.parquet", "polars.parquet"});
}

TEST_F(ParquetTables, HaveEveryTypeOfColumn) {
  EXPECT_EQ(Read(SamplePath("kinds.parquet")),
            (Grid{{"long", "single", "double", "decimal", "coded", "bytes", "nothing", "day",
                   "time", "stamp", "zoned", "span", "place.x", "place.in.y", "list"},
                  {"9223372036854775809", "0.1", "12345678901", "-12.30", "b", "text", "",
                   "1969-12-31", "07:30:00", "2020-01-31 12:30:05", "2020-01-31 13:30:05+0100",
                   "26:00:00", "1", "True", ""},
                  {"", "", "-inf", "", "", "", "", "", "00:00:01.500000", "2020-02-01", "",
                   "-00:01:30", "", "", ""}}));
}

TEST_F(ParquetTables, KeepANamedIndexOfEvenSteps) {
  EXPECT_EQ(Read(SamplePath("years.parquet")),
            (Grid{{"year", "rain"}, {"1960", "7"}, {"1965", "3"}}));
}

TEST_F(ParquetTables, AreRefusedWhenCutShort) {
  const std::string whole = ReadBytes(SamplePath("kinds.parquet"));
  EXPECT_THAT(Refusal("t", whole.substr(0, whole.size() - 9)),
              Mentions("t: ", "Parquet", "cut short"));
  EXPECT_THAT(Refusal("t", Gzip(whole)), Mentions("Parquet", "gzipped"));
}

TEST_F(TableFormats, WithoutTheParquetModuleTheMessageNamesTheScript) {
  const Outcome outcome = Shell(
      fmt::format("mkdir lib && cp -a {0}/lib/*.so* lib && cp {0}/lamina copy && ./copy fit {1} "
                  "--target long",
                  BuildFolder().string(), SamplePath("kinds.parquet")));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, Mentions("Parquet", "scripts/get-arrow.sh"));
}

TEST_F(TableFormats, ASheetHasDatesTimesPaddedCodesAndMergedCells) {
  EXPECT_EQ(Read(SamplePath("kinds.xlsx")),
            (Grid{{"group", "time", "span", "zip", "share", "sum", "day"},
                  {"a", "07:30:00", "26:00:00", "00501", "0.125", "", "2020-01-31 12:30:05"},
                  {"a", "", "", "90210", "1e-07", "", "1900-02-28"}}));
  EXPECT_EQ(Read(SamplePath("kinds.xlsx"), "format { decimal: ',' }")[1][4], "0,125");
}

TEST_F(TableFormats, ASheetIsChosenByNameOrPosition) {
  const std::string path = SamplePath("kinds.xlsx");
  const auto first_name = [&](const std::string& sheet) {
    return Read(path, "format { header: true sheet: '" + sheet + "' }")[0][0];
  };
  EXPECT_EQ(first_name("data & MORE"), "group");
  EXPECT_EQ(first_name("2"), "secret");
  EXPECT_EQ(first_name("2024"), "only");
  EXPECT_EQ(Read(path, "format { header: true } found { format { sheet: '2024' } }")[0][0], "only");
  EXPECT_THAT(ErrorOf([&] { first_name("Empty"); }), HasSubstr("is empty"));
  EXPECT_THAT(Shell("lamina fit " + path + " --target zip --sheet Sheet1").err,
              Mentions("no sheet \"Sheet1\"", "\"Data & more\""));
  EXPECT_THAT(Shell("lamina fit " + path + " --target zip").err,
              Mentions("reading the sheet \"Data & more\"", "no result for 2 formulas", "F2"));
}

TEST_F(TableFormats, AFormulaGivesItsSavedResultAndNeverAPlaceholder) {
  const std::string day = "2020-01-31 12:30:05";
  EXPECT_EQ(Read(SamplePath("computed.xlsx")), (Grid{{"day", "result"}, {day, "2"}, {day, "0"}}));
  EXPECT_EQ(Read(SamplePath("uncomputed.xlsx")), (Grid{{"day", "result"}, {day, ""}, {day, ""}}));
}

TEST_F(TableFormats, ASheetMayHaveEveryFormOfCell) {
  WriteXlsx("t.xlsx",
            R"(<x:worksheet><x:sheetData>
      <x:row r="2"><x:c r="B2" t="s"><x:v>0</x:v></x:c><x:c t="s"><x:v>1</x:v></x:c>
        <x:c t="inlineStr"><x:is><x:r><x:t>in</x:t></x:r><x:r><x:t>line</x:t></x:r></x:is></x:c></x:row>
      <x:row><x:c r="B3"><x:v>1.1000000000000001</x:v></x:c><x:c t="e"><x:v>#N/A</x:v></x:c>
        <x:c t="str"><x:f>A1</x:f><x:v>a &amp; "b"</x:v></x:c></x:row>
      <x:row r="5"><x:c r="B5" s="1"><x:v>3</x:v></x:c><x:c s="2"><x:v>43861.999999999</x:v></x:c>
        <x:c t="b"><x:v>0</x:v></x:c></x:row>
      <x:row><x:c r="B6" s="3"><x:v>4</x:v></x:c><x:c t="d"><x:v>2020-03-01</x:v></x:c></x:row>
      </x:sheetData></x:worksheet>)",
            R"(<sst><si><t>東京</t><rPh><t>トウキョウ</t></rPh></si>
                    <si><r><t xml:space="preserve">a_x000A_</t></r><r><t>_x005F_x0041_</t></r></si></sst>)",
            R"(<s><numFmt numFmtId="164" formatCode="[Red]0 &quot;days&quot;"/>
                  <numFmt numFmtId="165" formatCode="[$-409]d\-mmm\-yy;@"/>
                  <numFmt numFmtId="166" formatCode="General\ \m"/>
                  <cellStyleXfs><xf numFmtId="14"/></cellStyleXfs>
                  <cellXfs><xf/><xf numFmtId="164"/><xf numFmtId="165"/><xf numFmtId="166"/></cellXfs></s>)");
  EXPECT_EQ(Read("t.xlsx"), (Grid{{"東京", "a\n_x0041_", "inline"},
                                  {"1.1", "#N/A", "a & \"b\""},
                                  {"3", "2020-02-01", "False"},
                                  {"4", "2020-03-01", ""}}));
}

TEST_F(TableFormats, ADamagedOrEndlessWorkbookIsRefused) {
  const auto refusal = [](const std::string& cells) {
    WriteXlsx("t.xlsx", "<w><row>" + cells + "</row></w>");
    return ErrorOf([] { Read("t.xlsx"); });
  };
  EXPECT_THAT(refusal("<c t='s'><v>7</v></c>"), Mentions("t.xlsx", "string \"7\""));
  EXPECT_THAT(refusal("<c r='ZZZZZZZZZZZZZZZZ1'/>"), HasSubstr("damaged"));
  EXPECT_THAT(refusal("<c>"), Mentions("sheet.xml is damaged"));
  EXPECT_THAT(refusal("<c r='A1'><v>1</v></c><c r='XFD1048576'><v>1</v></c>"),
              HasSubstr("unpacks to over 256"));
  EXPECT_THAT(Refusal("t.xlsx", ReadBytes(SamplePath("kinds.xlsx")).substr(0, 3000)),
              HasSubstr("cut short"));
}

TEST_F(TableFormats, JsonKeysMayComeLateNestedAndInAnyOrder) {
  const std::string lines = R"({"a": 1, "b": {"c": "NaN, \"x\""}, "l": [1, {"z": 2}], "n": NaN})"
                            "\r\n\n"
                            R"({"late": true, "n": -Infinity, "a": 123456789012345678901234})"
                            "\n";
  const Grid expected{{"a", "b.c", "l", "n", "late"},
                      {"1", "NaN, \"x\"", "", "NaN", ""},
                      {"123456789012345678901234", "", "", "-Infinity", "True"}};
  for (const std::string& bytes : {lines, "\xEF\xBB\xBF" + lines, Gzip(lines)})
    EXPECT_EQ(ReadBytesAs("t", bytes), expected);
  const Table table("t", {});
  EXPECT_EQ(table.LineOf(0), 1);
  EXPECT_EQ(table.LineOf(1), 3);
}

TEST_F(TableFormats, JsonThatHoldsNoRowsIsRefused) {
  const std::string cut = "{\"a\": 1}\n{\"a\": 2, \"b\n{\"a\": 3}\n";
  EXPECT_THAT(Refusal("t.jsonl", cut), Mentions("line 2", "--skip-bad-rows"));
  EXPECT_THAT(Refusal("t.jsonl", "// A note\n" + cut), HasSubstr("line 1 is not valid JSON"));
  EXPECT_THAT(ReadBytesAs("t.jsonl", cut, "skip_bad_rows: true"),
              ElementsAre(ElementsAre("a"), ElementsAre("1"), ElementsAre("3")));
  for (const char* json : {R"({"a":{"0":1,"1":2}})", R"({"columns":["a"],"data":[[1],[2]]})",
                           "[1,2]\n[3,4]\n", "[[1,2],[3,4]]", "{\n \"a\": 1\n}"})
    EXPECT_THAT(Refusal("t", json), HasSubstr("orient=\"records\"")) << json;
  EXPECT_THAT(ReadBytesAs("t", "[a],[b]\n1,2\n")[0], ElementsAre("[a]", "[b]"));
}

TEST_F(TableFormats, OthersAreRefusedByName) {
  const std::string arff = "% A note\n\n@Relation plants\n@attribute a real\n@data\n1,2\n3,4\n";
  EXPECT_THAT(Refusal("t", arff), HasSubstr("ARFF"));
  EXPECT_THAT(ReadBytesAs("t", arff, "format { skip_lines: 5 }").back(), ElementsAre("3", "4"));
  for (const char* libsvm : {"0 1:2.0 2:0.1\n1 1:0.1 2:1.6\n", "+1 3:1 11:1 \n-1\n-1 5:1 \n",
                             "# A note\n1,2 qid:3 0:1e-3 # x\n 4:2\n"})
    EXPECT_THAT(Refusal("t", libsvm), HasSubstr("libsvm")) << libsvm;
  EXPECT_THAT(ReadBytesAs("t", "1 07:30\n0 12:15\n").back(), ElementsAre("0", "12:15"));
  for (const auto& [member, name] : {std::pair("content.xml", "OpenDocument"),
                                     std::pair("t.csv", "unzip"), std::pair("x.npy", ".npz")}) {
    WriteZip("t.zip", {{member, "a"}});
    EXPECT_THAT(ErrorOf([] { Read("t.zip"); }), HasSubstr(name));
  }
}

TEST_F(TableFormats, OneHotTargetsAreToldHowToBecomeAClass) {
  std::string text = "x,is_a,is_b,is_c,flag\n";
  for (int i = 0; i < 30; ++i)
    text += fmt::format("{},{:d},{:d},{:d},{}\n", i * 7 % 11, i % 3 == 0, i % 3 == 1, i % 3 == 2,
                        i % 2);
  WriteBytes("t.csv", text);
  EXPECT_THAT(Shell("lamina fit t.csv --target is_a,is_b,is_c").err, Mentions("one-hot", "idxmax"));
  const auto check = [](const std::string& target) {
    WriteBytes("job.conf",
               R"(epochs: 1 updater { type: kAdam learning_rate { base_lr: 0.1 } } neuralnet {
      layer { name: "data" type: kTableInput include: kTrain store_conf { path: "t.csv" batchsize: 8 } }
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 2 } }
      layer { name: "loss" type: kSoftmaxLoss } })");
    return Shell("lamina check job.conf --set layer.data.table_conf.target=" + target);
  };
  EXPECT_THAT(check("is_b").err, Mentions("\"is_a\", \"is_c\" are one-hot", "idxmax"));
  EXPECT_EQ(check("flag").status, 0);
  EXPECT_THAT(check("flag").err, Not(HasSubstr("one-hot")));
}

}  // namespace
}  // namespace lamina::test
