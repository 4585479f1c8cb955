#include "net/params.h"

#include <algorithm>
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

DType StorageOf(const ParamProto& conf, DType master) {
  if (conf.storage() == LoRAProto::FP32) return master;
  if (conf.lr_scale() > 0) Fail("only a frozen param can have a storage of 16 bits");
  return conf.storage() == LoRAProto::BF16 ? DType::kBFloat16 : DType::kFloat16;
}

bool Borrows(const ParamStore::Request& request) {
  return ConfOf(request).has_share_from() || request.layer->conf.has_params_of();
}

ParamGroup::Kind GroupKindOf(const Param& param) {
  using Kind = ParamGroup::Kind;
  switch (param.update) {
    case Param::Update::kByUpdater:
      return Kind::kByUpdater;
    case Param::Update::kByLayer:
      return Kind::kByLayer;
    case Param::Update::kInGemm:
      return Kind::kInGemm;
    case Param::Update::kNone:
      break;
  }
  if (param.drifts) return Kind::kLocalState;
  return param.state ? Kind::kState : Kind::kFrozen;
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
  const ParamProto conf = WithDefaults(request);
  const DType storage = StorageOf(conf, dtype_);
  if (storage != dtype_ && request.declared->state)
    Fail("its {} is a state, which cannot be stored in 16 bits", request.declared->name);
  params_.push_back({name, request.declared->shape, storage, conf, request.layer->place,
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
  using enum ParamGroup::Kind;
  groups_.clear();
  values_size_ = master_size_ = 0;
  for (const ParamGroup::Kind kind :
       {kByUpdater, kByLayer, kInGemm, kLocalState, kState, kFrozen}) {
    for (const DType dtype :
         {DType::kFloat64, DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
      ParamGroup group{kind, dtype, values_size_};
      for (Param& param : params_) {
        if (GroupKindOf(param) != kind || param.dtype != dtype) continue;
        param.offset = values_size_;
        const int64_t size = CeilDiv(param.shape.size() * SizeOf(dtype), SizeOf(dtype_));
        values_size_ += RoundUp(size, kAlignment / SizeOf(computed_));
        group.params.push_back(&param);
      }
      group.size = values_size_ - group.offset;
      if (dtype == dtype_) master_size_ = values_size_;
      if (!group.params.empty()) groups_.push_back(std::move(group));
    }
  }
}

int64_t ParamStore::SizeOfGroups(ParamGroup::Kind kind) const {
  int64_t size = 0;
  for (const ParamGroup& group : groups_) size += group.kind == kind ? group.size : 0;
  return size;
}

BlobSpec ParamStore::optimizer_state_spec() const {
  using enum ParamGroup::Kind;
  return {{SizeOfGroups(kByUpdater) + SizeOfGroups(kByLayer)}, dtype_};
}

Blob ParamStore::drifting() const {
  const auto first = std::ranges::find(groups_, ParamGroup::Kind::kLocalState, &ParamGroup::kind);
  return first == groups_.end() ? Blob() : values_.Rows(first->offset, SizeOfGroups(first->kind));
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
  if (!half_copy_.empty()) RunOp(ConvertOp{master_values(), half_copy_});
}

Blob ParamStore::Slice(const Blob& flat, const Param& param) {
  return flat.View({param.shape, flat.dtype()}, param.offset * SizeOf(flat.dtype()));
}

Blob ParamStore::ValueIn(const Blob& flat, const Param& param) const {
  return flat.View({param.shape, param.dtype}, param.offset * SizeOf(dtype_));
}

NamedBlobs ParamStore::Named(const Blob& flat) const {
  NamedBlobs named;
  for (const Param& param : params_) named[param.name] = ValueIn(flat, param);
  return named;
}

void ParamStore::Initialize(const Param& param) const {
  const Blob first(param.shape);
  DrawAll(param, Random(seed_).Fork(StableHash("param " + param.name)), first.span<float>());
  std::ranges::copy(param.from_data, first.data<float>());
  Value(param).CopyFrom(param.dtype == first.dtype() ? first : first.As(param.dtype));
}

void ParamStore::Initialize() const {
  for (const Param& param : params_) Initialize(param);
  RefreshHalfCopy();
}

}  // namespace lamina
