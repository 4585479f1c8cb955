#include "cli/version.h"

#include <google/protobuf/stubs/common.h>

#include "base/fail.h"
#include "base/text.h"
#include "lamina/version.h"
#include "model/model_file.h"
#include "runtime/backend_report.h"
#include "runtime/module.h"

namespace lamina::cli {

std::string VersionText() {
  constexpr int kProtobuf = GOOGLE_PROTOBUF_VERSION;
  std::vector<std::vector<std::string>> rows{
      {"formats",
       fmt::format("model {}; plugin {}; protobuf {}.{}.{}", kFormatVersion, LAMINA_ABI_VERSION,
                   kProtobuf / 1000000, kProtobuf / 1000 % 1000, kProtobuf % 1000)}};
  for (const std::string name : {"cpu", "onednn", "cuda", "cudnn", "mpi", "nccl"}) {
    try {
      if (name != "cpu") name == "cuda" ? LoadCudaModule() : LoadOwnModule(name);
      rows.push_back({name, Registry::Global().Create<BackendReport>(name)->Describe()});
    } catch (const Error& error) {
      rows.push_back({name, fmt::format("not available: {}", error.what())});
    }
  }
  std::string text = "lamina " LAMINA_VERSION "\n" + FormatTable(rows);
  text.pop_back();
  return text;
}

}  // namespace lamina::cli
