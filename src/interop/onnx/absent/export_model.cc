// Takes the exporter's place in a build that has no ONNX.
#include "interop/onnx/export_model.h"

#include "base/fail.h"

namespace lamina::exporting {

std::string ExportModel(const ModelRunner&) {
  Fail("this Lamina was built without ONNX; install libonnx-dev, and build it again");
}

}  // namespace lamina::exporting
