#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>

#include "interop/onnx/import/constant.h"

namespace lamina::importing {

// An ONNX model as its file has it. Errors leave the path for the caller to add.
class OnnxFile {
 public:
  explicit OnnxFile(const std::filesystem::path& path);

  const onnx::GraphProto& graph() const { return model_.graph(); }
  int64_t opset() const { return opset_; }  // The version of the standard operators.

  // External data is read only from files in the model's own folder, or below it.
  Constant Read(const onnx::TensorProto& tensor) const;

 private:
  std::string ExternalBytes(const onnx::TensorProto& tensor, int64_t bytes) const;

  std::filesystem::path path_;
  onnx::ModelProto model_;
  int64_t opset_ = 0;
};

// PyTorch's exporters give such names to constants that are no params, or that they have folded.
bool IsGeneratedName(const std::string& name);
// Whether elements of that ONNX type are whole numbers. Throws Error if they are no numbers.
bool IsIntegerType(int64_t type);

}  // namespace lamina::importing
