// kTextInput: windows of a UTF-8 text's characters. Each one's label is the character after it.
#include <array>
#include <map>

#include <numeric>
#include "base/align.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/row_reader.h"
#include "data/vocabulary.h"
#include "lamina/job.pb.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

class TextReader : public RowReader {
 public:
  void ReadRow(int64_t row, void* features, void* labels) const override {
    const int64_t length = spec_.features.shape[1];
    const int64_t start = row % lanes_ * (used_ / lanes_) + row / lanes_ * stride_;
    const std::vector<int32_t> ids = At(path_, [&] {
      std::vector<int32_t> found;
      // Only the last lane can run past the end, and goes on from the start.
      while (std::ssize(found) <= length) {
        const int64_t at = (start + std::ssize(found)) % used_;
        AppendIds(begin_ + at, std::min(length + 1 - std::ssize(found), used_ - at), found);
      }
      return found;
    });
    Dispatch<uint8_t, float, double>(spec_.features.dtype, [&]<class T>() {
      std::copy_n(ids.begin(), length, static_cast<T*>(features));
    });
    std::copy_n(ids.begin() + 1, length, static_cast<int32_t*>(labels));
  }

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

  DataSpec Describe(const LayerProto& conf, DType real) override {
    const StoreProto& store = conf.store_conf();
    const TextProto& own = conf.text_conf();
    if (!store.has_path()) Fail("it needs store_conf {{ path: \"...\" }}");
    if (store.has_label_path()) Fail("a character's label is the next one; leave label_path out");
    if (own.begin() >= own.end())
      Fail("begin is {}, and must be below end, {}", own.begin(), own.end());
    path_ = store.path();
    const int64_t length =
        !own.has_length() && store.shape_size() == 1 ? store.shape(0) : own.length();
    stride_ = own.has_stride() ? own.stride() : length;
    bytes_ = own.bytes();
    lanes_ = own.in_lanes() && store.batchsize_size() > 0 ? store.batchsize(0) : 1;
    return At(path_, [&] {
      file_.emplace(path_);
      ChooseVocabulary(own, Survey());
      const auto share = [&](double part) {
        return static_cast<int64_t>(part * static_cast<double>(characters_));
      };
      begin_ = share(own.begin());
      used_ = share(own.end()) - begin_;
      if (used_ <= length || used_ < lanes_) {
        Fail("the part that is used has {}, and {}", Plural(used_, "character"),
             used_ <= length ? fmt::format("a row needs {}", length + 1)
                             : "each row of a batch needs its own");
      }
      const Shape shape{own.in_lanes() ? CeilDiv(used_ / lanes_, stride_) * lanes_
                                       : (used_ - length - 1) / stride_ + 1,
                        length};
      return DataSpec{{shape, vocabulary_.size() <= 256 ? DType::kUInt8 : real},
                      BlobSpec{shape, DType::kInt32}};
    });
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
            Fail("line {} is not UTF-8 text; save the file as UTF-8", line);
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

  void AppendIds(int64_t first, int64_t count, std::vector<int32_t>& ids) const {
    const size_t last_mark = (first + count) / kMarkEvery + 1;
    const int64_t from = marks_[first / kMarkEvery];
    std::string bytes((last_mark < marks_.size() ? marks_[last_mark] : file_->size()) - from, '\0');
    file_->ReadAt(from, bytes.data(), std::ssize(bytes));
    const int64_t wanted = std::ssize(ids) + count;
    std::string_view rest = bytes;
    for (int64_t i = -(first % kMarkEvery); i < count && !rest.empty(); ++i) {
      const std::string_view character = Take(rest);
      if (const auto id = i >= 0 ? vocabulary_.Find(character) : std::nullopt) ids.push_back(*id);
    }
    if (std::ssize(ids) < wanted) FailRun("the file has changed since it was checked");
  }

  std::string path_;
  std::optional<InputFile> file_;
  Vocabulary vocabulary_;
  int64_t characters_ = 0;
  std::vector<int64_t> marks_;  // Offsets in the file.
  int64_t begin_ = 0;
  int64_t used_ = 0;
  int64_t stride_ = 1;
  int64_t lanes_ = 1;
  bool bytes_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<TextReader>(
      "kTextInput", {.summary = "Windows of a text's characters, each labelled with the next",
                     .settings = {"store_conf", "text_conf"}});
}

}  // namespace lamina
