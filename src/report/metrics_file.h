#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>

#include "base/file.h"
#include "lamina/layer.h"
#include "lamina/scores.h"

namespace lamina {

struct MetricsLine {
  std::string phase;
  int64_t step = 0;
  std::map<std::string, double> values{};  // The scores, and in training "lr".
};

// Throws Error, naming the line, at one that is no report. A last line that is torn is passed over.
void ReadMetrics(const std::filesystem::path& path,
                 const std::function<void(const MetricsLine&)>& take);

// metrics.jsonl: a JSON object on a line for each report.
class MetricsFile {
 public:
  // Keeps the first `lines` whole lines: those that the checkpoint being resumed knows of.
  MetricsFile(std::filesystem::path path, int64_t lines);

  MetricsLine Append(Phase phase, int64_t step, const Scores& scores,
                     std::optional<double> learning_rate);
  int64_t lines() const { return lines_; }
  // Puts the file on the disk. Any thread may call it.
  void Sync() const;

 private:
  std::filesystem::path path_;
  FileDescriptor fd_;
  int64_t lines_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace lamina
