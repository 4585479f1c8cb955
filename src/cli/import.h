#pragma once

#include "model/imported.h"

namespace lamina::cli {

// From a file that ends in .onnx, or else from a Hugging Face model's folder or name.
ImportFunction ImportModel;

}  // namespace lamina::cli
