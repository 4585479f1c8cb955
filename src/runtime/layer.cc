#include "lamina/layer.h"

#include <cmath>
#include <span>

#include "base/fail.h"
#include "base/text.h"
#include "runtime/declaration.h"

namespace lamina {
namespace {

template <class T>
int Append(std::vector<T>& list, T item) {
  list.push_back(std::move(item));
  return static_cast<int>(list.size()) - 1;
}

void RequireIndex(int index, int64_t count, std::string_view role) {
  if (index < 0 || index >= count) {
    Fail("it uses {} {} (counting from 0), and has {}", role, index, Plural(count, role));
  }
}

const Blob& Pick(const std::vector<std::optional<Blob>>& blobs, int index, std::string_view role) {
  RequireIndex(index, std::ssize(blobs), role);
  const std::optional<Blob>& blob = blobs[index];
  if (!blob) Fail("{} {} is not kept for this call; see GradientReads in layer.h", role, index);
  return *blob;
}

}  // namespace

Phase SetupContext::phase() const { return declaration_->setting.phase; }
Device& SetupContext::device() const { return *declaration_->setting.device; }
DType SetupContext::dtype() const { return declaration_->setting.dtype; }
bool SetupContext::allows_tf32() const { return declaration_->setting.allows_tf32; }
int SetupContext::num_sources() const { return static_cast<int>(declaration_->sources.size()); }

const std::string& SetupContext::layer_name() const { return declaration_->layer_name; }
// A model's predictions do not depend on which CPU makes them.
bool SetupContext::allows_bf16() const {
  return declaration_->setting.allows_bf16 && phase() == Phase::kTrain;
}
bool SetupContext::allows_autotuning() const { return declaration_->setting.autotune; }
bool SetupContext::allows_microkernel() const { return declaration_->setting.microkernel; }
int SetupContext::ranks() const { return declaration_->setting.split.ranks; }
int SetupContext::micro_batches() const { return declaration_->setting.split.micro_batches; }
bool SetupContext::has_padding() const { return declaration_->may_have_padding; }
bool SetupContext::streams() const { return declaration_->streamed; }

int64_t SetupContext::ShardRows(int64_t batch_size) const {
  return declaration_->setting.split.ShardRows(batch_size);
}

void SetupContext::UseLayouts(Layout sources, Layout outputs) {
  declaration_->source_layout = sources;
  declaration_->output_layout = outputs;
}

Layout SetupContext::KeepLayout() {
  UseLayouts(declaration_->offered_layout, declaration_->offered_layout);
  return declaration_->offered_layout;
}

Random SetupContext::random() const {
  return Random(declaration_->setting.seed).Fork(StableHash("layer " + declaration_->layer_name));
}

const BlobSpec& SetupContext::source(int index) const {
  RequireIndex(index, num_sources(), "source");
  return declaration_->sources[index];
}

void SetupContext::ExpectSources(int count) const {
  if (num_sources() != count) {
    Fail("it takes {}, and srclayers gives it {}", Plural(count, "source"), num_sources());
  }
}

void SetupContext::ExpectClassLabels(int source, int64_t classes) {
  const BlobSpec& labels = this->source(source);
  if (labels.dtype != DType::kInt32) {
    Fail("it needs class labels, and got {} {}. Floats are targets: save the labels as integers",
         NameOf(labels.dtype), labels.shape.ToString());
  }
  if (labels.shape.row_size() != 1) {
    Fail("it needs one class number for each row, and the labels have the shape {}",
         labels.shape.ToString());
  }
  DeclareClassLabels({source, classes});
}

void SetupContext::DeclareClassLabels(ClassLabels labels) {
  RequireIndex(labels.source, num_sources(), "source");
  declaration_->class_labels.push_back(std::move(labels));
}

void SetupContext::DeclareRange(int source, ValueRange range) {
  RequireIndex(source, num_sources(), "source");
  declaration_->ranges[source] = range;
}

void SetupContext::ExpectIntegers(int source, int64_t limit) {
  const DType given = this->source(source).dtype;
  if (!IsFloating(given) && given != DType::kInt32)
    Fail("source {} holds {}, and the layer takes int32 or floating point", source, NameOf(given));
  declaration_->sources[source].dtype = DType::kInt32;
  declaration_->integer_limits[source] = limit;
}

void SetupContext::DeclarePassedGradient(int source) {
  RequireIndex(source, num_sources(), "source");
  declaration_->passed_gradients.insert(source);
}

void SetupContext::GradientIgnoresSource(int source) {
  RequireIndex(source, num_sources(), "source");
  declaration_->ignored_in_gradient.insert(source);
}

void SetupContext::AllowPadding(int source, int32_t id) {
  RequireIndex(source, num_sources(), "source");
  declaration_->padding_ids[source] = id;
}

void SetupContext::KeepSourcePrecision(int source) {
  RequireIndex(source, num_sources(), "source");
  if (declaration_->made_as.empty()) return;
  const DType made = declaration_->made_as[source];
  if (made == DType::kInt32 || (made == DType::kFloat32 && !IsFullPrecision(dtype())))
    declaration_->sources[source].dtype = made;
}

int SetupContext::AddOutput(const Shape& shape) { return AddOutput(BlobSpec{shape, dtype()}); }
int SetupContext::AddOutput(const BlobSpec& spec) { return Append(declaration_->outputs, {spec}); }

int SetupContext::AddView(int source, const Shape& shape) {
  const BlobSpec& whole = this->source(source);
  if (shape.size() != whole.shape.size()) {
    Fail("{} cannot be viewed as {}", whole.shape.ToString(), shape.ToString());
  }
  return Append(declaration_->outputs, {{shape, whole.dtype}, source});
}

int SetupContext::AddParam(const std::string& name, const Shape& shape, DefaultInit init) {
  return Append(declaration_->params, {name, shape, init});
}
int SetupContext::AddState(const std::string& name, const Shape& shape, double initial) {
  return Append(declaration_->params,
                {name, shape, DefaultInit::Constant(initial), /*state=*/true, /*real=*/true});
}

int SetupContext::AddScratch(const BlobSpec& spec) {
  return Append(declaration_->buffers, {spec, false});
}
int SetupContext::AddSaved(const BlobSpec& spec) {
  return Append(declaration_->buffers, {spec, true});
}
int SetupContext::AddMetric(const std::string& name) { return Append(declaration_->metrics, name); }
void SetupContext::GradientReads(Reads reads) { declaration_->reads = reads; }

void SetupContext::Declare(Trait trait) { declaration_->traits.insert(trait); }

void SetupContext::Declare(int param, ParamTrait trait) {
  RequireIndex(param, std::ssize(declaration_->params), "param");
  Declaration::Param& declared = declaration_->params[param];
  switch (trait) {
    case ParamTrait::kFullPrecision:
      declared.full_precision = true;
      break;
    case ParamTrait::kNormalInit:
      declared.normal = true;
      break;
    case ParamTrait::kHalvedGradient:
      declared.sharers = 2;
      break;
    case ParamTrait::kSameOnAllRanks:
      declared.agreed = true;
      break;
  }
}

void SetupContext::DeclareSlices(int axis) {
  RequireIndex(axis, source(0).shape.rank(), "axis");
  declaration_->slice_axis = axis;
  if (declaration_->offered_integers) declaration_->sources[0].dtype = DType::kInt32;
}

void SetupContext::DeclareConstantSource(int source) { declaration_->constant_source = source; }
void SetupContext::DeclareLossFraction(double fraction) { declaration_->loss_fraction = fraction; }
void SetupContext::AddNote(const std::string& note) { declaration_->note = note; }

void Pass::AllReduce(const Blob& blob) const {
  if (bindings_->all_reduce) bindings_->all_reduce(blob);
}

int Pass::num_sources() const { return static_cast<int>(bindings_->sources.size()); }
Device& Pass::device() const { return *bindings_->device; }
const Blob& Pass::source(int index) const { return Pick(bindings_->sources, index, "source"); }
const Blob& Pass::output(int index) const { return Pick(bindings_->outputs, index, "output"); }
const Blob& Pass::param(int index) const { return Pick(bindings_->params, index, "param"); }
const Blob& Pass::buffer(int index) const { return Pick(bindings_->buffers, index, "buffer"); }
const Blob& Pass::output_grad(int index) const {
  return Pick(bindings_->output_grads, index, "output gradient");
}
const Blob& Pass::source_grad(int index) const {
  return Pick(bindings_->source_grads, index, "source gradient");
}
const Blob& Pass::param_grad(int index) const {
  return Pick(bindings_->param_grads, index, "param gradient");
}
bool Pass::wants_source_grad(int index) const { return bindings_->wants_source_grads.at(index); }
bool Pass::wants_param_grad(int index) const { return bindings_->wants_param_grads.at(index); }

Metric* Pass::metric(int index) const {
  RequireIndex(index, bindings_->metrics.shape()[0], "metric");
  return static_cast<Metric*>(bindings_->metrics.raw()) + int64_t{index} * kMetricSlots;
}

double MeanOf(const std::string& name, const Blob& slots) {
  Metric total{};
  for (const Metric& slot : std::span(static_cast<const Metric*>(slots.raw()), kMetricSlots)) {
    total.Add(slot.sum, slot.count);
  }
  const double mean = total.count == 0 ? total.sum : total.sum / total.count;
  return name == "rmse" ? std::sqrt(mean) : mean;
}

}  // namespace lamina
