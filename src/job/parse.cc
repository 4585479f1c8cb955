#include "job/parse.h"

#include <fmt/format.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/text.h"

namespace lamina {
namespace {

using Token = pb::io::Tokenizer::Token;

// Keeps the first error: the rest follow from it. Positions count from 0.
class FirstError : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000  // Version 22 renamed it.
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    if (!error) error = {line, column, std::string(message)};
  }
  std::optional<TextMistake> error;
};

// Where the parser stood when it gave up. It tells neither the block that it was in, nor the place
// of the word at fault (it is a token past it), so the text is followed again up to there.
struct Scene {
  std::vector<const pb::Descriptor*> blocks;  // Null for one that is unknown.
  std::vector<Token> openings;                // The name of each open block but the outermost.
  std::string field;                          // The last field name.
  Token word{};                               // The last token.
  bool at_end = false;
};

Scene Follow(const std::string& text, const pb::Descriptor& root, const TextMistake& until) {
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  FirstError ignored;
  pb::io::Tokenizer tokens(&input, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  Scene scene{{&root}, {}, ""};
  bool in_value = false;  // Between a colon and the end of its value or list.
  bool in_list = false;
  bool in_extension = false;
  while (!(scene.at_end = !tokens.Next())) {
    const Token& token = tokens.current();
    if (std::tie(token.line, token.column) >= std::tie(until.line, until.column)) break;
    if (token.text == "{" || token.text == "<") {
      const auto* block = scene.blocks.back();
      const auto* field = block != nullptr ? FindField(*block, scene.field) : nullptr;
      scene.blocks.push_back(field != nullptr ? field->message_type() : nullptr);
      scene.openings.push_back(token);
      scene.openings.back().text = scene.field;
      in_value = in_list = false;
    } else if ((token.text == "}" || token.text == ">") && !scene.openings.empty()) {
      scene.field = scene.openings.back().text;
      scene.blocks.pop_back();
      scene.openings.pop_back();
    } else if (in_extension) {
      scene.field += token.text;
      in_extension = token.text != "]";
    } else if (in_value) {
      in_list = token.text == "[" || (in_list && token.text != "]");
      in_value = in_list || token.text == "-";
    } else if (token.text == "[" || token.type == pb::io::Tokenizer::TYPE_IDENTIFIER) {
      scene.field = token.text;
      in_extension = token.text == "[";
    } else {
      in_value = token.text == ":";
    }
    scene.word = token;
  }
  return scene;
}

std::string WhatItTakes(const pb::FieldDescriptor& field) {
  switch (field.cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_MESSAGE:
      return "a block in { }";
    case pb::FieldDescriptor::CPPTYPE_STRING:
      return "text in quotes";
    case pb::FieldDescriptor::CPPTYPE_BOOL:
      return "true or false";
    case pb::FieldDescriptor::CPPTYPE_ENUM:
      return fmt::format("a bare word such as {}", field.enum_type()->value(0)->name());
    case pb::FieldDescriptor::CPPTYPE_FLOAT:
    case pb::FieldDescriptor::CPPTYPE_DOUBLE:
      return "a number";
    default:
      return "a whole number";
  }
}

TextMistake Explain(const std::string& text, const pb::Descriptor& root, const TextMistake& raw) {
  const Scene scene = Follow(text, root, raw);
  const auto says = [&](std::string_view words) {
    return raw.message.find(words) != std::string::npos;
  };
  const auto at = [](const auto& place, std::string message) {
    return TextMistake{place.line + 1, place.column + 1, std::move(message)};
  };
  const pb::Descriptor* block = scene.blocks.back();
  const pb::FieldDescriptor* field = block != nullptr ? FindField(*block, scene.field) : nullptr;
  if (says("non ascii") || says("control characters")) {
    return at(raw,
              "only plain ASCII may stand outside quotes and comments; a curly quote or a "
              "no-break space may have been pasted here");
  }
  if (block != nullptr && (says("has no field named") || says("is not an extension"))) {
    return at(scene.word, UnknownField(*block, scene.field));
  }
  if (field != nullptr && says("Unknown enumeration value")) {
    return at(scene.word, UnknownValue(*field, scene.word.text));
  }
  if (says("multiple times")) {
    return at(scene.word, fmt::format("{} is written twice in one block", scene.field));
  }
  if (scene.at_end && !scene.openings.empty()) {
    const Token& opening = scene.openings.back();
    return at(opening, fmt::format("the {{ of this {} block is never closed", opening.text));
  }
  if (says("got: /")) return at(raw, "a comment starts with #");
  if (says("got: }") && scene.openings.empty()) return at(raw, "this } closes no block");
  if (field != nullptr && (scene.word.text == ":" || says("Invalid value for boolean"))) {
    const bool in_block = std::ranges::any_of(scene.blocks, [](const pb::Descriptor* each) {
      return each != nullptr && each->name() == "BlockProto";
    });
    return at(raw,
              fmt::format("{} takes {} ({}){}", scene.field, WhatItTakes(*field), raw.message,
                          in_block ? R"(; an argument is used through set: "FIELD = NAME")" : ""));
  }
  return at(raw, raw.message);
}

// Before parsing, which recurses into blocks, and takes hundreds of bytes for each.
std::optional<TextMistake> PastALimit(const std::string& text) {
  constexpr size_t kDeepest = 64;
  constexpr int64_t kMostBlocks = 1'000'000;
  constexpr int64_t kMostWords = 20'000'000;
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  FirstError ignored;
  pb::io::Tokenizer tokens(&input, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  size_t depth = 0;
  for (int64_t blocks = 0, words = 1; tokens.Next(); ++words) {
    const Token& token = tokens.current();
    const auto over = [&](int64_t most, const char* what) {
      return TextMistake{token.line + 1, token.column + 1,
                         fmt::format("a job may have {} {}", FormatCount(most), what)};
    };
    const bool opens = token.text == "{" || token.text == "<";
    if (opens && ++depth > kDeepest) return over(kDeepest, "blocks inside each other");
    if (opens && ++blocks > kMostBlocks) return over(kMostBlocks, "blocks in { }");
    if (words > kMostWords) return over(kMostWords, "words, numbers and signs");
    if (depth > 0 && (token.text == "}" || token.text == ">")) --depth;
  }
  return std::nullopt;
}

// From 0, or -1 if it is not in the text. Current protobuf deprecates GetLocation for a function
// that 3.21 lacks.
int LineOfField(const pb::TextFormat::ParseInfoTree& tree, const pb::FieldDescriptor& field,
                int index) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return tree.GetLocation(&field, index).line;
#pragma GCC diagnostic pop
}

void CollectLines(const pb::Message& message, const pb::TextFormat::ParseInfoTree& tree,
                  const std::string& path, FieldLines& lines) {
  const pb::Reflection& reflection = *message.GetReflection();
  for (const pb::FieldDescriptor* field : SetFields(message)) {
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      const int index = field->is_repeated() ? i : -1;
      const std::string element = FieldPath(path, *field, index);
      if (const int line = LineOfField(tree, *field, index); line >= 0) {
        lines[element] = line + 1;
        lines.emplace(FieldPath(path, *field), line + 1);
      }
      if (field->message_type() == nullptr) continue;
      if (const auto* nested = tree.GetTreeForNested(field, index)) {
        CollectLines(index < 0 ? reflection.GetMessage(message, field)
                               : reflection.GetRepeatedMessage(message, field, index),
                     *nested, element, lines);
      }
    }
  }
}

}  // namespace

std::optional<TextMistake> ParseText(const std::string& text, pb::Message& message,
                                     FieldLines* lines, Extensions extensions) {
  if (auto mistake = PastALimit(text)) return mistake;
  FirstError errors;
  pb::TextFormat::ParseInfoTree tree;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  if (lines != nullptr) parser.WriteLocationsTo(&tree);
  parser.AllowPartialMessage(true);
  parser.AllowUnknownExtension(extensions == Extensions::kSkipUnknown);
  const bool parsed = parser.ParseFromString(text, &message);
  if (errors.error) return Explain(text, *message.GetDescriptor(), *errors.error);
  if (!parsed) return TextMistake{1, 1, "this is not in protobuf's text format"};
  if (lines != nullptr) CollectLines(message, tree, "", *lines);
  return std::nullopt;
}

std::string PrintText(const pb::Message& message, ListLayout lists) {
  pb::TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(lists == ListLayout::kOnOneLine);
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  if (!printer.PrintToString(message, &text)) FailRun("cannot write the job as text");
  return text;
}

std::string FieldPath(const std::string& parent, const pb::FieldDescriptor& field, int index) {
  return fmt::format("{}{}{}{}", parent, parent.empty() ? "" : ".", Spelling(field),
                     index < 0 ? "" : fmt::format("[{}]", index));
}

}  // namespace lamina
