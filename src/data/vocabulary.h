#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace lamina {

// The bytes of the UTF-8 character that `text` starts with, which must not be empty.
std::string_view FirstCharacter(std::string_view text);

// "é" (U+00E9), or U+000A for one that does not show.
std::string DescribeCharacter(std::string_view character);

// Characters, and their ids.
class Vocabulary {
 public:
  Vocabulary() = default;
  // One that is there twice has its later id.
  explicit Vocabulary(std::string_view characters);

  int32_t size() const { return static_cast<int32_t>(characters_.size()); }
  const std::string& operator[](int32_t id) const { return characters_[id]; }
  std::optional<int32_t> Find(std::string_view character) const;
  std::string ToString() const;

 private:
  std::vector<std::string> characters_;
  std::unordered_map<uint32_t, int32_t> ids_;  // By code point.
};

uint32_t CodePoint(std::string_view character);

}  // namespace lamina
