#include "net/lone_layer.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "job/parse.h"
#include "runtime/dispatch.h"
#include "runtime/step_record.h"

namespace lamina {
namespace {

void Poison(const std::optional<Blob>& blob, float poison) {
  if (!blob || !IsFloating(blob->dtype())) return;
  blob->CopyFrom(
      Blob::From(blob->shape(), std::vector<float>(blob->size(), poison)).As(blob->dtype()));
}

}  // namespace

LoneLayer::LoneLayer(const LayerProto& conf, std::vector<BlobSpec> sources, const Setting& setting)
    : variant_(MakeVariant(TypeOf(conf), setting)),
      declared_{variant_.setting, conf.name(), std::move(sources)} {
  const DType dtype = declared_.setting.dtype;
  for (BlobSpec& source : declared_.sources) {
    if (IsFloating(source.dtype)) source.dtype = dtype;
  }
  SetupContext context(declared_);
  variant_.layer->Setup(conf, context);

  Device& device = *(blobs_.device = declared_.setting.device);
  const auto gradient = [&](const BlobSpec& spec, bool has_one) {
    return has_one && IsFloating(spec.dtype) ? std::optional(Blob(spec, device)) : std::nullopt;
  };
  for (const BlobSpec& source : declared_.sources) {
    blobs_.sources.emplace_back(Blob(source, device));
    blobs_.source_grads.push_back(gradient(source, true));
    blobs_.wants_source_grads.push_back(IsFloating(source.dtype));
  }
  const bool is_loss = dynamic_cast<const LossLayer*>(variant_.layer.get()) != nullptr;
  for (const auto& [spec, view_of] : declared_.outputs) {
    blobs_.outputs.emplace_back(view_of ? blobs_.sources[*view_of]->Reshaped(spec.shape)
                                        : Blob(spec, device));
    blobs_.output_grads.push_back(gradient(spec, !view_of && !is_loss));
  }
  for (size_t i = 0; i < declared_.params.size(); ++i) {
    const Declaration::Param& param = declared_.params[i];
    blobs_.params.emplace_back(Blob(param.shape, declared_.ParamType(i), device));
    blobs_.param_grads.push_back(gradient({param.shape, MasterType(dtype)}, !param.state));
    blobs_.wants_param_grads.push_back(!param.state);
  }
  for (const auto& buffer : declared_.buffers)
    blobs_.buffers.emplace_back(Blob(buffer.spec, device));
  blobs_.metrics = Blob(MetricsSpec(std::ssize(declared_.metrics)), device);
  step_ = Blob({sizeof(StepRecord)}, DType::kUInt8, device);
  SetRealRows(context.source(0).shape[0]);
}

void LoneLayer::SetRealRows(int64_t rows) const {
  const StepRecord record{{.step = 3, .epoch = 0, .position = 0, .rows = rows}};
  step_.device().Copy(step_.raw(), &record, sizeof record);
}

void LoneLayer::Forward(float poison) const {
  for (size_t i = 0; i < blobs_.outputs.size(); ++i) {
    if (!declared_.outputs[i].view_of) Poison(blobs_.outputs[i], poison);
  }
  blobs_.metrics.Zero();
  Enqueue(false);
}

void LoneLayer::Enqueue(bool gradient) const {
  const Pass pass(blobs_, static_cast<const StepRecord*>(step_.raw()));
  gradient ? variant_.layer->ComputeGradient(pass)
           : variant_.layer->ComputeFeature(declared_.setting.phase, pass);
}

void LoneLayer::Backward(float poison) const {
  Bindings kept = blobs_;
  for (size_t i = 0; i < kept.sources.size(); ++i) {
    if (!declared_.reads_source(i)) kept.sources[i].reset();
  }
  if (!declared_.reads_outputs()) std::fill(kept.outputs.begin(), kept.outputs.end(), std::nullopt);
  for (size_t i = 0; i < kept.buffers.size(); ++i) {
    if (!declared_.buffers[i].saved) Poison(kept.buffers[i], poison);
  }
  for (const auto& grad : kept.source_grads) Poison(grad, poison);
  for (const auto& grad : kept.param_grads) Poison(grad, poison);
  variant_.layer->ComputeGradient(Pass(kept, static_cast<const StepRecord*>(step_.raw())));
}

std::optional<double> LoneLayer::Mean(const std::string& metric) const {
  const auto& names = declared_.metrics;
  const auto found = std::find(names.begin(), names.end(), metric);
  if (found == names.end()) return std::nullopt;
  return MeanOf(metric, blobs_.metrics.Rows(found - names.begin(), 1).To(Cpu()));
}

LayerProto ParseLayer(const std::string& text) {
  LayerProto conf;
  if (const auto mistake = ParseText(text, conf)) {
    Fail("the layer's text, {}:{}: {}", mistake->line, mistake->column, mistake->message);
  }
  if (!conf.has_name()) conf.set_name("layer");
  return conf;
}

}  // namespace lamina
