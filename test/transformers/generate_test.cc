#include <algorithm>
#include <cmath>
#include <numeric>

#include "lamina/predictor.h"
#include "model/decoder.h"
#include "transformers/support.h"

namespace lamina::test {
namespace {

class Generating : public DeviceTest {
 protected:
  fs::path TrainModel(const std::string& layers) const {
    WriteLanguageJob(layers);
    return TrainHere(Job::FromFile("job.conf")).model;
  }

  // Returns the prompt and what follows it.
  std::vector<int32_t> Decode(const fs::path& model, std::vector<int32_t> ids, int64_t total,
                              const TokenSampling& sampling, bool caches,
                              const std::vector<std::string>& overrides = {}) const {
    LoadedNet loaded(ReadModel(model), GetParam(), overrides);
    const auto decoder = Decoder::For(loaded, {sampling, 7, total});
    EXPECT_EQ(decoder->caches(), caches);
    while (std::ssize(ids) < total)
      std::ranges::copy(decoder->Continue(ids, total - std::ssize(ids)), std::back_inserter(ids));
    return ids;
  }

  // Checks that each drawn token is where its random number falls among the probabilities that the
  // whole row gives, when it starts at `first`.
  void ExpectDrawnFromTheRow(const fs::path& model, const std::vector<int32_t>& ids, int first,
                             int begin, int end, int prompt, Random random,
                             double tolerance) const {
    std::vector<int32_t> row(ids.begin() + first, ids.begin() + end - 1);
    row.resize(48);
    const Blob all = Predictor(model, {GetParam()}).Predict(Blob::From({1, 48}, row));
    for (int at = begin; at < end; ++at) {
      const float* p = all.data<float>() + (at - 1 - first) * 7;
      const double below = std::reduce(p, p + ids[at]);
      EXPECT_GT(random.Uniform(at - prompt), below - tolerance) << at;
      EXPECT_LT(random.Uniform(at - prompt), below + p[ids[at]] + tolerance) << at;
    }
  }
};
LAMINA_ON_EACH_DEVICE(Generating);

TEST_P(Generating, TheCacheDrawsWhatWholeRowsWould) {
  for (const std::string& layers : {kGptLayers, kLlamaLayers}) {
    const fs::path model = TrainModel(layers);
    // The long prompt takes two chunks, of which the second ends past the cache.
    for (const int prompt : {1, 5, 40}) {
      std::vector<int32_t> ids;
      for (int i = 0; i < prompt; ++i) ids.push_back(i * i % 7);
      const TokenSampling sampling{.random = Random(prompt)};
      const std::vector<int32_t> drawn = Decode(model, ids, 70, sampling, true);
      ExpectDrawnFromTheRow(model, drawn, 0, prompt, 49, prompt, sampling.random, 1e-4);
      // When the cache is full, it starts again from the last 24 tokens.
      ExpectDrawnFromTheRow(model, drawn, 25, 49, 70, prompt, sampling.random, 1e-4);
      ExpectDrawnFromTheRow(model, Decode(model, ids, 49, sampling, true, {"precision=kBF16"}), 0,
                            prompt, 49, prompt, sampling.random, 0.03);
    }
  }
}

TEST_P(Generating, ANetThatMixesStepsInOtherWaysRunsWholeRows) {
  for (
      const std::string layers :
      {R"(layer { name: "gru" type: kGRU gru_conf { dim_hidden: 16 } })",
       R"(layer { name: "add" type: kFormula formula_conf { expression: "x + p" learn { name: "p" shape: [48, 16] } } })"}) {
    const fs::path model = TrainModel(layers);
    ExpectDrawnFromTheRow(model, Decode(model, {1, 2}, 30, {}, false), 0, 2, 30, 2, Random(0),
                          1e-4);
  }
}

TEST_P(Generating, TopKAndTopPKeepTheLikeliest) {
  const std::vector<float> odds{1, 8, 0.5, 4, 2, 0.5};
  std::vector<float> logits;
  for (const float each : odds) logits.push_back(std::log(each));
  const Blob scores = Blob::From({6}, logits).To(device());
  const Blob weights(scores.spec(), device());
  const Blob id({1}, DType::kInt32, device());
  const Blob record({sizeof(StepInfo)}, DType::kUInt8, device());
  const auto expect = [&](const TokenSampling& sampling, const std::vector<double>& wanted) {
    constexpr int64_t kDraws = 2000;
    const Blob history({kDraws}, DType::kInt32, device());
    for (int64_t draw = 0; draw < kDraws; ++draw) {
      const StepInfo step{0, draw, 0, 1};
      device().Copy(record.raw(), &step, sizeof step);
      RunOp(SampleTokenOp{sampling, static_cast<const StepInfo*>(record.raw()), scores, false,
                          weights, id, history});
    }
    const std::vector<int32_t> drawn = history.ToVector<int32_t>();
    for (int32_t token = 0; token < 6; ++token) {
      const double p = wanted[token] / std::reduce(wanted.begin(), wanted.end());
      EXPECT_NEAR(static_cast<double>(std::ranges::count(drawn, token)) / kDraws, p,
                  4 * std::sqrt(p * (1 - p) / kDraws))
          << token;
    }
  };
  expect({}, {1, 8, 0.5, 4, 2, 0.5});
  expect({.temperature = 0}, {0, 1, 0, 0, 0, 0});
  expect({.temperature = 0.5}, {1, 64, 0.25, 16, 4, 0.25});
  expect({.top_k = 3}, {0, 8, 0, 4, 2, 0});
  expect({.top_k = 5}, {1, 8, 0.5, 4, 2, 0.5});  // The last two tie.
  expect({.top_p = 0.7}, {0, 8, 0, 4, 0, 0});
  expect({.top_p = 0.8}, {0, 8, 0, 4, 2, 0});
  expect({.top_k = 3, .top_p = 0.8}, {0, 8, 0, 4, 0, 0});
}

TEST_P(Generating, TheCommandChecksItsFlags) {
  const std::string generate =
      "generate " + TrainModel(kGptLayers).string() + " --prompt 'bad ' --length 60 ";
  const std::string greedy = Lamina(generate + "--temperature 0").out;
  EXPECT_EQ(greedy.size(), 65);
  EXPECT_EQ(Lamina(generate + "--top-k 1").out, greedy);
  EXPECT_EQ(Lamina(generate + "--top-p 0.01 --seed 5").out, greedy);
  EXPECT_EQ(Lamina(generate + "--context 1").out.size(), 65);
  EXPECT_THAT(Lamina(generate + "--top-p 0").err, Mentions("--top-p", "above 0"));
  EXPECT_THAT(Lamina(generate + "--context 49").err, Mentions("49", "at most 48"));
}

}  // namespace
}  // namespace lamina::test
