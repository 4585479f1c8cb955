// Each id becomes a vector, along a new last axis: its row of a learned table, or for kOneHot of
// the identity. A row of one id becomes [batch, features].
#include "ops/embedding.h"
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "layers/lowerable.h"

namespace lamina {
namespace {

class EmbeddingLayer : public Floating<NeuronLayer>, public Exportable, public Lowerable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    learns_ = conf.type() != kOneHot;
    vocabulary_ = learns_ ? conf.embedding_conf().vocab_size() : conf.onehot_conf().vocab_size();
    if (vocabulary_ == 0)
      Fail("it needs {}_conf {{ vocab_size: N }}", learns_ ? "embedding" : "onehot");
    const int64_t width = learns_ ? conf.embedding_conf().feature_dim() : vocabulary_;

    net.ExpectIntegers(0, vocabulary_);
    if (learns_ && conf.embedding_conf().has_padding_id()) {
      padding_ = conf.embedding_conf().padding_id();
      net.AllowPadding(0, *padding_);
    }
    const Shape& ids = net.source(0).shape;
    std::vector<int64_t> dims = ids.dims();
    if (ids.row_size() == 1) dims.resize(1);
    dims.push_back(width);
    net.AddOutput(Shape(dims));
    if (learns_) net.Declare(net.AddParam("weight", {vocabulary_, width}), ParamTrait::kNormalInit);
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    RunOp(LookUpOp{pass.source(0), vocabulary_, learns_ ? pass.param(0) : NoBlob(), pass.output(0),
                   padding_});
  }

  void ComputeGradient(const Pass& pass) override {
    if (!learns_ || !pass.wants_param_grad(0)) return;
    RunOp(SumByIdOp{pass.source(0), pass.output_grad(0), pass.param_grad(0)});
    if (padding_ && *padding_ >= 0 && *padding_ < vocabulary_)
      pass.param_grad(0).Rows(*padding_, 1).Zero();
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    Ints dims = layer.out().Row().dims();
    const int64_t width = dims.back();
    dims.pop_back();
    const Value ids = graph.Reshape(layer.sources[0], Shape(dims));
    if (padding_) {
      const Value is_padding = graph.Op("Equal", {ids, graph.List({*padding_})});
      const Value rows = graph.Op(
          "Gather",
          {graph.Constant(layer.params[0]), graph.Op("Where", {is_padding, graph.List({0}), ids})});
      return {graph.Op(
          "Where", {graph.Op("Unsqueeze", {is_padding, graph.List({-1})}), graph.Float(0), rows})};
    }
    if (!layer.params.empty()) return {graph.Op("Gather", {graph.Constant(layer.params[0]), ids})};
    return {graph.Op("OneHot",
                     {ids, graph.List({width}), graph.Constant(Blob::From<float>({2}, {0, 1}))})};
  }

  Lowered Lower(Builder& net, const Operands& layer) const override {
    return learns_ && !padding_ ? One(net.LookUp(layer.sources[0], layer.params[0])) : std::nullopt;
  }

 private:
  int64_t vocabulary_ = 0;
  bool learns_ = true;
  std::optional<int32_t> padding_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<EmbeddingLayer>(
      registry, "kEmbedding",
      {.summary = "A learned vector for each id", .settings = {"embedding_conf"}});
  AddForEveryDevice<EmbeddingLayer>(
      registry, "kOneHot",
      {.summary = "For each id, a vector of zeros with a one at that id",
       .settings = {"onehot_conf"}});
}

}  // namespace lamina
