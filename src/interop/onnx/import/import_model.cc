#include "interop/onnx/import_model.h"

#include <algorithm>

#include "base/fail.h"
#include "interop/onnx/import/fine_tuning_text.h"
#include "job/validate.h"
#include "model/model_file.h"

namespace lamina::importing {
namespace {

std::string JobNameOf(const std::filesystem::path& path) {
  std::string name = path.stem();
  std::ranges::replace_if(
      name, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '_');
  return name.find_first_not_of('.') == std::string::npos ? "imported" : name;
}

ModelFile ModelOf(const TracedNet& net, const std::string& name) {
  constexpr int kBatch = 8;
  Job job = Job::FromText("", "the imported net");
  job.proto().set_name(name);
  *job.proto().mutable_neuralnet() = net.conf;
  for (LayerProto& input : *job.proto().mutable_neuralnet()->mutable_layer()) {
    if (input.has_store_conf()) input.mutable_store_conf()->add_batchsize(kBatch);
  }
  ModelFile model{Validated(std::move(job)), 0, net.params};
  for (const auto& [param, shape] : PlanToPredict(model.job)) {
    const auto found = model.tensors.find(param);
    if (found != model.tensors.end() && found->second.shape() == shape) continue;
    Fail("its weights do not suit their inputs: \"{}\" must be {}", param, shape.ToString());
  }
  return model;
}

}  // namespace

Imported ImportOnnx(const std::filesystem::path& path, const std::filesystem::path& folder,
                    const ImportOptions& options) {
  return At(path.native(), [&] {
    if (options.length || !options.ignored.empty())
      Fail("--length and --ignore-setting are for Hugging Face models; see --shape");
    if (options.data == ImportOptions::Data::kTexts)
      Fail("an ONNX net has no tokenizer, so it cannot take texts");
    TracedNet net = Trace(OnnxFile(path), options.shapes);
    NameLogits(net);
    const ModelFile model = ModelOf(net, JobNameOf(path));
    const std::string job = FineTuningText(net, JobNameOf(path), options);
    Imported imported{folder / kImportedModel, folder / kImportedJob, "net"};
    for (const auto& [name, blob] : net.params) imported.params += blob.size();
    WriteInto(folder, [&] {
      WriteModel(imported.model, model);
      WriteBesideEarlier(imported.job, job);
    });
    return imported;
  });
}

}  // namespace lamina::importing
