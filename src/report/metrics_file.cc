#include "report/metrics_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <utility>

#include "core/fail.h"
#include "job/net_spec.h"
#include "report/scores_json.h"

namespace lamina {

MetricsFile::MetricsFile(std::filesystem::path path, int64_t lines) : path_(std::move(path)) {
  off_t bytes = 0;
  std::ifstream earlier(path_);
  for (std::string line; lines_ < lines && std::getline(earlier, line).good(); ++lines_) {
    bytes += std::ssize(line) + 1;
  }
  fd_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!fd_.valid() || ftruncate(fd_.get(), bytes) != 0) {
    FailRun("cannot write {}: {}", path_.string(), SystemMessage());
  }
}

void MetricsFile::Append(Phase phase, int64_t step, const Scores& scores,
                         std::optional<double> learning_rate) {
  nlohmann::ordered_json line{{"phase", NameOf(phase)}, {"step", step}};
  line.update(ToJson(scores));
  if (learning_rate) line["lr"] = *learning_rate;
  WriteAll(fd_.get(), line.dump() + '\n', path_);
  ++lines_;
}

int64_t MetricsFile::Sync() const {
  if (fsync(fd_.get()) != 0) FailRun("cannot write {}: {}", path_.string(), SystemMessage());
  return lines_;
}

}  // namespace lamina
