// kTextInput with tokens: windows of a token file, or of a text that is tokenized whole.
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/gzip_reader.h"
#include "data/sniff.h"
#include "data/text/token_file.h"
#include "data/text/window_reader.h"
#include "data/tokenizer/of_job.h"
#include "job/text_inputs.h"
#include "lamina/device.h"

namespace lamina {
namespace {

int64_t BareIdBytes(const TextProto& conf) {
  if (conf.has_id_type()) return conf.id_type() == TextProto::UINT16 ? 2 : 4;
  return TokenizerOf(conf)->size() <= 1 << 16 ? 2 : 4;
}

std::string WholeText(const std::string& path) {
  constexpr int64_t kCopiesWhileTokenizing = 8;
  const InputFile file(path);
  if (file.size() > Cpu().AvailableBytes() / kCopiesWhileTokenizing) {
    Fail("it is {}, which is too much to tokenize in memory; save its ids as a token file",
         FormatBytes(file.size()));
  }
  const std::string bytes = file.Text(0, file.size());
  if (IsGzip(bytes)) Fail("it is gzipped; unpack it");
  std::string text = NormalizeText(bytes);
  if (const size_t end = std::min(Utf8Prefix(text), text.find('\0')); end < text.size()) {
    Fail("line {} is not UTF-8 text; save the file as UTF-8, or if it holds ids, set id_type",
         std::count(text.data(), text.data() + end, '\n') + 1);
  }
  return text;
}

class TokenReader : public WindowReader {
 public:
  bool PrefersStreaming() const override {
    constexpr int64_t kManyBytes = 64 << 20;
    return BytesOf(spec_) > kManyBytes;
  }

  int64_t RowsThatOverlap() const override {
    return std::max<int64_t>(spec_.features.shape[1] / stride(), 1);
  }

 private:
  Sequence OpenSequence(const LayerProto& conf, DType) override {
    const TextProto& own = conf.text_conf();
    const std::string& path = conf.store_conf().path();
    if (own.has_id_type() || path.ends_with(".bin") || path.ends_with(".npy")) {
      file_.emplace(path, own.has_id_type() || HasTokenizer(conf) ? BareIdBytes(own) : 1);
      return {file_->size(), "token", DType::kInt32};
    }
    if (IsTableName(path))
      Fail("it is named as a table, so text_conf must say which `column` holds the texts");
    ids_ = TokenizerOf(own)->Encode(WholeText(path), false);
    NoteOnce("{}: {}", path, Plural(std::ssize(ids_), "token"));
    return {std::ssize(ids_), "token", DType::kInt32};
  }

  void ReadIds(int64_t first, std::span<int32_t> ids) const override {
    if (file_) return file_->Read(first, ids);
    std::copy_n(ids_.begin() + first, ids.size(), ids.begin());
  }

  std::optional<TokenFile> file_;
  std::vector<int32_t> ids_;  // If there is no such file.
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<TokenReader>(kTokenReader, {}); }

}  // namespace lamina
