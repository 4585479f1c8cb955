#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <sstream>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "lamina/version.h"
#include "runtime/module.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

std::mutex mutex;
std::vector<std::string> loaded;

// Loading a library runs its code, and protobuf ends the process there if two .proto files clash.
// So a forked child tries first. Returns what went wrong in it, or nothing.
std::string TryLoading(const fs::path& path) {
  constexpr char kSurvived = '\1';
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailRun("cannot make a pipe: {}", SystemMessage());
  const FileDescriptor reader(ends[0]);
  FileDescriptor writer(ends[1]);
  const pid_t child = fork();
  if (child < 0) FailRun("cannot start a process to try the plugin in: {}", SystemMessage());
  if (child == 0) {
    dup2(writer.get(), STDOUT_FILENO);
    dup2(writer.get(), STDERR_FILENO);
    std::set_terminate([] { _exit(1); });
    const bool opened = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr;
    const char* words = opened ? &kSurvived : dlerror();
    _exit(write(writer.get(), words, opened ? 1 : std::strlen(words)) < 0 ? 1 : 0);
  }
  writer = FileDescriptor();
  const std::string output = ReadAll(reader.get(), 1 << 20);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  if (output.ends_with(kSurvived)) return "";
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    // Abseil, through which current protobuf logs, starts with a notice about itself.
    if (!line.empty() && line.find("absl::InitializeLog") == std::string::npos) return line;
  }
  return "it crashed while it was being loaded";
}

std::string Explain(const std::string& failure, const std::vector<std::string>& earlier) {
  const auto says = [&](const char* words) { return failure.find(words) != std::string::npos; };
  // Protobuf 3.21 names itself in its log. Later versions name only the source file.
  const bool from_protobuf =
      says("] ") && (says("[libprotobuf") || says(" descriptor.cc:") ||
                     says(" descriptor_database.cc:") || says(" extension_set.cc:"));
  const std::string detail = from_protobuf ? failure.substr(failure.find("] ") + 2) : failure;
  const std::string others =
      earlier.empty() ? "the program" : fmt::format("{}", fmt::join(earlier, " or "));
  if (says("lamina/job.proto") || says("liblamina.so") || says("undefined symbol")) {
    return fmt::format(
        "it was built for another version than Lamina {}, or not by lamina_add_plugin(); build it "
        "again ({})",
        LAMINA_VERSION, detail);
  }
  if (from_protobuf && says("xtension")) {
    return fmt::format(
        "its settings have the same extension number as those of {}; change one in its .proto ({})",
        others, detail);
  }
  if (from_protobuf) {
    return fmt::format("its .proto has a name that {} has too; rename one ({})", others, detail);
  }
  return "it cannot be loaded: " + detail;
}

}  // namespace

std::vector<fs::path> LoadedPlugins() {
  const std::lock_guard lock(mutex);
  return {loaded.begin(), loaded.end()};
}

void LoadPlugin(const fs::path& path) {
  const std::lock_guard lock(mutex);
  const fs::path whole = fs::absolute(path);
  const bool fresh = dlopen(whole.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr;
  At("plugin " + path.string(), [&] {
    const InputFile must_exist(path);
    if (const std::string failure = fresh ? TryLoading(whole) : ""; !failure.empty()) {
      throw Error(Explain(failure, loaded));
    }
    LoadModule(whole);
  });
  if (fresh) loaded.push_back(whole);
}

}  // namespace lamina
