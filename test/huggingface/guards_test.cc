// Mistakes that would otherwise lose work, or train on the wrong ids.
#include "data/array_file.h"
#include "huggingface/support.h"

namespace lamina::test {
namespace {

class ImportGuards : public FolderTest {
 protected:
  static Outcome TrainGpt2(const std::string& flags) {
    std::string text;
    for (int i = 0; i < 40; ++i) text += "a b c ";
    WriteBytes("text.txt", text);
    return Shell(
        "lamina train imported/job.conf --device cpu --set train_steps=1 "
        "--set layer.data.store_conf.path=text.txt " +
        flags);
  }
};

TEST_F(ImportGuards, AStrayTokenizerIsRefused) {
  ImportTiny("gpt2");
  fs::copy(SourceFolder() / "test/text/samples/bert.json", "tokenizer.json");
  EXPECT_THAT(TrainGpt2("").err,
              Mentions("tokenizer.json is not the tokenizer of", "working directory"));
  WriteBytes("tokenizer.json", ReadBytes("imported/tokenizer.json") + "\n");
  EXPECT_EQ(TrainGpt2("").status, 0);
}

TEST_F(ImportGuards, LorasChangesAreNeitherDroppedNorRescaled) {
  ImportTiny("gpt2");
  ASSERT_EQ(TrainGpt2("--set lora.rank=2 --workspace first").status, 0);
  const std::string again = "--set checkpoint_path=first/model.safetensors ";
  EXPECT_THAT(TrainGpt2(again).err, HasSubstr("drop or rescale"));
  EXPECT_THAT(TrainGpt2(again + "--set lora.rank=2 --set lora.alpha=64").err,
              HasSubstr("drop or rescale"));
  EXPECT_EQ(TrainGpt2(again + "--set lora.rank=2").status, 0);
}

TEST_F(ImportGuards, AnEditedJobIsKept) {
  ImportTiny("gpt2");
  ImportTiny("gpt2");
  EXPECT_FALSE(fs::exists("imported/job.conf.1"));
  const std::string edited = ReadBytes("imported/job.conf") + "# mine\n";
  WriteBytes("imported/job.conf", edited);
  ImportTiny("gpt2");
  EXPECT_EQ(ReadBytes("imported/job.conf.1"), edited);
}

TEST_F(ImportGuards, AnExportDoesNotMixWithAnotherModelsFiles) {
  const std::string command =
      "lamina export imported/model.safetensors --format huggingface -o out";
  ImportTiny("bert_sentences");
  ASSERT_EQ(Shell(command).status, 0);
  EXPECT_EQ(Shell(command).status, 0);
  ImportTiny("bert");
  EXPECT_THAT(Shell(command).err, Mentions("modules.json", "another folder"));
}

TEST_F(ImportGuards, AnExportNeverReplacesAModelFromElsewhere) {
  ImportTiny("bert");
  fs::copy(TinyModel("gpt2"), "theirs");
  const std::string command =
      "lamina export imported/model.safetensors --format huggingface -o theirs";
  EXPECT_THAT(Shell(command).err, Mentions("theirs/model.safetensors", "another folder"));
  EXPECT_EQ(ReadBytes("theirs/model.safetensors"),
            ReadBytes(TinyModel("gpt2") / "model.safetensors"));
  fs::rename("theirs/model.safetensors", "theirs/pytorch_model.bin");
  EXPECT_THAT(Shell(command).err, Mentions("theirs/config.json", "another folder"));
}

TEST_F(ImportGuards, FitRefusesALengthThatThePositionsDoNotCover) {
  std::string rows = "text,label\n";
  for (int i = 0; i < 40; ++i) rows += i % 2 == 0 ? "a b c,no\n" : "c b a b,yes\n";
  WriteBytes("t.csv", rows);
  EXPECT_THAT(Shell("lamina fit t.csv --target label --device cpu --set "
                    "layer.data.text_conf.length=256 --from " +
                    TinyModel("bert").string())
                  .err,
              Mentions("text_conf.length is 256", "takes at most 12 tokens"));
}

TEST_F(ImportGuards, TextsThatAreCutOrLeftOutAreReported) {
  ImportTiny("gpt2");
  WriteBytes("t.csv", "text\na b c a b c\na\nc b a\n");
  EXPECT_THAT(TrainGpt2("--set layer.data.store_conf.path=t.csv --set "
                        "layer.data.text_conf.column=text --set layer.data.text_conf.end_id=")
                  .err,
              Mentions("t.csv: left out 1 row with no second token", "line 3"));
  ImportTiny("bert");
  const auto messages = [](const std::string& text) {
    WriteBytes("new.txt", text);
    return Shell("lamina predict imported/model.safetensors new.txt --device cpu").err;
  };
  EXPECT_THAT(messages(ReadBytes("text.txt")),
              HasSubstr("cut to " + std::to_string(kTinyLength) + " tokens"));
  EXPECT_THAT(messages("a b c"), Not(HasSubstr("cut to")));
}

TEST_F(ImportGuards, TokenizeReadsATablesColumnOfTexts) {
  ImportTiny("bert");
  WriteBytes("t.csv", "id,text\n1,\"a, b\"\n2,c a\n");
  WriteBytes("t.txt", "a, b\nc a\n");
  const Outcome lines = Shell("lamina tokenize imported/model.safetensors t.txt");
  EXPECT_EQ(std::ranges::count(lines.out, '\n'), 2);
  EXPECT_EQ(Shell("lamina tokenize imported/model.safetensors t.csv").out, lines.out);
}

TEST_F(ImportGuards, PaddingBeforeAnIdGetsAWarning) {
  ImportTiny("bert");
  const auto messages = [](const std::vector<int32_t>& ids) {
    WriteNpy("ids.npy", Blob::From({1, 4}, ids));
    return Shell("lamina predict imported/model.safetensors ids.npy -o out.npy --device cpu").err;
  };
  EXPECT_THAT(messages({-1, -1, 3, 4}), HasSubstr("row 1 has an id after its padding"));
  EXPECT_THAT(messages({3, 4, -1, -1}), Not(HasSubstr("padding")));
}

}  // namespace
}  // namespace lamina::test
