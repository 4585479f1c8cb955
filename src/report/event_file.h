#pragma once

#include <filesystem>

#include "base/file.h"
#include "report/metrics_file.h"

namespace lamina {

// The same scalars as metrics.jsonl, for TensorBoard, tagged as "train/loss".
class EventFile {
 public:
  // Starts a new file in the folder, and removes those that Lamina wrote there before: they may
  // hold steps that a resumed run will take again.
  explicit EventFile(const std::filesystem::path& folder);
  void Append(const MetricsLine& line);

  static std::vector<std::filesystem::path> In(const std::filesystem::path& folder);

 private:
  void Write(const std::string& record);

  std::filesystem::path path_;
  FileDescriptor fd_;
};

}  // namespace lamina
