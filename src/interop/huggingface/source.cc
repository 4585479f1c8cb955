#include "interop/huggingface/source.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "interop/huggingface/hub.h"

namespace lamina::huggingface {

namespace fs = std::filesystem;

namespace {

class Folder : public Source {
 public:
  explicit Folder(fs::path path) : path_(std::move(path)) {}

 private:
  std::optional<fs::path> Fetch(const std::string& name) override {
    std::error_code missing;
    return fs::exists(path_ / name, missing) ? std::optional(path_ / name) : std::nullopt;
  }

  fs::path path_;
};

}  // namespace

bool IsPlainPath(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  const std::string between_slashes = fmt::format("/{}/", name);
  return std::ranges::all_of(name, is_plain) && between_slashes.find("//") == std::string::npos &&
         between_slashes.find("/.") == std::string::npos;
}

std::optional<fs::path> Source::Find(const std::string& name) {
  if (!IsPlainPath(name)) Fail("it names the file \"{}\", which is no plain path inside it", name);
  return Fetch(name);
}

std::optional<std::string> Source::Text(const std::string& name) {
  constexpr int64_t kLargestText = 100'000'000;
  const std::optional<fs::path> path = Find(name);
  return path ? std::optional(ReadText(*path, kLargestText)) : std::nullopt;
}

std::unique_ptr<Source> OpenSource(const std::string& source) {
  std::error_code missing;
  if (fs::is_directory(source, missing)) return std::make_unique<Folder>(source);
  if (fs::exists(source, missing)) Fail("it is a file; give the folder that holds config.json");
  const size_t at = std::min(source.find('@'), source.size());
  const std::string repository = source.substr(0, at);
  const std::string revision = at < source.size() ? source.substr(at + 1) : "main";
  if (!IsPlainPath(repository) || !IsPlainPath(revision) || std::ranges::count(repository, '/') > 1)
    Fail("there is no such folder, and it is no name on the hub, such as distilbert/distilgpt2");
  return OpenRepository(repository, revision);
}

}  // namespace lamina::huggingface
