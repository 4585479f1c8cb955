#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

namespace lamina::tokenizing {

using WordSink = std::function<void(std::string_view word)>;

// Splits a text into words, which no token can span.
class PreTokenizer {
 public:
  using Step = std::function<void(std::string_view text, const WordSink& sink)>;

  PreTokenizer() = default;
  explicit PreTokenizer(const nlohmann::json& settings);

  // No word is empty.
  void Split(std::string_view text, const WordSink& sink) const { SplitFrom(0, text, sink); }
  bool is_byte_level() const { return is_byte_level_; }

 private:
  void Add(const nlohmann::json& settings);
  void AddByteLevel(const nlohmann::json& settings);
  void SplitFrom(size_t step, std::string_view text, const WordSink& sink) const;

  std::vector<Step> steps_;
  bool is_byte_level_ = false;
};

}  // namespace lamina::tokenizing
