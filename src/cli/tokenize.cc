#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/unicode.h"
#include "cli/command.h"
#include "data/sniff.h"
#include "data/tokenizer/of_job.h"
#include "data/vocabulary.h"
#include "job/net_spec.h"
#include "job/text_inputs.h"
#include "model/model_file.h"
#include "table/text_column.h"
#include "table/text_lines.h"

namespace lamina::cli {
namespace {

using LineEncoder = std::function<std::vector<int32_t>(std::string_view)>;

LineEncoder ByCharacters(const TextProto& conf) {
  return [vocabulary = Vocabulary(conf.vocabulary()), bytes = conf.bytes()](std::string_view line) {
    const std::string text = bytes ? FromLatin1(line) : std::string(line);
    std::vector<int32_t> ids;
    for (line = text; !line.empty(); line.remove_prefix(FirstCharacter(line).size())) {
      const std::optional<int32_t> id = vocabulary.Find(FirstCharacter(line));
      if (!id) Fail("the model does not know {}", DescribeCharacter(FirstCharacter(line)));
      ids.push_back(*id);
    }
    return ids;
  };
}

LineEncoder ByTokens(const TextProto& conf, int64_t most) {
  return [tokenizer = TokenizerOf(conf), most](std::string_view line) {
    return tokenizer->EncodeAtMost(line, most).ids;
  };
}

struct TextEncoding {
  LineEncoder encode;
  std::string column = "text";  // Of a table.
};

TextEncoding TextEncodingOf(const std::string& path) {
  if (path.ends_with(".json")) {
    TextProto conf;
    conf.set_tokenizer(path);
    return {ByTokens(conf, INT64_MAX)};
  }
  const Job job = ReadModel(path).job;
  const LayerProto* input = nullptr;  // The test net's, if it has one.
  for (const LayerProto& layer : job.proto().neuralnet().layer()) {
    const bool reads_text = HasTokenizer(layer) || layer.text_conf().has_vocabulary();
    if (reads_text && (input == nullptr || InNet(layer, Phase::kTest))) input = &layer;
  }
  if (input == nullptr) Fail("{}: it is not a text model: it has no tokenizer", path);
  const TextProto& conf = input->text_conf();
  TextEncoding encoding{HasTokenizer(*input) ? ByTokens(conf, LengthOf(*input))
                                             : ByCharacters(conf)};
  if (conf.has_column()) encoding.column = conf.column();
  return encoding;
}

void PrintIds(const LineEncoder& encode, const std::vector<std::string>& texts,
              const std::string& path, const std::function<int64_t(int64_t)>& line_of) {
  std::string ids;
  for (int64_t i = 0; i < std::ssize(texts); ++i) {
    At(fmt::format("{}:{}", path, line_of(i)),
       [&] { ids += fmt::format("{}\n", fmt::join(encode(texts[i]), " ")); });
  }
  Print(ids);
}

class TokenizeCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina tokenize runs/spam/model.safetensors texts.txt\n"
           "  echo 'Hello, world' | lamina tokenize tokenizer.json -";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A text model or its checkpoint, or a tokenizer.json");
    arguments.Required("FILE", file_, "A table, or a text on each line; - is standard input");
  }

  int Run() override {
    constexpr int64_t kBlockBytes = 1 << 20;
    const auto [encode, column] = TextEncodingOf(model_);
    if (IsTableName(file_)) {
      Table table(file_, ExpectingTexts({}, column), kBlockBytes, true);
      const int index = table.Require(column, "the texts");
      for (bool more = true; more; more = table.ReadMore()) {
        table.ReportFaults(false, "left out");
        PrintIds(encode, TextsOf(table, index), table.path(),
                 std::bind_front(&Table::LineOf, &table));
      }
      return 0;
    }
    TextLines file(file_);
    int64_t done = 0;
    for (std::vector<std::string> lines; !(lines = file.Next(kBlockBytes)).empty();
         done += std::ssize(lines))
      PrintIds(encode, lines, file.path(), [&](int64_t i) { return done + i + 1; });
    return 0;
  }

 private:
  std::string model_, file_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<TokenizeCommand>("tokenize",
                                {.summary = "Show the token ids of each line of a text"});
}

}  // namespace lamina::cli
