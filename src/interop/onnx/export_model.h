#pragma once

#include <string>

#include "model/model_runner.h"

namespace lamina::exporting {

// The bytes of an ONNX file. The model's net must not be fused.
std::string ExportModel(const ModelRunner& model);

}  // namespace lamina::exporting
