#include "sweep/journal.h"

#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/log.h"

namespace lamina::sweep {

const ScoreValues* TrialRecord::ScoresAt(int64_t divisor) const {
  const auto earlier_round = validation.upper_bound(divisor);
  return earlier_round == validation.begin() ? nullptr : &std::prev(earlier_round)->second;
}

TrialRecord Journal::Read(const Trial& trial) const {
  std::ifstream file(record(trial));
  if (!file) return {};
  try {
    const auto json = nlohmann::json::parse(file);
    TrialRecord read;
    json.at("step").get_to(read.step);
    json.at("divergence").get_to(read.divergence);
    json.at("validation").get_to(read.validation);
    json.at("test").get_to(read.test);
    for (const nlohmann::json& line : json.at("curve"))
      read.curve.push_back({line.at(0), line.at(1), line.at(2)});
    return read;
  } catch (const nlohmann::json::exception&) {
    Warn("{} is damaged, so its trial is run again", record(trial).string());
    return {};
  }
}

void Journal::Write(const Trial& trial, const TrialRecord& own) const {
  nlohmann::json json{{"step", own.step},
                      {"divergence", own.divergence},
                      {"validation", own.validation},
                      {"test", own.test},
                      {"curve", nlohmann::json::array()}};
  for (const auto& [phase, step, values] : own.curve)
    json["curve"].push_back({phase, step, values});
  WriteFile(record(trial), json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

std::filesystem::path Journal::model(const Trial& trial) const {
  return folder_ / (trial.key + ".safetensors");
}

void Journal::Discard(const Trial& trial) const {
  std::error_code ignored;
  std::filesystem::remove(model(trial), ignored);
  std::filesystem::remove_all(workspace(trial), ignored);
}

void Journal::set_stopping(bool stopping) const {
  if (stopping) {
    WriteFile(folder_ / "stop", "");
  } else {
    std::error_code ignored;
    std::filesystem::remove(folder_ / "stop", ignored);
  }
}

bool Journal::stopping() const {
  std::error_code ignored;
  return std::filesystem::exists(folder_ / "stop", ignored);
}

}  // namespace lamina::sweep
