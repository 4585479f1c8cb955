#include "data/tokenizer/pre_tokenizer.h"

#include <map>

#include "base/fail.h"
#include "data/tokenizer/settings.h"
#include "data/tokenizer/unicode_tables.h"

namespace lamina::tokenizing {
namespace {

using Finder = std::function<void(std::string_view text, const MatchSink& sink)>;

// What becomes of the delimiters that a Finder finds.
enum class Delimiters { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

Delimiters DelimitersOf(const Json& settings) {
  using enum Delimiters;
  static const std::map<std::string, Delimiters> known{{"Removed", kRemoved},
                                                       {"Isolated", kIsolated},
                                                       {"MergedWithPrevious", kMergedWithPrevious},
                                                       {"MergedWithNext", kMergedWithNext},
                                                       {"Contiguous", kContiguous}};
  const auto name = ValueOr<std::string>(settings, "behavior", "Isolated");
  if (!known.contains(name)) Fail("it has the unknown behavior \"{}\"", name);
  return known.at(name);
}

// Whether two neighbouring pieces are one word, given which of them are delimiters.
bool StayTogether(Delimiters delimiters, bool first, bool second) {
  switch (delimiters) {
    case Delimiters::kMergedWithPrevious:
      return !first && second;
    case Delimiters::kMergedWithNext:
      return first && !second;
    case Delimiters::kContiguous:
      return first == second;
    case Delimiters::kRemoved:
    case Delimiters::kIsolated:
      break;
  }
  return false;
}

Finder FindMatches(const Regex& pattern) {
  return
      [pattern](std::string_view text, const MatchSink& sink) { pattern.ForEachMatch(text, sink); };
}

Finder FindCharacters(bool (*test)(char32_t)) {
  return [test](std::string_view text, const MatchSink& sink) {
    for (std::string_view rest = text; !rest.empty();) {
      const size_t begin = text.size() - rest.size();
      if (test(TakeFirst(rest))) sink(begin, text.size() - rest.size());
    }
  };
}

bool IsPunctuation(char32_t code) { return IsIn(kPunctuation, code); }

// With `inverted`, the delimiters are what lies between the finds.
PreTokenizer::Step SplitAt(const Finder& find, Delimiters delimiters, bool inverted = false) {
  return [=](std::string_view text, const WordSink& sink) {
    size_t begin = 0;  // The word so far.
    size_t end = 0;
    bool ends_in_delimiter = false;
    const auto finish_word = [&] {
      if (!ends_in_delimiter || delimiters != Delimiters::kRemoved)
        sink(text.substr(begin, end - begin));
      begin = end;
    };
    const auto add_piece = [&](size_t piece_end, bool is_delimiter) {
      if (!StayTogether(delimiters, ends_in_delimiter, is_delimiter)) finish_word();
      end = piece_end;
      ends_in_delimiter = is_delimiter;
    };
    find(text, [&](size_t found_begin, size_t found_end) {
      if (found_begin > end) add_piece(found_begin, inverted);
      add_piece(found_end, !inverted);
    });
    if (end < text.size()) add_piece(text.size(), inverted);
    finish_word();
  };
}

}  // namespace

PreTokenizer::PreTokenizer(const Json& settings) {
  for (const Json* step : StepsOf(settings, "pretokenizers")) Add(*step);
}

void PreTokenizer::Add(const Json& settings) {
  using enum Delimiters;
  const std::string kind = KindOf(settings);
  if (kind == "ByteLevel") {
    AddByteLevel(settings);
  } else if (kind == "BertPreTokenizer") {
    steps_.push_back(SplitAt(FindCharacters(IsWhiteSpace), kRemoved));
    steps_.push_back(SplitAt(FindCharacters(IsPunctuation), kIsolated));
  } else if (kind == "Split") {
    steps_.push_back(SplitAt(FindMatches(PatternOf(settings)), DelimitersOf(settings),
                             ValueOr(settings, "invert", false)));
  } else if (kind == "Digits") {
    const bool apart = ValueOr(settings, "individual_digits", false);
    steps_.push_back(SplitAt(FindCharacters(IsNumeric), apart ? kIsolated : kContiguous));
  } else if (kind == "Punctuation") {
    steps_.push_back(SplitAt(FindCharacters(IsPunctuation), DelimitersOf(settings)));
  } else if (kind == "Whitespace") {
    steps_.push_back(SplitAt(FindMatches(Regex(R"(\w+|[^\w\s]+)")), kRemoved, true));
  } else if (kind == "WhitespaceSplit") {
    steps_.push_back(SplitAt(FindCharacters(IsWhiteSpace), kRemoved));
  } else {
    RefuseKind(kind,
               "ByteLevel, BertPreTokenizer, Split, Digits, Punctuation, Whitespace and "
               "WhitespaceSplit");
  }
}

void PreTokenizer::AddByteLevel(const Json& settings) {
  if (std::exchange(is_byte_level_, true)) Fail("it has two ByteLevel steps");
  if (ValueOr(settings, "add_prefix_space", true)) {
    steps_.emplace_back([](std::string_view text, const WordSink& sink) {
      text.starts_with(' ') ? sink(text) : sink(' ' + std::string(text));
    });
  }
  if (ValueOr(settings, "use_regex", true)) {
    const Regex gpt2(
        R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
    steps_.push_back(SplitAt(FindMatches(gpt2), Delimiters::kIsolated));
  }
  steps_.emplace_back([](std::string_view text, const WordSink& sink) { sink(ToByteLevel(text)); });
}

void PreTokenizer::SplitFrom(size_t step, std::string_view text, const WordSink& sink) const {
  if (text.empty()) return;
  if (step == steps_.size()) return sink(text);
  const auto split_further = [&](std::string_view word) { SplitFrom(step + 1, word, sink); };
  steps_[step](text, std::cref(split_further));
}

}  // namespace lamina::tokenizing
