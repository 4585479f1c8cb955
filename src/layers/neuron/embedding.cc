#include "layers/neuron/embedding.h"

#include <cmath>

#include "base/fail.h"
#include "base/parallel.h"
#include "lamina/job.pb.h"
#include "ops/element_kernels.h"

namespace lamina {

void EmbeddingLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(1);
  learns_ = conf.type() != kOneHot;
  vocabulary_ = learns_ ? conf.embedding_conf().vocab_size() : conf.onehot_conf().vocab_size();
  if (vocabulary_ == 0)
    Fail("it needs {}_conf {{ vocab_size: N }}", learns_ ? "embedding" : "onehot");
  const int64_t width = learns_ ? conf.embedding_conf().feature_dim() : vocabulary_;

  Declaration& declared = DeclarationOf(net);
  declared.ids = vocabulary_;
  declared.constant_source = 0;
  BlobSpec& ids = declared.sources[0];
  if (IsFloating(ids.dtype)) ids.dtype = MasterType(ids.dtype);  // A 16-bit type cannot count far.
  std::vector<int64_t> dims = ids.shape.dims();
  if (ids.shape.row_size() == 1) dims.resize(1);
  dims.push_back(width);
  net.AddOutput(Shape(dims));
  if (learns_) declared.params[net.AddParam("weight", {vocabulary_, width})].normal = true;
  net.GradientReads(Reads::kSources);
}

void EmbeddingLayer::ComputeFeature(Phase, const Pass& pass) {
  KernelsOf<ElementKernels>(pass.device())
      .LookUp(pass.source(0), vocabulary_, learns_ ? pass.param(0) : Blob(), pass.output(0));
}

void EmbeddingLayer::ComputeGradient(const Pass& pass) {
  if (pass.wants_source_grad(0)) pass.source_grad(0).Zero();
  if (learns_ && pass.wants_param_grad(0))
    SumById(pass.source(0), pass.output_grad(0), pass.param_grad(0));
}

// Each thread owns some of the table's rows.
void EmbeddingLayer::SumById(const Blob& ids, const Blob& dy, const Blob& sums) const {
  const int64_t width = sums.shape()[1];
  DispatchFullPrecision(dy.dtype(), [&]<class T>() {
    Dispatch<int32_t, T>(ids.dtype(), [&]<class Id>() {
      ParallelFor(vocabulary_, width + dy.size() / vocabulary_, [&](int64_t begin, int64_t end) {
        sums.Rows(begin, end - begin).Zero();
        const T* row = dy.data<T>();
        for (const Id id : ids.span<Id>()) {
          if (id >= static_cast<Id>(begin) && id < static_cast<Id>(end)) {
            T* sum = sums.data<T>() + static_cast<int64_t>(id) * width;
#pragma omp simd
            for (int64_t i = 0; i < width; ++i) sum[i] += row[i];
          }
          row += width;
        }
      });
    });
  });
}

LAMINA_REGISTER(registry) {
  registry.Add<EmbeddingLayer>(
      "kEmbedding", {.summary = "A learned vector for each id", .settings = {"embedding_conf"}});
  AddForEveryDevice<EmbeddingLayer>(
      registry, "kOneHot",
      {.summary = "For each id, a vector of zeros with a one at that id",
       .settings = {"onehot_conf"}});
}

}  // namespace lamina
