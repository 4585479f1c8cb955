// kTextInput with no tokenizer: windows of a UTF-8 text's characters.
#include <array>
#include <map>
#include <numeric>

#include "base/fail.h"
#include "base/file.h"
#include "base/unicode.h"
#include "data/text/window_reader.h"
#include "data/vocabulary.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

class CharacterReader : public WindowReader {
 public:
  void AddFindings(LayerProto& conf) const override {
    TextProto& text = *conf.mutable_text_conf();
    if (!text.has_vocabulary()) text.set_vocabulary(vocabulary_.ToString());
    if (!text.has_length() && conf.store_conf().shape().empty())
      text.set_length(static_cast<int32_t>(spec_.features.shape[1]));
  }

 private:
  static constexpr int64_t kMarkEvery = 512;  // Characters.
  static constexpr int64_t kLongestCharacter = 4;

  struct Sighting {
    std::string character;
    int64_t line;
  };

  Sequence OpenSequence(const LayerProto& conf, DType real) override {
    bytes_ = conf.text_conf().bytes();
    file_.emplace(conf.store_conf().path());
    ChooseVocabulary(conf.text_conf(), Survey());
    return {characters_, "character", vocabulary_.size() <= 256 ? DType::kUInt8 : real};
  }

  // Takes one character off `text`. Unless bytes are characters, CR LF is a line feed.
  std::string_view Take(std::string_view& text) const {
    static const std::string kLatin1 = [] {
      std::string high(128, '\0');
      std::iota(high.begin(), high.end(), '\x80');
      return FromLatin1(high);
    }();
    if (!bytes_ && text.starts_with("\r\n")) text.remove_prefix(1);
    const std::string_view taken = bytes_ ? text.substr(0, 1) : FirstCharacter(text);
    text.remove_prefix(taken.size());
    const auto first = static_cast<uint8_t>(taken[0]);
    return bytes_ && first >= 128 ? std::string_view(kLatin1).substr(2 * (first - 128), 2) : taken;
  }

  // Counts the characters, marks where they lie, and returns each one's first line.
  std::map<uint32_t, Sighting> Survey() {
    constexpr int64_t kPiece = 1 << 20;
    std::map<uint32_t, Sighting> seen;
    std::array<bool, 128> seen_ascii{};
    int64_t line = 1;
    for (int64_t offset = !bytes_ && file_->Text(0, 3) == kByteOrderMark ? 3 : 0;
         offset < file_->size();) {
      const std::string piece = file_->Text(offset, kPiece + kLongestCharacter);
      size_t at = 0;
      for (; at < std::min<size_t>(piece.size(), kPiece); ++characters_) {
        if (characters_ % kMarkEvery == 0) marks_.push_back(offset + at);
        std::string_view rest = std::string_view(piece).substr(at);
        const std::string_view character = Take(rest);
        const auto first = static_cast<uint8_t>(character[0]);
        if (first >= seen_ascii.size() || !std::exchange(seen_ascii[first], true)) {
          if (first == 0 || !IsUtf8(character))
            Fail(
                "line {} is not UTF-8 text; save the file as UTF-8, or if it holds token ids, give "
                "text_conf a tokenizer or an id_type",
                line);
          seen.try_emplace(CodePoint(character), Sighting{std::string(character), line});
        }
        line += first == '\n' ? 1 : 0;
        at = piece.size() - rest.size();
      }
      offset += at;
    }
    return seen;
  }

  void ChooseVocabulary(const TextProto& conf, const std::map<uint32_t, Sighting>& seen) {
    std::string found;
    for (const auto& [point, sighting] : seen) found += sighting.character;
    vocabulary_ = Vocabulary(conf.has_vocabulary() ? conf.vocabulary() : found);
    for (const auto& [point, sighting] : seen) {
      if (vocabulary_.Find(sighting.character)) continue;
      Fail("line {} has {}, which is not in the vocabulary that the job gives or the model has",
           sighting.line, DescribeCharacter(sighting.character));
    }
  }

  void ReadIds(int64_t first, std::span<int32_t> ids) const override {
    const int64_t count = std::ssize(ids);
    const size_t last_mark = (first + count) / kMarkEvery + 1;
    const int64_t from = marks_[first / kMarkEvery];
    std::string bytes((last_mark < marks_.size() ? marks_[last_mark] : file_->size()) - from, '\0');
    file_->ReadAt(from, bytes.data(), std::ssize(bytes));
    int64_t found = 0;
    std::string_view rest = bytes;
    for (int64_t i = -(first % kMarkEvery); i < count && !rest.empty(); ++i) {
      const std::string_view character = Take(rest);
      if (const auto id = i >= 0 ? vocabulary_.Find(character) : std::nullopt) ids[found++] = *id;
    }
    if (found < count) FailRun("the file has changed since it was checked");
  }

  std::optional<InputFile> file_;
  Vocabulary vocabulary_;
  int64_t characters_ = 0;
  std::vector<int64_t> marks_;  // Offsets in the file.
  bool bytes_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CharacterReader>(
      "kTextInput", {.summary = "A text's characters or tokens, or a table's column of texts",
                     .settings = {"store_conf", "text_conf", "table_conf"}});
}

}  // namespace lamina
