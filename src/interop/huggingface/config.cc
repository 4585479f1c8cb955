#include "interop/huggingface/config.h"

#include <fmt/ranges.h>

#include <utility>

#include "base/fail.h"
#include "base/unicode.h"

namespace lamina::huggingface {

Json ParseJson(const std::string& file, const std::string& text) {
  constexpr int kDeepest = 64;
  try {
    return Json::parse(text, [&](int depth, Json::parse_event_t, Json&) {
      if (depth > kDeepest) Fail("{}: it is nested too deeply", file);
      return true;
    });
  } catch (const Json::exception& error) {
    Fail("{}: it is not JSON ({})", file, MendUtf8(error.what()));
  }
}

Config::Config(std::string file, Json settings, std::vector<std::string> ignored)
    : file_(std::move(file)), ignored_(std::move(ignored)) {
  settings_ = settings.is_null() ? Json::object() : std::move(settings);
  if (!settings_.is_object()) Fail("{}: it must be a JSON object", file_);
  for (const std::string& key : ignored_) settings_.erase(key);
}

const Json& Config::Get(const std::string& key) {
  known_.insert(key);
  return settings_[key];
}

int64_t Config::Integer(const std::string& key, int64_t usual, int64_t least, int64_t most) {
  const Json& value = Get(key);
  if (value.is_null()) return usual;
  if (!value.is_number_integer() || value.get<int64_t>() < least || value.get<int64_t>() > most)
    Refuse(key, fmt::format("must be a whole number in [{}, {}]", least, most));
  return value.get<int64_t>();
}

double Config::Positive(const std::string& key, double usual) {
  const Json& value = Get(key);
  if (value.is_null()) return usual;
  if (!value.is_number() || value.get<double>() <= 0) Refuse(key, "must be a number above 0");
  return value.get<double>();
}

double Config::Dropout(const std::string& key, double usual) {
  const Json& value = Get(key);
  if (value.is_null()) return usual;
  if (!value.is_number() || value.get<double>() < 0 || value.get<double>() >= 1)
    Refuse(key, "must be a number in [0, 1)");
  return value.get<double>();
}

bool Config::Flag(const std::string& key, bool usual) {
  if (Has(key) && !Get(key).is_boolean()) Refuse(key, "must be true or false");
  return Has(key) ? Get(key).get<bool>() : usual;
}

std::string Config::Word(const std::string& key, const std::string& usual) {
  if (Has(key) && !Get(key).is_string()) Refuse(key, "must be a string");
  return Has(key) ? Get(key).get<std::string>() : usual;
}

Config Config::Section(const std::string& key) { return {file_ + ": " + key, Get(key), ignored_}; }

void Config::Require(const std::string& key, const Json& value) {
  if (Has(key) && Get(key) != value) Refuse(key, "Lamina supports only " + value.dump());
}

void Config::RefuseUnknown() const {
  std::vector<std::string> unknown;
  for (const auto& [key, value] : settings_.items()) {
    // Names with a leading underscore are the library's own records, such as _name_or_path.
    if (!known_.contains(key) && !value.is_null() && !key.starts_with('_')) unknown.push_back(key);
  }
  if (unknown.empty()) return;
  Fail(
      "{}: Lamina does not know the setting{} {}. If one does not change what the model computes, "
      "name it with --ignore-setting",
      file_, unknown.size() > 1 ? "s" : "", fmt::join(unknown, ", "));
}

void Config::Refuse(const std::string& key, const std::string& why) {
  constexpr size_t kLongestShown = 80;
  const std::string value = Has(key) ? Get(key).dump() : "missing";
  Fail("{}: {} is {}, and {}", file_, key, CutToWidth(value, kLongestShown), why);
}

}  // namespace lamina::huggingface
