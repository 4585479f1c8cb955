// What is merged, dropped or converted in a table's columns, and what is said of it.
#include <fmt/format.h>

#include "data/array_file.h"
#include "lamina/predictor.h"
#include "table/encoder.h"
#include "table/table_fixture.h"

namespace lamina::test {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;

// A column `c` that goes round those values, beside one that varies.
std::string Cycling(const std::vector<std::string>& values, int rows = 60) {
  std::string text = "c,x\n";
  for (int row = 0; row < rows; ++row)
    text += fmt::format("{},{}\n", values[row % values.size()], row % 7);
  return text;
}

TEST_F(Tables, SayWhichSpellingsTheyMerge) {
  const std::string text = Cycling({"AA", "Aa", "aa", "BB", "?"});
  EXPECT_THAT(Trained(text).found().column(0).category(), ElementsAre("AA", "BB"));
  EXPECT_THAT(Said(), Mentions("warning: t.csv: column \"c\" has \"AA\" (12 rows), \"Aa\"",
                               "--exact-labels", "\"?\" (12 rows), taken for missing"));
  const FoundColumnProto exact = Trained(text, "exact_labels: true").found().column(0);
  EXPECT_THAT(exact.category(), UnorderedElementsAre("AA", "Aa", "aa", "BB", "?"));
  EXPECT_EQ(exact.category(CategoryIndex(exact).Of(" Aa")), "Aa");
  EXPECT_EQ(CategoryIndex(exact).Of("bb"), -1);
  EXPECT_THAT(Said(), Not(HasSubstr("--exact-labels")));
  LoadFor(Trained(text), "c,x\nAa,1\nbb,2\n");
  EXPECT_THAT(Said(), HasSubstr("has \"bb\", which counts as \"BB\""));
  EXPECT_EQ(Load(Cycling({"Y", "N", "F"}))->features[0].kind, BOOLEAN);
  EXPECT_THAT(Said(), Mentions("\"F\" (20 rows), \"N\" (20 rows)", "--column NAME=category"));
}

TEST_F(Tables, KeepSpellingsThatPlainlyMeanSomething) {
  EXPECT_THAT(Trained(Cycling({"AA", "Aa", "aa"})).found().column(0).category(),
              ElementsAre("AA", "Aa", "aa"));
  const std::string regions = Cycling({"AS", "NA", "EU", ""});
  const TableProto trained = Trained(regions);
  EXPECT_THAT(trained.found().column(0).category(), ElementsAre("AS", "EU", "NA"));
  EXPECT_THAT(Said(), HasSubstr("--missing \"NA\""));
  EXPECT_THAT(LoadFor(trained, "c,x\nNA,1\n,2\n")->features[0].values.ToVector(),
              ElementsAre(0, testing::IsNan()));
  EXPECT_THAT(Trained(regions, "missing: 'NA'").found().column(0).category(),
              ElementsAre("AS", "EU"));
}

TEST_F(Tables, NeverMergeATargetIntoOneClass) {
  EXPECT_THAT(Trained(Cycling({"AA", "Aa", "aa"}), "target: 'c'").found().target().category(),
              ElementsAre("AA", "Aa", "aa"));
}

TEST_F(Tables, WarnOfNumbersThatAreWrittenInDifferentWays) {
  for (const auto& [one, other] : {std::pair("$5", "¥300"), {"62%", "28"}, {"56:50", "1:00:14"}}) {
    Load(Cycling({one, other}));
    EXPECT_THAT(Said(), Mentions("warning", "different ways", one, other));
  }
  for (const auto& [one, other] : {std::pair("$5", "7"), {"62%", "0.28"}, {"07:30", "08:00:14"}}) {
    Load(Cycling({one, other}));
    EXPECT_THAT(Said(), Not(HasSubstr("warning"))) << one;
  }
  const TableProto trained = Trained(Cycling({"$5", "$7"}));
  LoadFor(trained, "c,x\nUS$6,1\n6,2\n");
  EXPECT_THAT(Said(), Not(HasSubstr("warning")));
  LoadFor(trained, "c,x\n£6,1\n");
  EXPECT_THAT(Said(), Mentions("\"$\" in training", "£6"));
}

TEST_F(Tables, WarnOfDatesInAnotherOrderThanInTraining) {
  const TableProto trained = Trained(Cycling({"25/12/2020", "03/04/2020"}));
  LoadFor(trained, "c,x\n03/04/2020,1\n");
  EXPECT_THAT(Said(), Not(HasSubstr("warning")));
  LoadFor(trained, "c,x\n03/04/2020,1\n12/25/2020,2\n");
  EXPECT_THAT(Said(), Mentions("warning", "month first", "--dates"));
}

TEST(TableCells, MayBeDurationsMonthsAndTimesAsProgramsWriteThem) {
  EXPECT_EQ(ParseNumber("1 days 05:45:00", {}), 29.75);
  EXPECT_EQ(ParseNumber("-1 day, 23:30:00", {}), -0.5);
  const CellStyle style{.utc_offset = 0, .rules = kReadingRules};
  EXPECT_EQ(ParseDate("02/1970", style), 31);
  EXPECT_EQ(ParseDate("1/250", style), std::nullopt);
  EXPECT_EQ(ParseDate("1970/01/02 07:00:00 PM GMT+1", style), 1.75);
  EXPECT_EQ(ParseDate("Fri Jan 02 1970 19:00:00 GMT+0100 (Central European Time)", style), 1.75);
}

TEST_F(Tables, InOtherFormatsWarnOfTextWhoseMarksAreInDoubt) {
  Load(R"({"a": 1.25, "b": "58,176"}
{"a": 2.125, "b": "463"})");
  EXPECT_THAT(Said(), Mentions("warning", "\"58,176\"", "--decimal"));
  Load(R"({"a": 1.125, "b": "58,176"}
{"a": 2.125, "b": "1,463.5"})");
  EXPECT_THAT(Said(), Not(HasSubstr("warning")));
}

TEST_F(Tables, KeepWordsAtTheEndsOfAScaleApart) {
  std::vector<std::string> ages{"below21", "50plus"};
  for (int age = 21; age < 50; age += 3) ages.push_back(std::to_string(age));
  EXPECT_EQ(Trained(Cycling(ages, 240)).found().column(0).category_size(), 12);
  ages[0] = "18";
  EXPECT_EQ(Load(Cycling(ages, 240))->features[0].kind, NUMBER);
}

TEST_F(Tables, RecordTheirSpellingsForAnExportedGraph) {
  const TableProto trained = Trained(Cycling({"été", "été", "ÉtÉ", "  b ", " ?", "\"c\""}));
  EXPECT_THAT(trained.found().column(0).spelling(), ElementsAre("ÉtÉ", "  b ", " ?"));
}

TEST_F(Tables, DropARowNumberButNotAYear) {
  const auto dropped = [](const std::string& name, int first) {
    return Load(Lines(name + ",rain,y", 40,
                      [&](int row) {
                        return fmt::format("{},{},{}.5", first + row, row * 7 % 11, row % 5);
                      }),
                "target: 'y'")
        ->dropped;
  };
  EXPECT_THAT(dropped("year", 1900), IsEmpty());
  EXPECT_THAT(Said(), Mentions("goes up by one", "--drop \"year\""));
  EXPECT_THAT(dropped("Jahr", 1900), IsEmpty());
  EXPECT_THAT(dropped("day", 1), IsEmpty());
  EXPECT_THAT(dropped("yearID", 1900), IsEmpty());
  EXPECT_THAT(dropped("price index", 100), IsEmpty());
  for (const auto& [name, first] : std::map<std::string, int>{
           {"Nr", 1}, {"", 500}, {"order id", 1900}, {"userID", 70}, {"Inv. No.", 70}})
    EXPECT_EQ(dropped(name, first).size(), 1) << name;
  const std::string sweep =
      Lines("temperature,y", 40, [](int row) { return fmt::format("{},{}.5", row + 1, row); });
  EXPECT_EQ(Trained(sweep, "target: 'y'").found().column(0).kind(), NUMBER);
}

TEST_F(Tables, ShowTheirColumnsWhenTheyAreRefused) {
  const std::string text =
      Lines("id,same,y", 40, [](int row) { return fmt::format("{},7,w{}", row, row % 2); });
  EXPECT_THAT(ErrorOf([&] { Trained(text, "target: 'y'"); }), HasSubstr("no column is left"));
  EXPECT_THAT(Said(),
              testing::ContainsRegex("\"id\" +dropped +an id\n2 +\"same\" +dropped +a constant"));
  EXPECT_THAT(ErrorOf([&] { Load(text, "target: 'label'"); }), HasSubstr("no column \"label\""));
  EXPECT_THAT(Said(), testing::ContainsRegex("\"y\" +category +\"w0\", \"w1\""));
}

TEST_F(Tables, LeaveOutRowsWithNoTarget) {
  EXPECT_THAT(Load("x,y\n1,a\n2,\n3,NA\n4,b\n", "target: 'y'")->features[0].values.ToVector(),
              ElementsAre(1, 4));
  EXPECT_THAT(Said(), Mentions("warning", "2 rows", "lines 3, 4", "--exact-labels"));
  EXPECT_THAT(Load("x,y\n1,1.5\n2,?\n3,2.5\n4,-9\n5,3.5\n", "target: 'y' missing: '-9'")->lines,
              ElementsAre(2, 4, 6));
  EXPECT_THAT(ErrorOf([] { Load("x,g,y\n1,p,a\n2,,b\n", "target: 'y' split { by_group: 'g' }"); }),
              Mentions("t.csv:3", "the split needs one"));
}

TEST_F(Tables, ReadNumbersWithAUnit) {
  const std::string text = Lines("power,driven,age,fee,drive,store,weight", 60, [](int row) {
    return fmt::format("{0}.5 bhp,\"{1},000 km\",{2} year{3},Rs. {0}.25,{4}WD,Store {5},{6}kg",
                       80 + row * 7 % 50, 100 + row * 3, row % 4 + 1, row % 4 == 0 ? "" : "s",
                       row % 2 * 2 + 2, row % 15, 50 + row * 11 % 40);
  });
  const TableProto trained = Trained(text, "target: 'weight'");
  EXPECT_THAT(Said(), HasSubstr("(\"power\") is read as numbers in \"bhp\""));
  std::vector<ColumnKind> kinds;
  for (const FoundColumnProto& column : trained.found().column()) kinds.push_back(column.kind());
  EXPECT_THAT(kinds, ElementsAre(NUMBER, NUMBER, NUMBER, NUMBER, CATEGORY, CATEGORY));
  EXPECT_EQ(trained.found().target().kind(), NUMBER);

  const std::string names = "power,driven,age,fee,drive,store,weight\n";
  const auto data =
      LoadFor(trained, names + "83.6 bhp,\"195,000 km\",1 year,-7,2WD,Store 1,78 kg\n");
  for (size_t c = 0; const double value : {83.6, 195e3, 1.0, -7.0})
    EXPECT_THAT(data->features[c++].values.ToVector(), ElementsAre(value));
  EXPECT_THAT(data->target()->values.ToVector(), ElementsAre(78));
  EXPECT_THAT(ErrorOf([&] { LoadFor(trained, names + "61 kW,1 km,1,1,2WD,Store 1,78\n"); }),
              Mentions("\"kW\"", "\"bhp\""));
  EXPECT_EQ(Load(text, "column { name: 'store' kind: NUMBER }")->features[5].values[14], 14);
}

TEST_F(Tables, NeverMixTwoUnits) {
  const auto mixed = [](int every, const char* usual, const char* other) {
    return Load(Lines("c,x", 100, [&](int row) {
      return fmt::format("{}{},1", row * 3, row % every == 1 ? other : usual);
    }));
  };
  EXPECT_THAT(mixed(20, " kg", " g")->features[0].values[1], testing::IsNan());
  EXPECT_THAT(Said(), HasSubstr("\"3 g\", which is no number in \"kg\""));
  EXPECT_TRUE(mixed(2, " kg", " lb")->dropped.contains("c"));
  EXPECT_THAT(Said(), Mentions("warning", "in \"kg\", but is not read as such", "\"3 lb\""));
  EXPECT_TRUE(mixed(2, "k", "")->dropped.contains("c"));
  std::vector<std::string> floors{"1st", "2nd", "3rd"};
  for (int floor = 4; floor <= 20; ++floor) floors.push_back(fmt::format("{}th", floor));
  EXPECT_EQ(Load(Cycling(floors))->features[0].kind, CATEGORY);
}

TEST_F(Tables, PutYearsOfTwoDigitsInOneRun) {
  const auto years = [](int first, int last) {
    return Lines("born,x", last - first + 1, [&](int row) {
      return fmt::format("12/30/{:02},{}", (first + row) % 100, row % 3);
    });
  };
  const auto day = [](int year) { return ParseDate(fmt::format("{}-12-30", year), {}).value(); };
  for (const auto& [first, last] :
       std::map<int, int>{{1925, 2005}, {1930, 1965}, {1940, 1999}, {1995, 2024}, {2020, 2055}}) {
    const auto data = Load(years(first, last));
    EXPECT_EQ(data->features[0].values.ToVector().front(), day(first));
    EXPECT_EQ(data->features[0].values.ToVector().back(), day(last));
  }
  EXPECT_THAT(Said(), Mentions("two digits", "--first-year"));
  EXPECT_EQ(Load(years(1940, 1999), "format { first_year: 1800 }")->features[0].values[0],
            day(1840));
  EXPECT_THAT(LoadFor(Trained(years(1940, 1999)), years(1938, 1938))->features[0].values.ToVector(),
              ElementsAre(day(1938)));
  EXPECT_THAT(LoadFor(Trained("born,x\n1901-12-30,1\n1930-12-30,2\n"), years(1912, 1912))
                  ->features[0]
                  .values.ToVector(),
              ElementsAre(day(1912)));
}

TEST_F(Tables, WarnOfShortDatesThatMayStartWithTheYear) {
  const auto said_of = [&](const char* form, const std::string& settings = "") {
    Load(Lines("day,x", 60,
               [&](int row) {
                 return fmt::format(fmt::runtime(form), 18 + row % 5, 1 + row % 12, 1 + row % 28) +
                        ",1";
               }),
         settings);
    return Said();
  };
  EXPECT_THAT(said_of("{0}-{1:02}-{2:02}"), Mentions("warning", "if the year comes first"));
  EXPECT_THAT(said_of("{0}-{1:02}-{2:02}", "format { year_first: true }"),
              Not(HasSubstr("warning")));
  EXPECT_THAT(said_of("{2:02}-{1:02}-{0}"), Not(HasSubstr("warning")));
}

TEST_F(Tables, ReadDatesAsSpreadsheetsAndDatabasesWriteThem) {
  const auto first = [](const std::vector<std::string>& dates, const std::string& settings = "") {
    const auto data = Load(Cycling(dates), settings);
    EXPECT_EQ(data->features[0].kind, DATE) << dates[0];
    return data->features[0].values[0];
  };
  const double day = ParseDate("2021-08-01", {}).value();
  EXPECT_EQ(first({"Aug-21", "Sep-21"}), day);
  EXPECT_EQ(first({"20210801", "20180108"}), day);
  EXPECT_EQ(first({"21-08-01", "21-09-02"}, "format { year_first: true }"), day);
  EXPECT_EQ(Load(Cycling({"20210801", "20211399"}))->features[0].kind, NUMBER);
}

TEST_F(Tables, ConvertTimesToOneOffset) {
  const std::string text =
      Cycling({"2020-02-29 18:00+01:00", "2020-02-29T17:00:00Z", "2020-02-29 22:30 +0530",
               "2020-02-29 12:00 PM -05", "2020-03-01 18:00+01:00"},
              5);
  const double day = ParseDate("2020-02-29 18:00", {}).value();
  EXPECT_THAT(Load(text)->features[0].values.ToVector(), ElementsAre(day, day, day, day, day + 1));
  EXPECT_THAT(Said(), Mentions("UTC+01:00", "--ignore-offsets"));
  EXPECT_THAT(LoadFor(Trained(text), "c,x\n2020-02-29 17:00 UTC,1\n2020-02-29 18:00,1\n")
                  ->features[0]
                  .values.ToVector(),
              ElementsAre(day, day));
  EXPECT_EQ(Load(text, "format { ignore_offsets: true }")->features[0].values[3], day - 0.25);
  Said();
  LoadFor(Trained(Cycling({"2020-02-29 18:00 EST", "2020-02-28 18:00"})), text);
  EXPECT_THAT(Said(), Mentions("time zones, such as EST", "They are ignored"));
}

TEST_F(Tables, StandardiseWhatFp32CannotHoldOrSayWhatItLoses) {
  for (const auto& values :
       TextRows{{"1e40", "3e40"}, {"1e-60", "3e-60"}, {"1700000001", "1700000003"}}) {
    const TableProto trained = Trained(Cycling(values));
    const auto data = LoadFor(trained, Cycling(values));
    std::array<float, 2> features{};
    TableEncoder(trained.found(), data->features).Encode(1, features.data());
    EXPECT_NEAR(features[0], std::pow(1 + 1.0 / 9, -0.25), 1e-6) << values[0];
  }
  EXPECT_THAT(Said(), Not(HasSubstr("warning")));
  EXPECT_EQ(Trained(Cycling({"1000000000000000001", "1000000000000000002"}))
                .found()
                .column(0)
                .category_size(),
            2);
  Load(Cycling({"1700000001.5", "1700000003.5", "1700000007.5"}), "target: 'c'");
  EXPECT_THAT(Said(), Mentions("warning", "steps of 128", "subtract a constant"));
  Load(Cycling({"1", "2", "3"}) + "9.97e36,1\n");
  EXPECT_THAT(Said(), Mentions("warning", "--missing 9.97e+36"));
}

// test/formats/1/table was written under the first rules, and every later rule would change how its
// files are read.
TEST_F(Tables, AreReadByTheRulesThatAModelWasTrainedUnder) {
  const fs::path stored = SourceFolder() / "test/formats/1/table";
  const auto predict = [&](const fs::path& model) {
    const Outcome outcome = Shell(fmt::format("lamina predict {} {} -o y.npy", model.string(),
                                              (stored / "new.csv").string()));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return ArrayFile("y.npy").Read(DType::kFloat32);
  };
  const Blob expected = ArrayFile(stored / "predictions.npy").Read(DType::kFloat32);
  EXPECT_TRUE(Near(predict(stored / "model.safetensors"), expected, 1e-5));
  const std::vector<std::string> row{"1.5", "RED", "Aug-21", "2021-03-12 01:00Z", "60 kg"};
  const std::vector<std::string> names{"# x", "colour", "born", "seen", "weight"};
  EXPECT_THAT(ErrorOf([&] { Predictor(stored / "model.safetensors").PredictRows(names, {row}); }),
              HasSubstr("Aug-21"));

  WriteBytes("run/checkpoint/step6.safetensors", ReadBytes(stored / "step6.safetensors"));
  const Job job = Job::FromFile(stored / "job.conf");
  testing::internal::CaptureStderr();
  const fs::path resumed = Train(job, {.device = "cpu", .resume = true}).model;
  EXPECT_THAT(Said() + testing::internal::GetCapturedStderr(),
              Mentions("earlier rules", "resuming from"));
  EXPECT_TRUE(Near(predict(resumed), expected, 1e-4));

  const fs::path fresh = Train(job, {.device = "cpu"}).model;
  const Blob today = predict(fresh);
  ASSERT_EQ(today.shape()[0], expected.shape()[0] - 2);
  EXPECT_TRUE(Near(Predictor(fresh).PredictRows({"x", "colour", "born", "seen", "weight"}, {row}),
                   today.Rows(6, 1), 1e-5));

  TableProto later = Trained(Cycling({"a", "b"}));
  later.mutable_found()->set_rules(kReadingRules + 1);
  EXPECT_THAT(ErrorOf([&] { LoadFor(later, "c,x\na,1\n"); }), HasSubstr("use a newer one"));
}

}  // namespace
}  // namespace lamina::test
