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

Declaration& DeclarationOf(const SetupContext& net) { return *net.declaration_; }

Phase SetupContext::phase() const { return declaration_->setting.phase; }
Device& SetupContext::device() const { return *declaration_->setting.device; }
DType SetupContext::dtype() const { return declaration_->setting.dtype; }
bool SetupContext::allows_tf32() const { return declaration_->setting.allows_tf32; }
int SetupContext::num_sources() const { return static_cast<int>(declaration_->sources.size()); }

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
  declaration_->class_labels.push_back({source, classes});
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
