// Protobuf text, with messages for people.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "job/schema.h"

namespace lamina {

struct TextMistake {
  int line;  // From 1, as is the column.
  int column;
  std::string message;
};

// The line on which each field was written, by its path: "neuralnet.layer[2].type".
using FieldLines = std::map<std::string, int>;

// What to do about the settings of a plugin that is not loaded.
enum class Extensions { kRefuseUnknown, kSkipUnknown };

// Replaces `message` with what `text` holds. Required fields may be missing.
std::optional<TextMistake> ParseText(const std::string& text, pb::Message& message,
                                     FieldLines* lines = nullptr,
                                     Extensions extensions = Extensions::kRefuseUnknown);

enum class ListLayout { kLineForEach, kOnOneLine };
std::string PrintText(const pb::Message& message, ListLayout lists = ListLayout::kLineForEach);

// The path of a field, or of one element of it, inside the message at `parent`.
std::string FieldPath(const std::string& parent, const pb::FieldDescriptor& field, int index = -1);

}  // namespace lamina
