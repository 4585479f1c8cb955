#include "lamina/c_api.h"

#include <algorithm>

#include "base/fail.h"
#include "lamina/predictor.h"

struct lamina_model {  // NOLINT(readability-identifier-naming)
  lamina::Predictor predictor;
  std::vector<std::string> columns = predictor.column_names();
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

}  // namespace

const char* lamina_last_error() { return last_error.c_str(); }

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
    // It is only read.
    const std::shared_ptr<void> borrowed(std::shared_ptr<void>(), const_cast<float*>(input));
    const lamina::Blob given({{rows, lamina_input_size(model)}}, lamina::Cpu(), borrowed);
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
