#include "lamina/c_api.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "lamina/predictor.h"
#include "lamina/registry.h"

struct lamina_model {  // NOLINT(readability-identifier-naming)
  lamina::Predictor predictor;
  std::vector<std::string> columns = predictor.column_names();
  std::vector<std::string> inputs = predictor.input_names();
  std::vector<std::string> outputs = predictor.output_names();
};

namespace {

thread_local std::string last_error;

// No exception may pass into C.
int Guarded(const auto& work) {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    last_error = error.what();
    return -1;
  }
}

void Require(const lamina_model* model, const void* input, int64_t rows, const float* output) {
  if (model == nullptr || rows < 0 || (rows > 0 && (input == nullptr || output == nullptr))) {
    lamina::Fail("the model, the input or the output is NULL, or the count of rows is negative");
  }
}

const char* NameAt(const std::vector<std::string>& names, int64_t index) {
  return index >= 0 && index < std::ssize(names) ? names[index].c_str() : nullptr;
}

size_t IndexOf(const char* name, const std::vector<std::string>& names, const char* what) {
  if (name == nullptr) lamina::Fail("the name of an {} is NULL", what);
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    lamina::Fail("the model has no {} \"{}\"{}", what, name, lamina::Suggest(name, names));
  return found - names.begin();
}

// The caller's memory, which is only read.
lamina::Blob Borrowed(const void* data, int64_t rows, int64_t width, lamina::DType dtype) {
  const std::shared_ptr<void> memory(std::shared_ptr<void>(), const_cast<void*>(data));
  return {{{rows, width}, dtype}, lamina::Cpu(), memory};
}

lamina::DType DTypeFor(const lamina_input& input) {
  using enum lamina::DType;
  switch (input.dtype) {
    case LAMINA_FLOAT32:
      return kFloat32;
    case LAMINA_FLOAT64:
      return kFloat64;
    case LAMINA_INT32:
      return kInt32;
    case LAMINA_INT64:
      return kInt64;
    case LAMINA_UINT8:
      return kUInt8;
  }
  lamina::Fail("the dtype of input \"{}\" is not a lamina_dtype", input.name);
}

}  // namespace

const char* lamina_last_error() { return last_error.c_str(); }

int lamina_load_plugin(const char* path) {
  return Guarded([&] {
    if (path == nullptr) lamina::Fail("the path is NULL");
    lamina::LoadPlugin(path);
  });
}

lamina_model* lamina_open(const char* path, const char* device) {
  lamina_model* model = nullptr;
  Guarded([&] {
    if (path == nullptr) lamina::Fail("the path is NULL");
    model = new lamina_model{lamina::Predictor(path, {device != nullptr ? device : "cpu"})};
  });
  return model;
}

void lamina_close(lamina_model* model) { delete model; }

int64_t lamina_input_size(const lamina_model* model) {
  return model != nullptr ? model->predictor.input_shapes()[0].size() : 0;
}
int64_t lamina_output_size(const lamina_model* model) {
  return model != nullptr ? model->predictor.output_shape().size() : 0;
}

const char* lamina_class_name(const lamina_model* model, int64_t index) {
  return model != nullptr ? NameAt(model->predictor.class_names(), index) : nullptr;
}

const char* lamina_column_name(const lamina_model* model, int64_t index) {
  return model != nullptr ? NameAt(model->columns, index) : nullptr;
}

int lamina_predict(const lamina_model* model, const float* input, int64_t rows, float* output) {
  return Guarded([&] {
    Require(model, input, rows, output);
    const lamina::Blob given =
        Borrowed(input, rows, lamina_input_size(model), lamina::DType::kFloat32);
    std::ranges::copy(model->predictor.Predict(given).span<float>(), output);
  });
}

int lamina_predict_rows(const lamina_model* model, const char* const* names, int64_t columns,
                        const char* const* cells, int64_t rows, float* output) {
  return Guarded([&] {
    Require(model, static_cast<const void*>(cells), rows, output);
    if (names == nullptr || columns < 1) lamina::Fail("there are no names");
    const auto texts = [&](const char* const* first) {
      std::vector<std::string> row;
      for (const char* text : std::span(first, columns))
        row.emplace_back(text != nullptr ? text : "");
      return row;
    };
    std::vector<std::vector<std::string>> table;
    for (int64_t row = 0; row < rows; ++row) table.push_back(texts(cells + row * columns));
    std::ranges::copy(model->predictor.PredictRows(texts(names), table).span<float>(), output);
  });
}

const char* lamina_input_name(const lamina_model* model, int64_t index) {
  return model != nullptr ? NameAt(model->inputs, index) : nullptr;
}

const char* lamina_output_name(const lamina_model* model, int64_t index) {
  return model != nullptr ? NameAt(model->outputs, index) : nullptr;
}

int64_t lamina_named_input_size(const lamina_model* model, const char* name) {
  int64_t size = -1;
  Guarded([&] {
    Require(model, nullptr, 0, nullptr);
    size = model->predictor.input_shapes()[IndexOf(name, model->inputs, "input")].size();
  });
  return size;
}

int64_t lamina_named_output_size(const lamina_model* model, const char* name) {
  int64_t size = -1;
  Guarded([&] {
    Require(model, nullptr, 0, nullptr);
    size = model->predictor.output_shapes()[IndexOf(name, model->outputs, "output")].size();
  });
  return size;
}

int lamina_predict_named(const lamina_model* model, const lamina_input* inputs, int64_t input_count,
                         int64_t rows, const lamina_output* outputs, int64_t output_count) {
  return Guarded([&] {
    if (model == nullptr || inputs == nullptr || outputs == nullptr || input_count < 1 ||
        output_count < 1)
      lamina::Fail("the model is NULL, or there are no inputs or no outputs");
    const std::vector<lamina::Shape> shapes = model->predictor.input_shapes();
    std::map<std::string, lamina::Blob> given;
    for (const lamina_input& input : std::span(inputs, input_count)) {
      const int64_t width = shapes[IndexOf(input.name, model->inputs, "input")].size();
      Require(model, input.data, rows, outputs[0].data);
      if (!given.emplace(input.name, Borrowed(input.data, rows, width, DTypeFor(input))).second)
        lamina::Fail("input \"{}\" is given twice", input.name);
    }
    for (const lamina_output& output : std::span(outputs, output_count)) {
      IndexOf(output.name, model->outputs, "output");
      Require(model, inputs[0].data, rows, output.data);
    }
    const std::map<std::string, lamina::Blob> made = model->predictor.PredictNamed(given);
    for (const lamina_output& output : std::span(outputs, output_count))
      std::ranges::copy(made.at(output.name).span<float>(), output.data);
  });
}
