// The small files that describe a model. An imported model keeps them, so that it can be exported.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interop/huggingface/config.h"
#include "interop/huggingface/source.h"

namespace lamina::huggingface {

class Settings {
 public:
  // Reads each file when it is first asked for. `source` must outlast it.
  Settings(Source& source, std::vector<std::string> ignored)
      : source_(&source), ignored_(std::move(ignored)) {}
  // From what ToText gave.
  explicit Settings(const std::string& text);

  bool Has(const std::string& file);
  // Null if there is no such file.
  Json Parse(const std::string& file);
  Config Open(const std::string& file) { return {file, Parse(file), ignored_}; }

  const std::map<std::string, std::string>& files() const { return files_; }
  // Without the names of the classes, which a job has itself.
  std::string ToText() const;

 private:
  Source* source_ = nullptr;
  std::vector<std::string> ignored_;
  std::map<std::string, std::string> files_;
};

}  // namespace lamina::huggingface
