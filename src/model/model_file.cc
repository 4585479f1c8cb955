#include "model/model_file.h"

#include <charconv>

#include <utility>

#include "base/digest.h"
#include "base/fail.h"
#include "data/image/image.h"
#include "job/parse.h"
#include "model/plugin_needs.h"

namespace lamina {
namespace {

constexpr const char* kFormatKey = "lamina.format";
constexpr const char* kChecksumKey = "lamina.checksum";
constexpr const char* kJobKey = "lamina.job";
constexpr const char* kStepKey = "lamina.step";
constexpr const char* kNeedsKey = "lamina.plugins";

// Over what the file means and not over its bytes, so that another tool may save it again.
std::string Checksum(const std::map<std::string, std::string>& metadata,
                     const LazyTensors& tensors) {
  Digest digest;
  const auto add = [&](std::string_view bytes) {
    const uint64_t size = bytes.size();
    digest.Add({reinterpret_cast<const char*>(&size), sizeof size});
    digest.Add(bytes);
  };
  for (const auto& [key, value] : metadata) {
    if (key == kChecksumKey || !key.starts_with("lamina.")) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, spec] : tensors.specs) {
    add(name);
    add(NameOf(spec.dtype));
    add(spec.shape.ToString());
    add(RawBytes(tensors.read(name)));
  }
  return digest.Hex();
}

std::string Checksum(const TensorFile& file) {
  return Checksum(file.metadata, AsLazy(file.tensors));
}

int64_t NumberAt(TensorFile& file, const char* key) {
  const std::string& text = file.metadata[key];
  int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

bool IsOurs(const TensorFile& file) {
  return file.metadata.contains(kFormatKey) || file.metadata.contains(kChecksumKey);
}

// A model that takes images and records no rules for them has those of the first release.
void CompleteImageRules(JobProto& job) {
  const auto& layers = job.neuralnet().layer();
  const auto has_rules = [](const LayerProto& layer) { return layer.image_conf().has_rules(); };
  const auto takes_images = [](const LayerProto& layer) {
    return layer.store_conf().shape_size() > 1;
  };
  if (std::ranges::none_of(layers, has_rules) && std::ranges::any_of(layers, takes_images))
    SetImageRules(job, kReleasedImageRules);
}

}  // namespace

void SetImageRules(JobProto& job, int rules) {
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    if (layer.has_store_conf()) layer.mutable_image_conf()->set_rules(rules);
  }
}

void WriteModel(const std::filesystem::path& path, const ModelFile& model) {
  StreamModel(path, model, AsLazy(model.tensors));
}

void StreamModel(const std::filesystem::path& path, const ModelFile& model, LazyTensors tensors) {
  LazyTensorFile file{std::move(tensors), model.notes};
  file.metadata[kFormatKey] = std::to_string(kFormatVersion);
  file.metadata[kJobKey] = PrintText(model.job.proto(), ListLayout::kOnOneLine);
  file.metadata[kStepKey] = std::to_string(model.step);
  if (std::string needs = DescribePluginNeeds(model.job.proto()); !needs.empty()) {
    file.metadata[kNeedsKey] = std::move(needs);
  }
  file.metadata[kChecksumKey] = Checksum(file.metadata, file.tensors);
  StreamSafetensors(path, file);
}

TensorFile ReadTensors(const std::filesystem::path& path) {
  TensorFile file = ReadSafetensors(path);
  if (!IsOurs(file)) return file;
  const std::string checksum = file.metadata[kChecksumKey];
  if (checksum == Checksum(file) && NumberAt(file, kFormatKey) <= kFormatVersion) return file;
  // A newer format may have another checksum, but it does not have that of this format's number.
  const int64_t version = NumberAt(file, kFormatKey);
  file.metadata[kFormatKey] = std::to_string(kFormatVersion);
  if (version > kFormatVersion && checksum != Checksum(file)) {
    throw NewerFormat(
        fmt::format("{}: it has format version {}, and this Lamina reads up to {}; use a newer one",
                    path.string(), version, kFormatVersion));
  }
  Fail("{}: the file is damaged: its checksum does not match", path.string());
}

ModelFile ReadModel(const std::filesystem::path& path) {
  TensorFile file = ReadTensors(path);
  if (!IsOurs(file)) {
    Fail(
        "{}: it holds tensors and no net, so it is not a Lamina model; a job's checkpoint_path "
        "can load it",
        path.string());
  }
  // The settings of an updater, say, do not matter to a prediction, and its plugin need not be
  // there.
  Job job({}, path.string());
  if (const auto mistake =
          ParseText(file.metadata[kJobKey], job.proto(), nullptr, Extensions::kSkipUnknown)) {
    Fail("{}: this Lamina cannot read its job, which a newer one may have written: {}",
         path.string(), mistake->message);
  }
  job.proto().clear_plugin();                       // A model is data, and must never lead to code.
  if (job.proto().neuralnet().import_size() > 0) {  // Nor to other files. Lamina writes none such.
    Fail("{}: its job has an import, and a model must hold all of its layers itself",
         path.string());
  }
  job.proto().clear_huggingface();
  ForgetAbsentPasses(job.proto());
  CompleteImageRules(job.proto());
  const int64_t step = NumberAt(file, kStepKey);
  return {std::move(job), step, std::move(file.tensors), std::move(file.metadata)};
}

void RequirePlugins(const ModelFile& model) {
  if (model.notes.contains(kNeedsKey)) RequirePluginNeeds(model.notes.at(kNeedsKey));
}

void FillFrom(const NamedBlobs& tensors, const std::string& name, const Blob& into) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) Fail("it has no tensor \"{}\"", name);
  const Blob& stored = found->second;
  if (stored.size() != into.size()) {
    Fail("its tensor \"{}\" is {}, and the net needs {}", name, stored.shape().ToString(),
         into.shape().ToString());
  }
  into.CopyFrom(stored.dtype() == into.dtype() ? stored : stored.As(into.dtype()));
}

void FillParams(const ParamStore& params, const NamedBlobs& tensors) {
  for (const auto& [name, blob] : params.Named(params.values())) FillFrom(tensors, name, blob);
  params.RefreshHalfCopy();
}

}  // namespace lamina
