// Takes the importer's place in a build that has no ONNX.
#include "interop/onnx/import_model.h"

#include "base/fail.h"

namespace lamina::importing {

Imported ImportOnnx(const std::filesystem::path&, const std::filesystem::path&,
                    const ImportOptions&) {
  Fail("this Lamina was built without ONNX; install libonnx-dev, and build it again");
}

}  // namespace lamina::importing
