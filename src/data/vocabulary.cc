#include "data/vocabulary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

namespace lamina {

std::string_view FirstCharacter(std::string_view text) {
  return text.substr(0, std::max(std::countl_one(static_cast<uint8_t>(text[0])), 1));
}

uint32_t CodePoint(std::string_view character) {
  if (character.size() == 1) return static_cast<uint8_t>(character[0]);
  uint32_t point = static_cast<uint8_t>(character[0]) & (0x7FU >> character.size());
  for (const char byte : character.substr(1)) point = point << 6 | (byte & 0x3FU);
  return point;
}

std::string DescribeCharacter(std::string_view character) {
  const uint32_t point = CodePoint(character);
  return point < ' ' ? fmt::format("U+{:04X}", point)
                     : fmt::format("\"{}\" (U+{:04X})", character, point);
}

Vocabulary::Vocabulary(std::string_view characters) {
  for (; !characters.empty(); characters.remove_prefix(characters_.back().size())) {
    const std::string_view character = FirstCharacter(characters);
    ids_[CodePoint(character)] = size();
    characters_.emplace_back(character);
  }
}

std::optional<int32_t> Vocabulary::Find(std::string_view character) const {
  const auto found = ids_.find(CodePoint(character));
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::string Vocabulary::ToString() const { return fmt::format("{}", fmt::join(characters_, "")); }

}  // namespace lamina
