#include "report/metrics_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <utility>

#include "base/fail.h"
#include "job/net_spec.h"
#include "report/scores_json.h"

namespace lamina {

void ReadMetrics(const std::filesystem::path& path,
                 const std::function<void(const MetricsLine&)>& take) {
  std::ifstream file(path);
  if (!file) Fail("{}: cannot open it: {}", path.string(), SystemMessage());
  std::string text;
  for (int64_t number = 1; std::getline(file, text).good(); ++number) {
    if (text.find_first_not_of(" \r") == std::string::npos) continue;
    nlohmann::json json = nlohmann::json::parse(text, nullptr, false);
    if (!json.is_object() || !json["phase"].is_string() || !json["step"].is_number_unsigned()) {
      Fail("{}:{}: it is not a JSON object with a phase and a step", path.string(), number);
    }
    MetricsLine line{json["phase"], json["step"]};
    for (const auto& [name, value] : json.items()) {
      if (value.is_number() && name != "step" && name != "rows") line.values[name] = value;
    }
    take(line);
  }
}

MetricsFile::MetricsFile(std::filesystem::path path, int64_t lines) : path_(std::move(path)) {
  std::ifstream earlier(path_);
  for (std::string line; lines_ < lines && std::getline(earlier, line).good(); ++lines_) {
    bytes_ += std::ssize(line) + 1;
  }
  fd_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!fd_.valid() || ftruncate(fd_.get(), bytes_) != 0) {
    FailRun("cannot write {}: {}", path_.string(), SystemMessage());
  }
}

MetricsLine MetricsFile::Append(Phase phase, int64_t step, const Scores& scores,
                                std::optional<double> learning_rate) {
  nlohmann::ordered_json line{{"phase", NameOf(phase)}, {"step", step}};
  line.update(ToJson(scores));
  if (learning_rate) line["lr"] = *learning_rate;
  const std::string text =
      line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
  try {
    WriteAll(fd_.get(), text, path_);
  } catch (const RunError&) {
    [[maybe_unused]] const int status =
        ftruncate(fd_.get(), bytes_);  // A full disk may have taken a part.
    throw;
  }
  bytes_ += std::ssize(text);
  ++lines_;
  MetricsLine added{std::string(NameOf(phase)), step, scores.values};
  if (learning_rate) added.values["lr"] = *learning_rate;
  return added;
}

void MetricsFile::Sync() const {
  if (fsync(fd_.get()) != 0) FailRun("cannot write {}: {}", path_.string(), SystemMessage());
}

}  // namespace lamina
