#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace lamina::tokenizing {

// Takes the offsets of a match's first byte, and of the byte after it.
using MatchSink = std::function<void(size_t begin, size_t end)>;

// A pattern of a tokenizer.json, which is written for Oniguruma. PCRE2 runs it, from any thread.
class Regex {
 public:
  // Throws Error if the pattern is not valid.
  explicit Regex(std::string_view pattern);
  static Regex Literal(std::string_view text);

  // In order. `text` must be valid UTF-8.
  void ForEachMatch(std::string_view text, const MatchSink& sink) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace lamina::tokenizing
