// One of a model's files of settings, such as config.json. It keeps track of the settings that have
// been asked for, so that any other can be refused.
#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

namespace lamina::huggingface {

using Json = nlohmann::json;

// Throws Error, naming `file`, unless the text is JSON.
Json ParseJson(const std::string& file, const std::string& text);

class Config {
 public:
  // It treats the `ignored` settings as absent, as it does those that are null.
  Config(std::string file, Json settings, std::vector<std::string> ignored);

  bool Has(const std::string& key) { return !Get(key).is_null(); }
  const Json& Get(const std::string& key);
  // Each gives `usual` if the setting is absent, and throws Error if it is of another kind.
  int64_t Integer(const std::string& key, int64_t usual, int64_t least = 1, int64_t most = 1 << 24);
  double Positive(const std::string& key, double usual);
  double Dropout(const std::string& key, double usual);
  bool Flag(const std::string& key, bool usual);
  std::string Word(const std::string& key, const std::string& usual);
  Config Section(const std::string& key);

  // For a setting of which Lamina has only one value.
  void Require(const std::string& key, const Json& value);
  // For settings that have no bearing on what the model computes.
  void Allow(std::initializer_list<const char*> keys) { known_.insert(keys.begin(), keys.end()); }
  // Throws Error, naming those that nothing has asked for.
  void RefuseUnknown() const;
  // `config.json: hidden_act is "erf", and <why>`
  [[noreturn]] void Refuse(const std::string& key, const std::string& why);

 private:
  std::string file_;
  Json settings_;
  std::vector<std::string> ignored_;
  std::set<std::string> known_;
};

}  // namespace lamina::huggingface
