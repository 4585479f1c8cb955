#include "net/params.h"

#include <cmath>
#include <memory>

#include "base/align.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "job/schema.h"
#include "lamina/initializer.h"
#include "ops/elementwise.h"
#include "ops/loss_scale.h"

namespace lamina {
namespace {

const ParamProto& ConfOf(const ParamStore::Request& request) {
  const LayerProto& layer = request.layer->conf;
  return request.position < layer.param_size() ? layer.param(request.position)
                                               : ParamProto::default_instance();
}

std::string NameOf(const ParamStore::Request& request) {
  const ParamProto& conf = ConfOf(request);
  const LayerProto& layer = request.layer->conf;
  return conf.has_name() ? conf.name()
                         : (layer.has_params_of() ? layer.params_of() : layer.name()) + "." +
                               request.declared->name;
}

void WarnOfSharing(const ParamStore::Request& request, const Param& owner) {
  const ParamProto& conf = ConfOf(request);
  if (conf.has_init() || conf.has_lr_scale() || conf.has_wd_scale()) {
    Warn("{}: init, lr_scale and wd_scale have no effect beside share_from; those of \"{}\" hold",
         request.layer->place, owner.name);
  }
  if (request.layer->conf.frozen() && owner.conf.lr_scale() > 0) {
    Warn("{}: frozen has no effect on \"{}\", which it shares; freeze the layer that owns it",
         request.layer->place, owner.name);
  }
  if (request.declared->shape != owner.shape) {
    Warn(
        "{}: it reads \"{}\", which is {}, as {}. That is no transpose; for one, set transpose: "
        "true",
        request.layer->place, owner.name, owner.shape.ToString(),
        request.declared->shape.ToString());
  }
}

ParamProto WithDefaults(const ParamStore::Request& request) {
  ParamProto conf = ConfOf(request);
  if (request.declared->state || request.layer->conf.frozen()) conf.set_lr_scale(0);
  if (conf.has_init()) return conf;
  InitProto& init = *conf.mutable_init();
  init.set_type(request.declared->normal ? kGaussian : kUniform);
  if (request.declared->normal) return conf;
  init.set_low(request.declared->init.low);
  init.set_high(request.declared->init.high);
  return conf;
}

// Draws a param's first values, or one slice's. Without `values` it only checks the settings.
void Draw(const Param& param, const InitProto& init, const Shape& shape, Random random,
          std::span<float> values) {
  At(fmt::format("{}: param \"{}\"", param.place, param.name), [&] {
    if (!init.has_user_type() && init.type() == kUserInit) {
      Fail("its init needs a type, such as kConstant, kUniform or kGaussian");
    }
    auto initializer = Registry::Global().Create<Initializer>(TypeOf(init));
    initializer->Setup(init, shape);
    if (values.empty()) return;
    initializer->Fill(random, values);
    for (float& value : values) {
      if (!std::isfinite(value)) Fail("its init gives values that are not finite");
      if (init.integer()) value = std::floor(value);
    }
  });
}

void DrawAll(const Param& param, Random random, std::span<float> values) {
  const int slices = param.conf.slice_size();
  if (slices == 0) return Draw(param, param.conf.init(), param.shape, random, values);
  if (param.shape.rank() == 0 || param.shape[0] % slices != 0) {
    Fail("{}: param \"{}\" is {}, which {} slices cannot share equally", param.place, param.name,
         param.shape.ToString(), slices);
  }
  const size_t each = values.size() / slices;
  for (int i = 0; i < slices; ++i) {
    const SliceOfParamProto& slice = param.conf.slice(i);
    Draw(param, slice.has_init() ? slice.init() : param.conf.init(), SliceShape(param),
         random.Fork(i), values.subspan(i * each, each));
  }
}

bool Borrows(const ParamStore::Request& request) {
  return ConfOf(request).has_share_from() || request.layer->conf.has_params_of();
}

}  // namespace

std::vector<Param*> ParamStore::Resolve(const std::vector<Request>& requests, bool owns) {
  std::vector<Param*> resolved(requests.size());
  for (const bool sharers : {false, true}) {  // An owner may come after those that share from it.
    for (size_t i = 0; i < requests.size(); ++i) {
      const Request& request = requests[i];
      if (Borrows(request) != sharers) continue;
      resolved[i] = At(request.layer->place, [&] {
        if (ConfOf(request).has_share_from())
          return Share(request, ConfOf(request).share_from(), owns);
        return owns && !sharers ? Add(request, NameOf(request))
                                : Share(request, NameOf(request), owns);
      });
      if (owns) ++resolved[i]->users;
      if (owns && !request.layer->conf.has_params_of())
        resolved[i]->sharers += request.declared->sharers;
    }
  }
  for (size_t i = 0; owns && i < requests.size(); ++i) {
    if (!Borrows(requests[i])) DrawAll(*resolved[i], Random(0), {});
  }
  return resolved;
}

Param* ParamStore::Add(const Request& request, const std::string& name) {
  if (const auto taken = by_name_.find(name); taken != by_name_.end()) {
    Fail("the param name \"{}\" is taken, at {}; rename it, or use share_from", name,
         taken->second->place);
  }
  if (name == "__metadata__" || name.starts_with("lamina/")) {
    Fail("the param name \"{}\" is reserved in model files", name);
  }
  params_.push_back({name, request.declared->shape, WithDefaults(request), request.layer->place,
                     request.declared->state, request.layer->role == Role::kInput});
  for (const SliceOfParamProto& slice : ConfOf(request).slice()) {
    if (slice.has_name()) by_name_.emplace(slice.name(), &params_.back());
  }
  return by_name_[name] = &params_.back();
}

Param* ParamStore::Share(const Request& request, const std::string& name, bool owns) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) {
    if (!owns) return Add(request, name);
    std::vector<std::string> known;
    for (const Param& param : params_) known.push_back(param.name);
    Fail("{} names \"{}\", and no layer owns such a param{}",
         ConfOf(request).has_share_from() ? "share_from" : "params_of", name, Suggest(name, known));
  }
  const Shape& shape = request.declared->shape;
  if (shape.size() != found->second->shape.size()) {
    Fail("its {} is {}, and cannot be the param \"{}\", which is {}", request.declared->name,
         shape.ToString(), name, found->second->shape.ToString());
  }
  if (owns && !request.layer->conf.has_params_of() && !request.declared->state)
    WarnOfSharing(request, *found->second);
  return found->second;
}

int64_t ParamStore::count() const {
  int64_t count = 0;
  for (const Param& param : params_) count += param.state ? 0 : param.shape.size();
  return count;
}

void ParamStore::LayOut() {
  const auto group_of = [](const Param& param) {
    if (param.has_optimizer_state()) return param.update == Param::Update::kByUpdater ? 0 : 1;
    return param.drifts ? 2 : 3;
  };
  values_size_ = 0;
  for (int group = 0; group < 4; ++group) {
    for (Param& param : params_) {
      if (group_of(param) != group) continue;
      param.offset = values_size_;
      values_size_ += RoundUp(param.shape.size(), kAlignment / SizeOf(computed_));
    }
    if (group == 0) grads_size_ = values_size_;
    if (group == 1) optimizer_state_size_ = values_size_;
    if (group == 2) drifting_end_ = values_size_;
  }
}

Blob ParamStore::drifting() const {
  return values_.Rows(optimizer_state_size_, drifting_end_ - optimizer_state_size_);
}

void ParamStore::Allocate(Device& device) {
  values_ = Blob(values_spec(), device);
  grads_ = Blob(grads_spec(), device);
  half_copy_ = Blob(half_copy_spec(), device);
  if (computed_ != DType::kFloat16) return;
  const LossScale first;
  loss_scale_ = Blob({sizeof first}, DType::kUInt8, device);
  device.Copy(loss_scale_.raw(), &first, sizeof first);
}

void ParamStore::RefreshHalfCopy() const {
  if (!half_copy_.empty()) RunOp(ConvertOp{values_, half_copy_});
}

Blob ParamStore::Slice(const Blob& flat, const Param& param) {
  return flat.View({param.shape, flat.dtype()}, param.offset * SizeOf(flat.dtype()));
}

NamedBlobs ParamStore::Named(const Blob& flat) const {
  NamedBlobs named;
  for (const Param& param : params_) named[param.name] = Slice(flat, param);
  return named;
}

void ParamStore::Initialize() const {
  for (const Param& param : params_) {
    const Blob first(param.shape);
    DrawAll(param, Random(seed_).Fork(StableHash("param " + param.name)), first.span<float>());
    Slice(values_, param).CopyFrom(dtype_ == first.dtype() ? first : first.As(dtype_));
  }
  RefreshHalfCopy();
}

}  // namespace lamina
