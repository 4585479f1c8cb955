// An entry is the code, and then its digest.
#include "backends/cuda/formula/kernel_cache.h"

#include <cstdlib>
#include <optional>

#include "base/digest.h"
#include "base/file.h"
#include "lamina/error.h"

namespace lamina::cuda {
namespace {

std::optional<std::filesystem::path> KernelFolder() {
  for (const auto& [variable, below] :
       {std::pair("XDG_CACHE_HOME", ""), std::pair("HOME", ".cache")}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && folder[0] == '/')
      return std::filesystem::path(folder) / below / "lamina" / "kernels";
  }
  return std::nullopt;
}

std::string DigestOf(std::string_view code) {
  Digest digest;
  digest.Add(code);
  return digest.Hex();
}

std::optional<std::string> ReadEntry(const std::filesystem::path& path) {
  constexpr int64_t kMostBytes = 64 << 20;
  try {
    const std::string entry = ReadText(path, kMostBytes);
    std::string code = entry.substr(0, entry.size() - std::min(entry.size(), DigestOf("").size()));
    if (entry == code + DigestOf(code)) return code;
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool WriteEntry(const std::filesystem::path& path, const std::string& code) {
  try {
    std::filesystem::create_directories(path.parent_path());
    WriteFile(path, code + DigestOf(code));
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

std::string CachedOnDisk(const std::string& key, const std::function<std::string()>& compile) {
  const std::optional<std::filesystem::path> folder = KernelFolder();
  if (!folder) return compile();
  if (std::optional<std::string> code = ReadEntry(*folder / key)) return *std::move(code);
  std::string code = compile();
  WriteEntry(*folder / key, code);
  return code;
}

}  // namespace lamina::cuda
