#include "python/models.h"

#include <cmath>

#include "base/fail.h"
#include "model/input_files.h"
#include "model/text_rows.h"
#include "model/text_sampler.h"
#include "python/call.h"
#include "report/class_metrics.h"

namespace lamina::python {
namespace {

using Output = ModelRunner::Output;
using Blobs = std::vector<Blob>;

// `origin` is what messages call a model that has no file of its own.
std::unique_ptr<Model> Load(const std::filesystem::path& path, const std::string& origin,
                            const std::string& device, const std::string& layer,
                            const std::vector<std::string>& overrides) {
  std::unique_ptr<Model> model;
  Call().Run(device, [&] {
    ModelFile file = ReadModel(path);
    if (!origin.empty()) file.job = Job(file.job.proto(), origin);
    model = std::make_unique<Model>(std::move(file), PredictOptions{device, layer, overrides});
  });
  return model;
}

nb::list Predict(Model& model, const std::function<Blobs()>& predict) {
  Blobs outputs;
  Call().Run(model.device, [&] { outputs = predict(); });
  nb::list arrays;
  for (const Blob& output : outputs) arrays.append(ToArray(output));
  return arrays;
}

nb::list RunArrays(Model& model, const std::vector<Array>& arrays) {
  Blobs inputs;
  std::ranges::transform(arrays, std::back_inserter(inputs), ToBlob);
  return Predict(model, [&] {
    const bool of_table = model.runner.table() != nullptr && inputs.size() == 1;
    return of_table ? PredictNumbers(model.runner, inputs[0]) : model.runner.RunAll(inputs);
  });
}

// Whether a table's model has a column that an array of numbers cannot stand for.
bool HasTextColumns(const Model& model) {
  const TableProto* table = model.runner.table();
  return table != nullptr &&
         std::ranges::any_of(table->found().column(), [](const FoundColumnProto& column) {
           return HasSpellings(column.kind()) || column.kind() == DATE;
         });
}

// For each part of the rows, a list of the outputs.
nb::list RunFiles(Model& model, const std::vector<std::string>& paths) {
  nb::list parts;
  Call call;
  call.Run(model.device, [&] {
    PredictFiles(model.runner, {paths}, [&](const Blobs& outputs, const IdColumns&) {
      call.InPython([&] {
        nb::list arrays;
        for (const Blob& output : outputs) arrays.append(ToArray(output.To(Cpu())));
        parts.append(arrays);
      });
    });
  });
  return parts;
}

// The number of each row's class, or -1 where there is no prediction.
nb::object Decide(const Output& output, const Array& array) {
  const Blob scores = AsRows(ToBlob(array), output.row);
  const Blob best({scores.shape()[0]}, DType::kInt32);
  for (int64_t r = 0; r < best.size(); ++r) {
    const std::span<const float> row =
        scores.span<float>().subspan(r * output.row.size(), output.row.size());
    const int32_t index = BestOf(row, AsSpan(output.meaning.decision_weight()));
    best.data<int32_t>()[r] = std::isnan(row[index]) ? -1 : index;
  }
  return ToArray(best);
}

nb::str Generate(const std::filesystem::path& path, const std::string& device,
                 const std::string& prompt, int64_t length, double temperature, int64_t top_k,
                 double top_p, int64_t context, uint64_t seed, nb::handle write) {
  std::string text;
  Call call;
  call.Run(device, [&] {
    SampleText(path, {device}, {prompt, length, {temperature, top_k, top_p, Random(seed)}, context},
               [&](const std::string& more) {
                 text += more;
                 if (!write.is_none()) call.InPython([&] { write(ToStr(more)); });
                 PollConsole();
               });
  });
  return ToStr(text);
}

nb::list ToStrs(const std::vector<std::string>& texts) {
  nb::list all;
  for (const std::string& text : texts) all.append(ToStr(text));
  return all;
}

}  // namespace

void BindModels(nb::module_& module) {
  using Kind = Prediction::Kind;
  nb::class_<Output>(module, "Output")
      .def_prop_ro("name", [](const Output& own) { return own.name; })
      .def_prop_ro("classes", [](const Output& own) { return ToStrs(own.class_names); })
      .def_prop_ro(
          "target",
          [](const Output& own) { return ToStr(own.target != nullptr ? own.target->name() : ""); })
      .def_prop_ro("is_quantiles", &Output::is_quantiles)
      .def_prop_ro("is_values", [](const Output& own) { return own.kind == Kind::kValues; })
      .def_prop_ro("is_logarithms",
                   [](const Output& own) { return own.kind == Kind::kLogProbabilities; })
      .def_prop_ro("is_each_label", [](const Output& own) { return own.kind == Kind::kEachLabel; })
      .def("decide", Decide);
  nb::class_<Model>(module, "Model")
      .def_static("load", Load)
      .def_ro("device", &Model::device)
      .def_prop_ro("inputs", [](const Model& own) { return own.runner.input_names(); })
      .def_prop_ro(
          "outputs", [](const Model& own) { return own.runner.outputs(); }, nb::rv_policy::copy)
      .def_prop_ro("takes_table", [](const Model& own) { return own.runner.table() != nullptr; })
      .def_prop_ro("has_text_columns", HasTextColumns)
      .def_prop_ro("takes_texts", [](const Model& own) { return TakesTexts(own.runner); })
      .def("note",
           [](const Model& own, const std::string& key) {
             return ToStr(own.file.notes.contains(key) ? own.file.notes.at(key) : "");
           })
      .def("set_note", [](Model& own, const std::string& key,
                          const std::string& text) { own.file.notes[key] = text; })
      .def("params",
           [](const Model& own) {
             nb::dict params;
             for (const auto& [name, blob] : own.file.tensors)
               params[ToStr(name)] = ToArray(blob.To(Cpu()));
             return params;
           })
      .def("save",
           [](const Model& own, const std::filesystem::path& path) {
             Call().Run("cpu", [&] { WriteModel(path, own.file); });
           })
      .def("run_arrays", RunArrays)
      .def("run_texts",
           [](Model& own, const std::vector<std::string>& texts) {
             return Predict(own, [&] { return PredictTexts(own.runner, texts); });
           })
      .def("run_files", RunFiles);
  using nb::arg;
  module.def("generate", Generate, arg(), arg(), arg(), arg(), arg(), arg(), arg(), arg(), arg(),
             arg().none());
}

}  // namespace lamina::python
