#include "layers/input/mixer.h"

#include "base/fail.h"
#include "base/text.h"
#include "lamina/job.pb.h"
#include "runtime/dispatch.h"

namespace lamina {

bool Mixer::IsWanted(const AugmentProto& conf) { return conf.mixup() > 0 || conf.cutmix() > 0; }

Mixer::Mixer(const AugmentProto& conf, const ImageGatherTask& images, int64_t batch,
             SetupContext& net)
    : rule_{conf.mixup(),
            conf.cutmix(),
            conf.mix_chance(),
            images.out_height,
            images.out_width,
            false,
            net.random().Fork(StableHash("mix"))},
      mixes_(net.AddScratch({{batch, sizeof(Mix)}, DType::kUInt8})) {}

BlobSpec Mixer::SetUpLabels(const AugmentProto& conf, const BlobSpec& gathered, bool are_planes,
                            SetupContext& net) {
  const Shape& shape = gathered.shape;
  rule_.labels_are_planes = are_planes;
  if (IsFloating(gathered.dtype)) return gathered;
  if (rule_.labels_are_planes) {
    if (rule_.mixup > 0) Fail("mixup cannot blend masks of classes; cutmix can mix them");
    return gathered;
  }
  // The planner sets `classes` once it has seen the loss, and then sets this layer up again.
  if (!conf.has_classes()) return gathered;
  integers_ = net.AddScratch(gathered);
  if (conf.classes() == 0) return {shape, MasterType(net.dtype())};
  net.ExpectClassLabels(1, conf.classes());
  return {{shape[0], conf.classes()}, MasterType(net.dtype())};
}

const Blob& Mixer::GatheredLabels(const Pass& pass) const {
  return integers_ ? pass.buffer(*integers_) : pass.output(1);
}

void Mixer::Run(const Pass& pass) const {
  RunOp(MixRowsOp{rule_, pass.step(), pass.buffer(mixes_), pass.output(0),
                  integers_ ? pass.buffer(*integers_) : NoBlob(),
                  pass.num_sources() > 1 ? pass.output(1) : NoBlob()});
}

}  // namespace lamina
