// Some layers of a job, and the tensors in which Hugging Face keeps their params. Importing and
// exporting read the same list, in opposite directions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lamina/shape.h"

namespace lamina::huggingface {

struct Weight {
  struct Tensor {
    std::string name;
    Shape shape;
  };

  std::string param;
  Shape shape;
  std::vector<Tensor> tensors;  // Their elements, one tensor after another, are the param's.
  bool transposed = false;      // Its one tensor is [in, out], as in GPT-2's Conv1D.
};

struct NetPart {
  // One of the linear modules whose outputs an inner product gives side by side.
  struct Linear {
    std::string module;
    int64_t outputs;
  };
  enum class Bias { kNo, kYes };

  std::string layers{};  // As lines of a job file.
  std::vector<Weight> weights{};

  // Each of `more` goes on a line of its own.
  void AddLayer(std::string_view name, std::string_view settings,
                const std::vector<std::string>& more = {});
  // Adds nothing if the ratio is 0.
  void AddDropout(std::string_view name, double ratio);
  // These add a layer and map its params.
  void AddEmbedding(const std::string& module, int64_t vocabulary, int64_t width);
  void AddLayerNorm(const std::string& name, const std::string& module, int64_t width,
                    double epsilon);
  void AddLinear(const std::string& name, const Linear& linear, int64_t inputs,
                 Bias bias = Bias::kYes);

  // These only map params, as of the layers inside a block.
  void Map(const std::string& param, const std::string& tensor, const Shape& shape);
  void MapLayerNorm(const std::string& layer, const std::string& module, int64_t width);
  void MapLinear(const std::string& layer, const std::vector<Linear>& linears, int64_t inputs,
                 Bias bias = Bias::kYes);

  NetPart& operator+=(const NetPart& more);
};

}  // namespace lamina::huggingface
