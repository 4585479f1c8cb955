#include "model/text_sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/unicode.h"
#include "job/net_spec.h"
#include "model/model_file.h"

namespace lamina {
namespace {

// For one row at a time. Also gives the vocabulary.
Predictor OpenTextModel(const std::filesystem::path& model, PredictOptions options,
                        Vocabulary& vocabulary) {
  const Job job = ReadModel(model).job;
  for (const LayerProto& layer : job.proto().neuralnet().layer()) {
    if (layer.type() != kTextInput) continue;
    vocabulary = Vocabulary(layer.text_conf().vocabulary());
    options.overrides.push_back(fmt::format("layer.{}.store_conf.batchsize=1", layer.name()));
    if (InNet(layer, Phase::kTest) && vocabulary.size() > 0) break;
  }
  if (vocabulary.size() == 0)
    Fail("{}: it is not a text model: it was not trained on a kTextInput", model.string());
  return Predictor(model, options);
}

}  // namespace

TextSampler::TextSampler(const std::filesystem::path& model, PredictOptions options,
                         double temperature, uint64_t seed)
    : predictor_(OpenTextModel(model, std::move(options), vocabulary_)),
      temperature_(temperature),
      random_(seed) {}

bool TextSampler::ReadsBytes() const {
  return std::ranges::any_of(predictor_.job().proto().neuralnet().layer(),
                             [](const LayerProto& layer) { return layer.text_conf().bytes(); });
}

void TextSampler::Read(const std::string& given) {
  const std::string text = ReadsBytes() ? FromLatin1(given) : given;
  std::string_view prompt = text;
  if (!IsUtf8(prompt)) Fail("the prompt is not UTF-8 text");
  for (; !prompt.empty(); prompt.remove_prefix(FirstCharacter(prompt).size())) {
    const std::optional<int32_t> id = vocabulary_.Find(FirstCharacter(prompt));
    if (!id)
      Fail("the prompt has {}, which the model's text did not",
           DescribeCharacter(FirstCharacter(prompt)));
    ids_.push_back(*id);
  }
}

std::string TextSampler::Next() {
  if (ids_.empty()) ids_.push_back(vocabulary_.Find("\n").value_or(0));
  const int64_t length = predictor_.input_shapes()[0].size();
  ids_.erase(ids_.begin(), ids_.end() - std::min(length, std::ssize(ids_)));
  std::vector<int32_t> row = ids_;
  row.resize(length);
  const Blob scores = predictor_.Predict(Blob::From({1, length}, row));
  const Shape& shape = scores.shape();
  if (shape.rank() != 3 || shape[1] != length || shape[2] < vocabulary_.size()) {
    Fail("the model gives {}, and sampling needs a score for each character at each step",
         shape.ToString());
  }
  ids_.push_back(
      Draw(scores.span<float>().subspan((ids_.size() - 1) * shape[2], vocabulary_.size())));
  return ReadsBytes() ? ToLatin1(vocabulary_[ids_.back()]) : vocabulary_[ids_.back()];
}

int32_t TextSampler::Draw(std::span<const float> scores) {
  const auto best = std::ranges::max_element(scores);
  if (temperature_ == 0) return static_cast<int32_t>(best - scores.begin());
  std::vector<double> sums;
  for (const double score : scores) {
    const double log_odds =
        predictor_.gives_log_probabilities() ? score - *best : std::log(score / *best);
    sums.push_back((sums.empty() ? 0 : sums.back()) + std::exp(log_odds / temperature_));
  }
  const auto drawn =
      std::upper_bound(sums.begin(), sums.end() - 1, random_.Uniform(draws_++) * sums.back());
  return static_cast<int32_t>(drawn - sums.begin());
}

}  // namespace lamina
