// Where a Hugging Face model's files come from: a folder, or a repository on the hub.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace lamina::huggingface {

class Source {
 public:
  virtual ~Source() = default;

  // A file on this machine, which may first be downloaded. Nothing if the model has no such file.
  std::optional<std::filesystem::path> Find(const std::string& name);
  std::optional<std::string> Text(const std::string& name);

 private:
  virtual std::optional<std::filesystem::path> Fetch(const std::string& name) = 0;
};

// `source` is a folder, or else "owner/model" or "owner/model@revision" on the hub.
std::unique_ptr<Source> OpenSource(const std::string& source);

// Whether a name that a model or a server gave is a relative path that stays inside its folder,
// and needs no escaping in a URL.
bool IsPlainPath(std::string_view name);

}  // namespace lamina::huggingface
