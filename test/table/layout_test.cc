// Quotes, encodings, and the rows around a table that are no data.
#include <fmt/format.h>

#include "base/text.h"
#include "base/unicode.h"
#include "table/table_fixture.h"

namespace lamina::test {
namespace {

using testing::SizeIs;

TEST_F(Tables, HaveDoubleQuotesHoweverManyCommasThoseHold) {
  for (int width = 2; width <= 8; ++width) {
    for (const std::string cell :
         {"Salem, OR", "a, b, c, d, e, f, g", "['a', 'b', 'c', 'd']", "x;y;z"}) {
      const auto line = [&](const std::string& first, const std::string& each,
                            const std::string& last) {
        std::string text = first;
        for (int c = 2; c < width; ++c) text += fmt::format(",{}{}", each, c);
        return fmt::format("{},{}", text, last);
      };
      const TextRows rows = Read(Lines(line("id", "x", "last"), 30, [&](int row) {
        return line(fmt::format("H{}", row), std::to_string(row), '"' + cell + '"');
      }));
      ASSERT_THAT(rows[0], SizeIs(width)) << cell;
      EXPECT_EQ(rows[0][0], "id");
      EXPECT_EQ(rows.back().back(), cell);
    }
  }
  EXPECT_THAT(Read("\"a,b\";\"c,d\"\n\"1,2,3\";\"x,y\"\n\"4,5,6\";\"z,w\"\n")[1],
              ElementsAre("1,2,3", "x,y"));
}

TEST_F(Tables, HaveApostrophesForQuotesOnlyIfThoseWrapCells) {
  EXPECT_THAT(Read("n,s\n1,'say \"a\", or b'\n2,'c, d'\n")[1], ElementsAre("1", "say \"a\", or b"));
  EXPECT_EQ(Read("n,s\n1,'80s\n2,rockin'\n3,o'clock\n"),
            (TextRows{{"n", "s"}, {"1", "'80s"}, {"2", "rockin'"}, {"3", "o'clock"}}));
}

TEST_F(Tables, MayHaveACellThatIsLongerThanABlock) {
  for (const char* line : {"xxxxxxxxx\n", "a \"\"b\"\" c\n"}) {
    std::string cell;
    for (int i = 0; i < 60'000; ++i) cell += line;
    WriteBytes("t.csv", "a,b,note\n1,v1,x\n2,v2,\"" + cell + "\"\n3,v0,x\n");
    const TextRows rows = CellsOf("t.csv", {}, 1000);
    ASSERT_THAT(rows, SizeIs(4));
    EXPECT_THAT(rows[3], ElementsAre("3", "v0", "x"));
  }
}

TEST_F(Tables, PassOverTheRowsThatToolsPutBelowTheNames) {
  const std::string body = "R1,36,5,Yes\nR2,22,3,No\nR3,70,4,No\n";
  const std::string names = "id,age,score,again\n";
  const TextRows plain = Read(names + body);
  const char* survey = R"(Response ID,How old are you?,How happy are you?,Would you come back?
"{""ImportId"":""a""}","{""ImportId"":""b""}",{c},{d}
)";
  const auto with = [&](const char* row) { return Read(names + row + body); };
  for (const char* extra : {survey, "-,years,%,-\n", ",[a],,\n",
                            "\nstring,continuous,continuous,discrete\nmeta,,x,class\n",
                            "--,---,-----,-----\n", "-----+-----\n"}) {
    Said();
    EXPECT_EQ(with(extra), plain) << extra;
    EXPECT_THAT(Said(), Mentions("part of the header", "--header-rows 1")) << extra;
  }
  EXPECT_THAT(Read(names + "-,years,%,-\n" + body, "format { header_rows: 1 }"), SizeIs(5));
  EXPECT_THAT(Read(names + body, "format { header_rows: 2 }"), SizeIs(3));
  for (const char* data : {"R0,unknown,,Yes\n", "R0,oops,4,Maybe\n", "R0,oops,,\n", "R0,NA,NA,NA\n",
                           "R0,<LOD,<LOD,Maybe\n", "R0,unknown,unknown,\n"})
    EXPECT_THAT(with(data), SizeIs(5)) << data;
}

TEST_F(Tables, OfASurveyHaveOnlyItsAnswers) {
  const std::string questions = "id,Q1,Q2\nResponse ID,How old are you?,Would you come back?\n";
  const TableProto trained = Trained(Lines(questions + "{a},{b},{c}", 30,
                                           [](int row) {
                                             return fmt::format("R{},{},{}", row, row * 7 % 50,
                                                                row % 3 == 0 ? "Yes" : "No");
                                           }),
                                     "target: 'Q2'");
  EXPECT_THAT(trained.found().target().category(), ElementsAre("No", "Yes"));
  WriteBytes("new.csv", "id,Q1\nResponse ID,How old are you?\n{a},{b}\nR1,36\n");
  EXPECT_EQ(CellsOf("new.csv", trained), (TextRows{{"id", "Q1"}, {"R1", "36"}}));
}

TEST_F(Tables, TakeTheirNamesFromANumericToolsComment) {
  for (const char* text : {"# x y z\n1 2 3\n4 5 6\n# end\n", "# x,y,z\n1,2,3\n4,5,6\n",
                           "# made by a tool today\n% x y z\n1 2 3\n4 5 6\n",
                           "# three more words\nx y z\n1 2 3\n4 5 6\n"}) {
    EXPECT_EQ(Read(text), (TextRows{{"x", "y", "z"}, {"1", "2", "3"}, {"4", "5", "6"}})) << text;
  }
  for (const std::string name : {"x", "# x"})
    EXPECT_EQ(Load("# x,y\n1.5,2\n4.5,5\n", "target: '" + name + "'")->target()->name, "x");
  EXPECT_EQ(Read("# rows: 2\n# columns: 3\n1 2 3\n4 5 6\n")[0][0], "column 1");
  EXPECT_EQ(Read("# of rooms,y\n1,2\n4,5\n")[0][0], "# of rooms");
}

TEST_F(Tables, PassOverTotalsAndNotesAtTheirEnd) {
  const std::string text = Lines("shop,staff,sales", 20, [](int row) {
    return fmt::format("shop {},{},{}", row, row % 7, row * row);
  });
  const TextRows plain = Read(text);
  const char* described =
      "count,20,20\nmean,2.8,123\nstd,2,116\nmin,0,0\n25%,1,22\n50%,3,90\n75%,4,203\nmax,6,361\n";
  for (const char* footer :
       {"Total,57,2470\n", "Grand Total,,2470\nMean,2.85,123.5\n", ",Summe:,2470",
        "\n(20 rows affected)\n", "\nSource: a survey, 2020\n",
        ",,\n,,\nData from: a database,,\nNotes,,\nLast updated: 2020,,\n",
        "__________\n© An office of statistics\n", "* Figures are provisional.,,\n",
        "All,57,2470\n", "count,20,20\nmean,2.85,123.5\nmax,6,361\n",
        "\nFootnotes:\n1,\"See above, please\"\n", "Total general,57,2470\n",
        "Min,0,0\nMax,6,361\n", "Average,2.85,123.5\nStd Dev,2,116\n", described}) {
    Said();
    EXPECT_EQ(Read(text + footer), plain) << footer;
    EXPECT_THAT(Said(), Mentions("as a footer", "--footer-rows 0")) << footer;
  }
  EXPECT_THAT(Read(text + "Total,57,2470\n", "format { footer_rows: 0 }"), SizeIs(22));
  EXPECT_THAT(Read(text + "\n", "format { footer_rows: 2 }"), SizeIs(19));
  EXPECT_THAT(Read(text + "new shop,,\n"), SizeIs(22));
  EXPECT_THAT(Read(text + "Max,1,2\n"), SizeIs(22));
  EXPECT_THAT(Read(text + "Total Energies,3,40\n"), SizeIs(22));
  EXPECT_THAT(Read("firm,town,n\nBP,Ulm,3\nEsso,Ulm,5\nTotal,Ulm,4\n"), SizeIs(4));
  Said();
  EXPECT_THAT(Read(text + "Total,57,2470\nPer shop,2.85,123.5\n"), SizeIs(23));
  EXPECT_THAT(Said(),
              Mentions("warning", "line 22 (\"Total\") is read as data", "--footer-rows 2"));
  const std::string years = Lines("Jahr,Ort,n", 20, [](int row) {
    return fmt::format("{},{},1", 1990 + row, row % 2 == 0 ? "Ulm" : "Bonn");
  });
  EXPECT_THAT(Read(years + "Zusammen,,20\n"), SizeIs(21));
  EXPECT_THAT(Read(years + "oops,Ulm,1\n"), SizeIs(22));
  EXPECT_THAT(Read(text + "Total,1,2\nTotal,3,4\n"), SizeIs(23));
  EXPECT_THAT(Read("grade,x\nAverage,1\nGood,2\nAverage,3\n"), SizeIs(4));
  EXPECT_THAT(ErrorOf([&] { Read(text + "shop 20,4"); }), Mentions("t.csv:22", "2 cells"));
  WriteBytes("new.csv", "grade,x\nGood,2\nAverage,3\n");
  EXPECT_THAT(CellsOf("new.csv", Trained("grade,x\nAverage,1\nGood,2\nBad,3\n")), SizeIs(3));
}

// A block ends where a piece of the file does, at a multiple of 128 kB.
TEST_F(Tables, LoseTheSameFooterWhereverABlockEnds) {
  for (int rows = 32'759; rows < 32'769; ++rows) {
    WriteBytes("t.csv", Lines("a,b", rows, [](int) { return "1,2"; }) + "Total,9\nSource: us\n");
    EXPECT_EQ(CellsOf("t.csv", {}, 1000).size(), rows + 1);
    EXPECT_EQ(CellsOf("t.csv", Settings("format { footer_rows: 3 }"), 1000).size(), rows);
  }
}

TEST_F(Tables, ThatAreNotUtf8AreWindows1252WithAWarning) {
  const std::string gbk = "age,city\n65,\xC9\xCF\xBA\xA3\n35,\xB1\xB1\xBE\xA9\n";
  EXPECT_EQ(Read(gbk)[1][1], "ÉϺ£");
  EXPECT_THAT(Said(), Mentions("warning: t.csv", "Windows-1252", "ÉϺ£", "--encoding"));
  EXPECT_EQ(Read(gbk, "format { encoding: 'GBK' }")[1][1], "上海");
  EXPECT_EQ(Read("n,s\n1,é\n")[1][1], "é");
  EXPECT_EQ(Said(), "");
  EXPECT_EQ(Read("n,s\n1,é\x80\x81\n")[1][1], "é€\u0081");
  EXPECT_EQ(LoadFor(Trained(gbk, "format { encoding: 'GBK' }"), gbk)->features[1].spellings[0],
            "上海");
  EXPECT_THAT(ErrorOf([&] { Read("n,s\n1,\xFF\n", "format { encoding: 'UTF-8' }"); }),
              Mentions("line 2", "--encoding"));
}

TEST(Unicode, GivesWidthsAndCases) {
  EXPECT_EQ(FormatTable({{"上海", "a"}, {"e\u0301", "b"}}), "上海  a\ne\u0301     b\n");
  EXPECT_EQ(CutToWidth("a上海", 4), "a上");
  EXPECT_THAT(CaseForms("éTÉ chaud"),
              ElementsAre("été chaud", "ÉTÉ CHAUD", "Été chaud", "Été Chaud"));
}

}  // namespace
}  // namespace lamina::test
