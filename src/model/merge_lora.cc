#include "model/merge_lora.h"

#include "base/fail.h"
#include "job/lora.h"
#include "ops/gemm.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

Blob TakeMatrix(NamedBlobs& tensors, const std::string& name) {
  const auto taken = tensors.extract(name);
  if (taken.empty() || taken.mapped().shape().rank() != 2) Fail("it has no matrix \"{}\"", name);
  return taken.mapped();
}

}  // namespace

void MergeLora(ModelFile& model) {
  for (const LoraChange& change : RemoveLora(model.job)) {
    const Blob stored_a = TakeMatrix(model.tensors, change.a);
    const DType dtype = stored_a.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
    const Blob a = stored_a.As(dtype);
    const Blob b = TakeMatrix(model.tensors, change.b).As(dtype);
    const Blob weight = TakeMatrix(model.tensors, change.weight).As(dtype);
    const int64_t rank = a.shape()[0];
    const int64_t in = a.shape()[1];
    const int64_t out = b.shape()[0];
    if (b.shape()[1] != rank ||
        weight.shape() != (change.transposed ? Shape{in, out} : Shape{out, in}))
      Fail("the shapes of \"{}\", \"{}\" and \"{}\" do not fit together", change.weight, change.a,
           change.b);
    RunOp(GemmOp{.shape = change.transposed ? GemmShape{in, out, rank, true, true}
                                            : GemmShape{out, in, rank, false, false},
                 .a = change.transposed ? a : b,
                 .b = change.transposed ? b : a,
                 .c = weight,
                 .beta = 1,
                 .alpha = change.scale});
    model.tensors[change.weight] = weight;
  }
}

ModelFile MergedIfAsked(ModelFile model) {
  if (model.job.proto().lora().merge()) MergeLora(model);
  return model;
}

}  // namespace lamina
