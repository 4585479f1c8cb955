// BERT, RoBERTa and DistilBERT. They have the same blocks, and differ in their embeddings, their
// heads and their names.
#include <fmt/format.h>

#include "interop/huggingface/architecture.h"

namespace lamina::huggingface {
namespace {

// The modules of one block.
struct EncoderNames {
  std::string blocks, query, key, value, out, norm1, up, down, norm2;
};

struct EncoderEmbeddings {
  int64_t vocabulary, positions;
  int64_t first_position = 0;
  int64_t token_types = 0;
};

// Every token is of the first type. The other rows are kept, so that the model can be exported.
void AddTokenTypes(NetPart& net, const std::string& module, int64_t types, int64_t width) {
  net.AddLayer("types",
               fmt::format("type: kParameter  parameter_conf {{ shape: [{}, {}] }}", types, width));
  net.Map("types.weight", module + ".weight", {types, width});
  if (types > 1) {
    net.AddLayer(
        "first_type",
        fmt::format("type: kSlice  slice_conf {{ slice_dim: 1  size: [1, {}] }}", types - 1));
  }
  net.AddLayer("add_type",
               fmt::format(R"(type: kFormula  srclayers: ["positions", "{}"])",
                           types > 1 ? "first_type" : "types"),
               {R"(formula_conf { input: ["x", "type"]  expression: "x + type" })"});
}

void AddEncoderBody(Architecture& model, const EncoderEmbeddings& embeddings,
                    const BlockSettings& block, const EncoderNames& names) {
  const int64_t width = model.width = block.width;
  model.vocabulary = embeddings.vocabulary;
  model.max_length = embeddings.positions - embeddings.first_position;
  model.spare.insert(model.spare.end(), {".position_ids", ".token_type_ids"});
  NetPart& net = model.body;
  const std::string tables = model.prefix + "embeddings.";
  net.AddLayer("lengths", "type: kLengths");
  net.AddEmbedding(tables + "word_embeddings", embeddings.vocabulary, width);
  const int64_t offset = embeddings.first_position;
  net.AddLayer("positions", fmt::format("type: kPositions  positions_conf {{ size: {}{} }}",
                                        embeddings.positions,
                                        offset > 0 ? fmt::format("  offset: {}", offset) : ""));
  net.Map("positions.weight", tables + "position_embeddings.weight", {embeddings.positions, width});
  if (embeddings.token_types > 0)
    AddTokenTypes(net, tables + "token_type_embeddings", embeddings.token_types, width);
  net.AddLayerNorm("embed_norm", tables + "LayerNorm", width, block.epsilon);
  net.AddDropout("embed_drop", block.dropout);
  net.AddLayer("blocks",
               fmt::format(R"(block: "encoder_block"  repeat: {}  srclayers: ["{}", "lengths"])",
                           block.depth, block.dropout > 0 ? "embed_drop" : "embed_norm"),
               block.Arguments());
  for (int64_t i = 0; i < block.depth; ++i) {
    const std::string ours = fmt::format("blocks.{}.", i);
    const std::string theirs = fmt::format("{}{}.{}.", model.prefix, names.blocks, i);
    net.MapLinear(
        ours + "qkv",
        {{theirs + names.query, width}, {theirs + names.key, width}, {theirs + names.value, width}},
        width);
    net.MapLinear(ours + "out", {{theirs + names.out, width}}, width);
    net.MapLayerNorm(ours + "norm1", theirs + names.norm1, width);
    net.MapLinear(ours + "up", {{theirs + names.up, block.hidden}}, width);
    net.MapLinear(ours + "down", {{theirs + names.down, width}}, block.hidden);
    net.MapLayerNorm(ours + "norm2", theirs + names.norm2, width);
  }
}

// What BERT and RoBERTa share. Returns the dropout ratio of a classifier.
double ReadBertBody(Config& config, Architecture& model, int64_t usual_vocabulary,
                    int64_t first_position) {
  config.Require("position_embedding_type", "absolute");
  // Left over from the TensorFlow checkpoints.
  config.Allow({"directionality", "pooler_fc_size", "pooler_num_attention_heads",
                "pooler_num_fc_layers", "pooler_size_per_head", "pooler_type"});
  const BlockSettings block{
      .depth = config.Integer("num_hidden_layers", 12, 1, kMostBlocks),
      .width = config.Integer("hidden_size", 768),
      .heads = config.Integer("num_attention_heads", 12),
      .hidden = config.Integer("intermediate_size", 3072),
      .activation = ReadActivation(config, "hidden_act", "gelu"),
      .epsilon = config.Positive("layer_norm_eps", 1e-12),
      .dropout = config.Dropout("hidden_dropout_prob", 0.1),
      .attention_dropout = config.Dropout("attention_probs_dropout_prob", 0.1)};
  config.Require("embedding_size", block.width);
  AddEncoderBody(model,
                 {config.Integer("vocab_size", usual_vocabulary),
                  config.Integer("max_position_embeddings", 512, first_position + 2),
                  first_position, config.Integer("type_vocab_size", 2)},
                 block,
                 {"encoder.layer", "attention.self.query", "attention.self.key",
                  "attention.self.value", "attention.output.dense", "attention.output.LayerNorm",
                  "intermediate.dense", "output.dense", "output.LayerNorm"});
  return config.Dropout("classifier_dropout", block.dropout);
}

}  // namespace

Architecture ReadBert(Config& config) {
  Architecture model{.family = "Bert", .prefix = "bert.", .spare = {"cls."}};
  const double dropout = ReadBertBody(config, model, 30522, 0);
  model.pooler.AddLinear("pooler", {"bert.pooler.dense", model.width}, model.width);
  model.pooler.AddLayer("pooler_act", "type: kTanh");
  model.pooler.AddDropout("pooler_drop", dropout);
  return model;
}

Architecture ReadRoberta(Config& config) {
  Architecture model{.family = "Roberta",
                     .prefix = "roberta.",
                     .classifier = "classifier.out_proj",
                     .spare = {"lm_head.", "pooler."}};
  // Its positions count on from the id of the padding.
  const double dropout =
      ReadBertBody(config, model, 50265, config.Integer("pad_token_id", 1, 0) + 1);
  model.pooler.AddDropout("pool_drop", dropout);
  model.pooler.AddLinear("pooler", {"classifier.dense", model.width}, model.width);
  model.pooler.AddLayer("pooler_act", "type: kTanh");
  model.pooler.AddDropout("pooler_drop", dropout);
  return model;
}

Architecture ReadDistilBert(Config& config) {
  Architecture model{.family = "DistilBert", .prefix = "distilbert.", .spare = {"vocab_"}};
  // Sinusoidal positions are saved as a table, like learned ones.
  config.Allow({"sinusoidal_pos_embds", "qa_dropout", "tie_weights_"});
  const BlockSettings block{.depth = config.Integer("n_layers", 6, 1, kMostBlocks),
                            .width = config.Integer("dim", 768),
                            .heads = config.Integer("n_heads", 12),
                            .hidden = config.Integer("hidden_dim", 3072),
                            .activation = ReadActivation(config, "activation", "gelu"),
                            .epsilon = 1e-12,
                            .dropout = config.Dropout("dropout", 0.1),
                            .attention_dropout = config.Dropout("attention_dropout", 0.1)};
  AddEncoderBody(
      model,
      {config.Integer("vocab_size", 30522), config.Integer("max_position_embeddings", 512, 2)},
      block,
      {"transformer.layer", "attention.q_lin", "attention.k_lin", "attention.v_lin",
       "attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"});
  model.pooler.AddLinear("pooler", {"pre_classifier", model.width}, model.width);
  model.pooler.AddLayer("pooler_act", "type: kReLU");
  model.pooler.AddDropout("pooler_drop", config.Dropout("seq_classif_dropout", 0.2));
  return model;
}

}  // namespace lamina::huggingface
