#include "net/params.h"

#include <memory>

#include "core/align.h"
#include "core/fail.h"
#include "core/finite.h"
#include "core/log.h"
#include "core/loss_scale.h"
#include "core/operators.h"
#include "core/text.h"
#include "job/schema.h"
#include "lamina/initializer.h"

namespace lamina {
namespace {

const ParamProto& ConfOf(const ParamStore::Request& request) {
  const LayerProto& layer = request.layer->conf;
  return request.position < layer.param_size() ? layer.param(request.position)
                                               : ParamProto::default_instance();
}

std::string NameOf(const ParamStore::Request& request) {
  const ParamProto& conf = ConfOf(request);
  return conf.has_name() ? conf.name() : request.layer->name() + "." + request.declared->name;
}

void WarnOfSharing(const ParamStore::Request& request, const Param& owner) {
  const ParamProto& conf = ConfOf(request);
  if (conf.has_init() || conf.has_lr_scale() || conf.has_wd_scale()) {
    Warn("{}: init, lr_scale and wd_scale have no effect beside share_from; those of \"{}\" hold",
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

std::unique_ptr<Initializer> InitializerOf(const Param& param) {
  return At(fmt::format("{}: param \"{}\"", param.place, param.name), [&] {
    const InitProto& conf = param.conf.init();
    if (!conf.has_user_type() && conf.type() == kUserInit) {
      Fail("its init needs a type, such as kConstant, kUniform or kGaussian");
    }
    auto initializer = Registry::Global().Create<Initializer>(TypeOf(conf));
    initializer->Setup(conf, param.shape);
    return initializer;
  });
}

}  // namespace

std::vector<Param*> ParamStore::Resolve(const std::vector<Request>& requests, bool owns) {
  std::vector<Param*> resolved(requests.size());
  for (const bool sharers : {false, true}) {  // An owner may come after those that share from it.
    for (size_t i = 0; i < requests.size(); ++i) {
      const Request& request = requests[i];
      if (ConfOf(request).has_share_from() != sharers) continue;
      resolved[i] = At(request.layer->place, [&] {
        if (sharers) return Share(request, ConfOf(request).share_from(), owns);
        return owns ? Add(request, NameOf(request)) : Share(request, NameOf(request), owns);
      });
      if (owns) ++resolved[i]->users;
    }
  }
  for (size_t i = 0; owns && i < requests.size(); ++i) {
    if (!ConfOf(requests[i]).has_share_from()) InitializerOf(*resolved[i]);  // Only to check it.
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
                     request.declared->state});
  return by_name_[name] = &params_.back();
}

Param* ParamStore::Share(const Request& request, const std::string& name, bool owns) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) {
    if (!owns) return Add(request, name);
    std::vector<std::string> known;
    for (const Param& param : params_) known.push_back(param.name);
    Fail("share_from names \"{}\", and no layer owns such a param{}", name, Suggest(name, known));
  }
  const Shape& shape = request.declared->shape;
  if (shape.size() != found->second->shape.size()) {
    Fail("its {} is {}, and cannot be the param \"{}\", which is {}", request.declared->name,
         shape.ToString(), name, found->second->shape.ToString());
  }
  if (owns) WarnOfSharing(request, *found->second);
  return found->second;
}

int64_t ParamStore::count() const {
  int64_t count = 0;
  for (const Param& param : params_) count += param.state ? 0 : param.shape.size();
  return count;
}

void ParamStore::LayOut() {
  values_size_ = 0;
  for (const bool updated : {true, false}) {
    for (Param& param : params_) {
      if ((param.update == Param::Update::kByUpdater) != updated) continue;
      param.offset = values_size_;
      values_size_ += RoundUp(param.shape.size(), kAlignment / SizeOf(computed_));
    }
    if (updated) grads_size_ = values_size_;
  }
}

void ParamStore::Allocate(Device& device) {
  values_ = Blob(values_spec(), device);
  grads_ = Blob(grads_spec(), device);
  rounded_ = Blob(rounded_spec(), device);
  if (computed_ != DType::kFloat16) return;
  const LossScale first;
  loss_scale_ = Blob({sizeof first}, DType::kUInt8, device);
  device.Copy(loss_scale_.raw(), &first, sizeof first);
}

void ParamStore::Round() const {
  if (!rounded_.empty()) OperatorsOf(values_.device()).Convert(values_, rounded_);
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
    const auto initializer = InitializerOf(param);
    At(fmt::format("{}: param \"{}\"", param.place, param.name), [&] {
      initializer->Fill(Random(seed_).Fork(StableHash("param " + param.name)), first.span<float>());
      if (FirstNonFinite(first)) Fail("its init gives values that are not finite");
    });
    Slice(values_, param).CopyFrom(dtype_ == first.dtype() ? first : first.As(dtype_));
  }
  Round();
}

}  // namespace lamina
