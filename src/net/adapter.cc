#include "net/adapter.h"

#include <algorithm>
#include <utility>

#include "base/align.h"
#include "ops/elementwise.h"
#include "ops/integers.h"
#include "ops/loss_scale.h"

namespace lamina {
namespace {

using Blobs = std::vector<std::optional<Blob>>;

class AdaptedCall {
 public:
  AdaptedCall(const Bindings& net, const Declaration& declared, bool gradient, Blob loss_scale,
              const Blob& param_staging, LayerMethod method)
      : net_device_(net.device),
        own_(net),
        loss_scale_(std::move(loss_scale)),
        method_(std::move(method)) {
    own_.device = declared.setting.device;
    Stage(own_.metrics, own_.metrics.dtype(), true, true);
    for (size_t i = 0; i < own_.sources.size(); ++i) {
      const DType dtype = declared.sources[i].dtype;
      Stage(own_.sources, i, dtype, true, false);
      if (gradient) StageGradient(own_.source_grads[i], dtype, false, net.wants_source_grads[i]);
    }
    for (size_t i = 0; i < own_.outputs.size(); ++i) {
      const auto& [spec, view_of] = declared.outputs[i];
      Stage(own_.outputs, i, spec.dtype, gradient || view_of, !gradient && !view_of);
      if (gradient) StageGradient(own_.output_grads[i], spec.dtype, true, false);
    }
    if (!param_staging.empty()) ConvertParamsInto(param_staging, declared);
    for (size_t i = 0; i < own_.params.size(); ++i) {
      Stage(own_.params, i, declared.ParamType(i), true, declared.params[i].state && !gradient);
      if (gradient)
        StageGradient(own_.param_grads[i], own_.param_grads[i]->dtype(), false,
                      net.wants_param_grads[i]);
    }
    for (size_t i = 0; i < own_.buffers.size(); ++i) {
      const auto& [spec, saved] = declared.buffers[i];
      Stage(own_.buffers, i, spec.dtype, saved && gradient, saved && !gradient);
    }
  }

  void operator()(const StepRecord* step) const {
    StepRecord on_host{};
    if (own_.device != net_device_) {
      net_device_->Copy(&on_host, step, sizeof on_host);
      step = &on_host;
    }
    for (const Move& move : in_) move.Run();
    method_(Pass(own_, step));
    for (const Move& move : out_) move.Run();
  }

 private:
  // To another device or to another type, not both.
  struct Move {
    Blob from;
    Blob to;
    Blob scale{};
    bool divides = false;

    void Run() const {
      if (!scale.empty()) return RunOp(LossScaleOp{from, scale, divides, to});
      if (from.dtype() == to.dtype()) return to.CopyFrom(from);
      if (!IsFloating(from.dtype())) return RunOp(FromIntegersOp{from, to});
      IsFloating(to.dtype()) ? RunOp(ConvertOp{from, to}) : RunOp(ToIntegersOp{from, to});
    }
  };

  void ConvertParamsInto(const Blob& staging, const Declaration& declared) {
    int64_t offset = 0;
    for (size_t i = 0; i < own_.params.size(); ++i) {
      std::optional<Blob>& param = own_.params[i];
      if (!param || param->dtype() == declared.ParamType(i)) continue;
      const Blob stored =
          std::exchange(*param, staging.View({param->shape(), declared.ParamType(i)}, offset));
      in_.push_back({stored, *param});
      offset += Aligned(param->bytes());
    }
  }

  void StageGradient(std::optional<Blob>& blob, DType dtype, bool read, bool written) {
    if (!blob) return;
    if (!loss_scale_.empty()) {
      const Blob outer = std::exchange(*blob, Blob(blob->shape(), dtype, *net_device_));
      if (read) in_.push_back({outer, *blob, loss_scale_, true});
      if (written) out_.insert(out_.begin(), {*blob, outer, loss_scale_});
    }
    Stage(*blob, dtype, read, written);
  }

  void Stage(Blobs& blobs, size_t i, DType dtype, bool read, bool written) {
    if (blobs[i]) Stage(*blobs[i], dtype, read, written);
  }

  // The net's device converts the type, since it is the faster at that.
  void Stage(Blob& blob, DType dtype, bool read, bool written) {
    for (Device* device : {net_device_, own_.device}) {
      if (blob.dtype() == dtype && &blob.device() == device) continue;
      const Blob outer = std::exchange(blob, Blob(blob.shape(), dtype, *device));
      if (read) in_.push_back({outer, blob});
      if (written) out_.insert(out_.begin(), {blob, outer});
    }
  }

  Device* net_device_;
  Bindings own_;
  Blob loss_scale_;
  LayerMethod method_;
  std::vector<Move> in_, out_;
};

}  // namespace

int64_t ParamStagingBytes(const Plan& plan) {
  int64_t most = 0;
  for (const Call& call : plan.calls) {
    int64_t bytes = 0;
    for (const int id : call.operands.params) {
      if (id == kNoTensor) continue;
      const Tensor& tensor = plan.tensors[id];
      const DType stored = tensor.param->dtype;
      if (!IsFullPrecision(stored) && stored != tensor.spec.dtype)
        bytes += Aligned(tensor.spec.bytes());
    }
    most = std::max(most, bytes);
  }
  return most;
}

int64_t StagingBytes(const Plan& plan) {
  int64_t bytes = 0;
  for (const Call& call : plan.calls) {
    if (call.kind != Call::Kind::kFeature && call.kind != Call::Kind::kGradient) continue;
    const Declaration& declared = call.node->declared;
    const auto add = [&](const std::vector<int>& tensors, size_t i, const BlobSpec& wanted) {
      if (i < tensors.size() && tensors[i] != kNoTensor &&
          plan.tensors[tensors[i]].spec.dtype != wanted.dtype) {
        bytes += wanted.bytes();
      }
    };
    for (size_t i = 0; i < declared.sources.size(); ++i) {
      add(call.operands.sources, i, declared.sources[i]);
      add(call.operands.source_grads, i, declared.sources[i]);
    }
    for (size_t i = 0; i < declared.outputs.size(); ++i) {
      add(call.operands.outputs, i, declared.outputs[i].spec);
      add(call.operands.output_grads, i, declared.outputs[i].spec);
    }
  }
  return bytes;
}

std::function<void(const StepRecord*)> Adapt(const Bindings& blobs, const Declaration& declared,
                                             bool gradient, const Blob& loss_scale,
                                             LayerMethod method, const Blob& param_staging) {
  return AdaptedCall(blobs, declared, gradient, loss_scale, param_staging, std::move(method));
}

}  // namespace lamina
