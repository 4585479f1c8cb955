// Whole transformers: their fast paths, padding, recomputation, resuming and ranks.
#include <numeric>

#include "data/array_file.h"
#include "lamina/predictor.h"
#include "mpi/support.h"
#include "support/training_cases.h"
#include "transformers/support.h"

namespace lamina::test {
namespace {

using Transformers = DeviceTest;
LAMINA_ON_EACH_DEVICE(Transformers);

// A language model on rows of random lengths, which are padded with -1.
Case RandomTransformer(uint64_t seed, const std::string& device) {
  Draws draws(seed);
  const int64_t steps = draws.Between(3, 80);
  const int64_t heads = draws.Between(1, 2);
  const int64_t width = heads * std::array{12, 32, 64}[seed / 3 % 3];
  const int64_t vocabulary = seed % 2 == 0 ? draws.Between(2050, 2100) : draws.Between(9, 40);
  Case each{.row = {steps}, .batch = draws.Between(2, 5), .classes = vocabulary, .device = device};
  each.layers = "import: 'transformer'\n";
  each.Add("kLengths");
  each.Add(
      fmt::format("kEmbedding srclayers: 'data' embedding_conf {{ vocab_size: {} feature_dim: {} "
                  "padding_id: -1 }} "
                  "param {{ init {{ type: kGaussian std: 0.2 }} }}",
                  vocabulary, width));
  each.Add("kPositions");
  const std::string block = std::array{"encoder_block", "gpt2_block", "llama_block"}[seed % 3];
  each.layers += fmt::format(
      "layer {{ name: 'blocks' block: '{}' repeat: 2 srclayers: ['l3'{}] arg: ['width = {}', "
      "'heads = {}', '{}'] }}\n",
      block, seed % 3 == 2 ? "" : ", 'l1'", width, heads,
      seed % 3 == 2    ? "kv_heads = 1"
      : draws.OneIn(2) ? "dropout = 0.2"
                       : "dropout = 0");
  each.Add("kLayerNorm");
  each.Add(
      fmt::format("kInnerProduct {} innerproduct_conf {{ num_output: {} axis: -1 bias_term: {} }}",
                  seed % 4 == 0 ? "" : "params_of: 'l2'", vocabulary, seed % 4 == 0));
  each.Add("kSoftmaxLoss softmaxloss_conf { ignore_label: -1 axis: -1 }");
  each.change_data = [=](Dataset& data) {
    const Shape shape{data.features.shape()[0], steps};
    std::vector<int32_t> ids(shape.size());
    for (int64_t i = 0; i < shape.size(); ++i) {
      const bool real = i % steps <= static_cast<int64_t>(Random(3).Bits(i / steps) % steps);
      ids[i] = real ? static_cast<int32_t>(Random(2).Bits(i) % vocabulary) : -1;
    }
    data.features = Blob::From(shape, ids);
    for (int32_t& id : ids) id = id < 0 ? id : static_cast<int32_t>((id + 1) % vocabulary);
    data.labels = Blob::From(shape, ids);
  };
  return each;
}

TEST_P(Transformers, TrainAsThePlainNetDoes) {
  std::multiset<std::string> paths;
  for (uint64_t seed = 0; seed < 9; ++seed) {
    const Case each = RandomTransformer(seed, GetParam());
    paths.merge(ExpectSameAsPlain(each, seed % 2 == 0 && GetParam() == "gpu" ? "kBF16" : "kTF32"));
  }
  EXPECT_GT(paths.count("fuse_head"), 0);
  EXPECT_GT(paths.count(kFuseSumPass), 0);
  EXPECT_EQ(paths.contains("fuse_residual"), GetParam() == "gpu");
}

TEST_P(Transformers, RecomputingKeepsTheBitsAndSavesMemory) {
  for (const std::string& layers : {kGptLayers, kLlamaLayers}) {
    WriteLanguageJob(layers);
    for (const std::string precision : {"kFP32", "kBF16"}) {
      const auto job = [&](const std::string& recompute) {
        return Job::FromFile("job.conf",
                             {"layer.blocks.repeat=6", "train_steps=4", "precision=" + precision,
                              "layer.blocks.recompute=" + recompute});
      };
      const NamedBlobs kept = WeightsOf(TrainHere(job("false")).model);
      EXPECT_TRUE(Near(WeightsOf(TrainHere(job("true")).model), kept, 0));
      const auto bytes = [&](const std::string& recompute) {
        return PlannedJob(job(recompute), {GetParam()}).train_net().plan().arena_bytes;
      };
      EXPECT_LT(bytes("true"), bytes("false") / 2);
    }
  }
}

TEST_P(Transformers, ResumeExactly) {
  WriteLanguageJob(kGptLayers);
  const auto job = [](int steps) {
    return Job::FromFile("job.conf", {"precision=kBF16", fmt::format("train_steps={}", steps)});
  };
  const NamedBlobs whole = WeightsOf(TrainHere(job(12)).model);
  TrainHere(job(5));
  EXPECT_TRUE(Near(WeightsOf(TrainHere(job(12), true).model), whole, 0));
}

TEST_P(Transformers, PaddingChangesNoPrediction) {
  for (const std::string encoder : {R"(block: "encoder_block" arg: ["width = 8", "heads = 2"])",
                                    "type: kGRU gru_conf { dim_hidden: 4 bidirectional: true }"}) {
    WriteNpy("x.npy", Blob({4, 9}, DType::kInt32));
    WriteNpy("y.npy", Blob::From<int32_t>({4}, {0, 1, 2, 0}));
    const Job job = Job::FromText(
        fmt::format(R"(train_steps: 3 precision: kFP32 updater {{ type: kAdam }} neuralnet {{
      import: "transformer"
      layer {{ name: "data" type: kArrayInput store_conf {{ path: "x.npy" label_path: "y.npy" batchsize: 4 }} }}
      layer {{ name: "lengths" type: kLengths lengths_conf {{ padding_id: 5 }} }}
      layer {{ name: "embed" type: kEmbedding srclayers: "data" embedding_conf {{ vocab_size: 6 feature_dim: 8 }} }}
      layer {{ name: "encoder" srclayers: ["embed", "lengths"] {} }}
      layer {{ name: "pool" type: kTimePooling srclayers: ["encoder", "lengths"] }}
      layer {{ name: "head" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
      layer {{ name: "loss" type: kSoftmaxLoss }} }})",
                    encoder),
        "job.conf");
    const fs::path model = TrainHere(job).model;
    const Blob alone = Predictor(model, {GetParam(), "", {"layer.data.store_conf.shape=4"}})
                           .Predict(Blob::From<int32_t>({1, 4}, {3, 1, 4, 2}));
    const Blob batch =
        Predictor(model, {GetParam()}).Predict(Blob::From<int32_t>({3, 9}, {1, 2, 3, 4, 0, 1, 2,
                                                                            3, 4, 3, 1, 4, 2, 5,
                                                                            5, 5, 5, 5, 5, 5, 5,
                                                                            5, 5, 5, 5, 5, 5}));
    EXPECT_TRUE(Near(batch.Rows(1, 1), alone, 1e-6));
    EXPECT_FALSE(Near(batch.Rows(0, 1), alone, 1e-3));
    EXPECT_NEAR(std::reduce(batch.data<float>() + 6, batch.data<float>() + 9), 1,
                1e-6);  // An empty row.
  }
}

TEST_P(Transformers, AttentionNeedsMemoryInProportionToTheLength) {
  const auto bytes = [&](int length) {
    WriteLanguageJob(kLlamaLayers, length);
    return PlannedJob(Job::FromFile("job.conf"), {GetParam()}).train_net().plan().arena_bytes;
  };
  EXPECT_LT(bytes(1600), 9 * bytes(200));
}

TEST_P(Transformers, MistakesAreNamed) {
  const auto refusal = [&](const std::string& layers) {
    WriteLanguageJob(layers);
    return ErrorOf([&] { TrainHere(Job::FromFile("job.conf")); });
  };
  const auto attention = [&](const std::string& more) {
    return refusal("layer { name: 'mix' type: kAttention " + more + " }");
  };
  EXPECT_THAT(attention("attention_conf { heads: 2 }"),
              Mentions("\"mix\"", "6 heads", "16 features"));
  EXPECT_THAT(attention("attention_conf { heads: 4 kv_heads: 3 }"),
              Mentions("multiple of kv_heads"));
  EXPECT_THAT(attention("srclayers: ['embed', 'embed']"), Mentions("source 1 must be [6, 48, 32]"));
  EXPECT_THAT(attention("attention_conf { heads: 2 kv_heads: 1 rotary_frequency: 1 }"),
              Mentions("1 value", "needs 2"));
  EXPECT_THAT(refusal("layer { name: 'p' type: kPositions positions_conf { size: 40 } }"),
              Mentions("48 steps", "40"));
  EXPECT_THAT(refusal("layer { name: 'b' block: 'gpt2_block' srclayers: ['embed', 'embed', "
                      "'embed'] arg: ['width = 16', 'heads = 2'] }"),
              Mentions("1 input", "optionally lengths", "names 3"));
}

// A GPU takes the columns that are not whole packs apart, in each of the head's three GEMMs.
TEST_P(Transformers, ALargeHeadOfAnOddVocabularyTrainsAlike) {
  constexpr int64_t kVocabulary = 4099;
  Case each{.row = {512, 128}, .batch = 4, .classes = kVocabulary, .device = GetParam()};
  each.Add("kLayerNorm");
  each.AddInnerProduct(kVocabulary, "axis: -1 bias_term: false");
  each.Add("kSoftmaxLoss");
  each.change_data = [](Dataset& data) {
    data.labels = Blob({data.features.shape()[0], 512}, DType::kInt32);
    for (int64_t i = 0; int32_t & label : data.labels.span<int32_t>())
      label = kVocabulary - 1 - i++ % 9;
  };
  ExpectAlikeInFp32(TrainCase(each, "kFP32", "", 2), TrainCase(each, "kFP32", kEveryFastPath, 2));
}

using TransformerRanks = RanksTest;
LAMINA_ON_EACH_DEVICE(TransformerRanks);

TEST_P(TransformerRanks, TwoMatchOneProcess) {
  const std::string settings = "--set updater.type=kSGD --set train_steps=10 ";
  for (const std::string& layers : {kGptLayers, kLlamaLayers}) {
    WriteLanguageJob(layers);
    TrainIn("one", settings);
    TrainIn("two", settings + "--ranks 2");
    EXPECT_TRUE(SameModels("two", "one"));
  }
}

}  // namespace
}  // namespace lamina::test
