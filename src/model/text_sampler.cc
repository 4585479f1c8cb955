#include "model/text_sampler.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "base/unicode.h"
#include "data/tokenizer/of_job.h"
#include "data/vocabulary.h"
#include "job/text_inputs.h"
#include "model/decoder.h"

namespace lamina {
namespace {

// Between a model's text and its ids.
class TextCodec {
 public:
  virtual ~TextCodec() = default;

  virtual int64_t size() const = 0;
  // At least one id.
  virtual std::vector<int32_t> Encode(const std::string& prompt) = 0;
  // Of the ids that follow the prompt, in turn.
  virtual std::string Decode(int32_t id) = 0;
  virtual std::string Finish() { return ""; }
};

class CharacterCodec : public TextCodec {
 public:
  explicit CharacterCodec(const TextProto& conf)
      : vocabulary_(conf.vocabulary()), bytes_(conf.bytes()) {}

  int64_t size() const override { return vocabulary_.size(); }

  std::vector<int32_t> Encode(const std::string& prompt) override {
    const std::string text = bytes_ ? FromLatin1(prompt) : prompt;
    if (!IsUtf8(text)) Fail("the prompt is not UTF-8 text");
    std::vector<int32_t> ids;
    for (std::string_view rest = text; !rest.empty();
         rest.remove_prefix(FirstCharacter(rest).size())) {
      const std::optional<int32_t> id = vocabulary_.Find(FirstCharacter(rest));
      if (!id)
        Fail("the prompt has {}, which the model's text did not",
             DescribeCharacter(FirstCharacter(rest)));
      ids.push_back(*id);
    }
    if (ids.empty()) ids.push_back(vocabulary_.Find("\n").value_or(0));
    return ids;
  }

  std::string Decode(int32_t id) override {
    return bytes_ ? ToLatin1(vocabulary_[id]) : vocabulary_[id];
  }

 private:
  Vocabulary vocabulary_;
  bool bytes_;
};

class TokenCodec : public TextCodec {
 public:
  explicit TokenCodec(const TextProto& conf)
      : conf_(conf), tokenizer_(*TokenizerOf(conf)), decoder_(tokenizer_) {}

  int64_t size() const override { return tokenizer_.size(); }

  std::vector<int32_t> Encode(const std::string& prompt) override {
    if (!IsUtf8(prompt)) Fail("the prompt is not UTF-8 text");
    std::vector<int32_t> ids = tokenizer_.Encode(prompt);
    // The spacing of the next token depends on whether one came before it.
    for (const int32_t id : ids) decoder_.Add(id);
    if (!ids.empty()) return ids;
    if (conf_.end_id().empty()) Fail("the model has no end token to start from; give it a prompt");
    return {conf_.end_id(0)};
  }

  std::string Decode(int32_t id) override { return decoder_.Add(id); }
  std::string Finish() override { return decoder_.Finish(); }

 private:
  const TextProto& conf_;
  Tokenizer tokenizer_;
  StreamDecoder decoder_;
};

// The input layer that predictions go through.
LayerProto TextInputOf(const Job& job) {
  const NetSpec net = SelectInferenceNet(job);
  for (const LayerSpec* input : net.Inputs()) {
    if (HasTokenizer(input->conf) || !input->conf.text_conf().vocabulary().empty())
      return input->conf;
  }
  Fail(
      "it is not a text model: it was not trained on a kTextInput of characters, or one with a "
      "tokenizer");
}

void CheckRanges(const TextRequest& request) {
  const TokenSampling& sampling = request.sampling;
  if (request.length < 0) Fail("length is {}, and must be 0 or more", request.length);
  for (const auto& [name, count] :
       {std::pair<const char*, int64_t>{"top_k", sampling.top_k}, {"context", request.context}}) {
    if (count < 0 || count > INT32_MAX)
      Fail("{} is {}, and must be from 0 to {}", name, count, INT32_MAX);
  }
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0)
    Fail("temperature is {}, and must be 0 or more", sampling.temperature);
  if (std::isnan(sampling.top_p) || sampling.top_p <= 0 || sampling.top_p > 1)
    Fail("top_p is {}, and must be above 0, and at most 1", sampling.top_p);
}

}  // namespace

SampledText SampleText(const std::filesystem::path& model, const PredictOptions& options,
                       const TextRequest& request,
                       const std::function<void(const std::string&)>& write) {
  constexpr int64_t kLongest = int64_t{1} << 62;
  CheckRanges(request);
  LoadedNet loaded(ReadModel(model), options.device, options.overrides);
  const LayerProto input = At(model.string(), [&] { return TextInputOf(loaded.job()); });
  const TextProto& conf = input.text_conf();
  const std::unique_ptr<TextCodec> codec =
      HasTokenizer(input) ? std::unique_ptr<TextCodec>(std::make_unique<TokenCodec>(conf))
                          : std::make_unique<CharacterCodec>(conf);
  std::vector<int32_t> ids = codec->Encode(request.prompt);
  const int64_t total = std::ssize(ids) + std::min(request.length, kLongest);
  const std::unique_ptr<Decoder> decoder = At(model.string(), [&] {
    return Decoder::For(loaded, {request.sampling, codec->size(), total, request.context});
  });

  write(request.prompt);
  const Stopwatch stopwatch;
  SampledText sampled;
  for (bool ended = false; !ended && std::ssize(ids) < total;) {
    std::string text;
    for (const int32_t id : decoder->Continue(ids, total - std::ssize(ids))) {
      ended = std::ranges::count(conf.end_id(), id) > 0;
      if (ended) break;
      ids.push_back(id);
      text += codec->Decode(id);
      ++sampled.tokens;
    }
    write(text);
  }
  write(codec->Finish());
  sampled.seconds = stopwatch.seconds();
  return sampled;
}

}  // namespace lamina
