#include "data/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/fail.h"
#include "data/tokenizer/settings.h"
#include "data/tokenizer/unicode_tables.h"

namespace lamina::tokenizing {
namespace {

using Step = Normalizer::Step;

// Steps that each lengthen a text could together fill the memory.
void RequireModestGrowth(std::string_view text, std::string_view result) {
  constexpr size_t kMostGrowth = 64;
  constexpr size_t kAlwaysAllowed = 4096;
  if (result.size() > std::max(kMostGrowth * text.size(), kAlwaysAllowed))
    Fail("the tokenizer's normalizer makes the text over {} times as long", kMostGrowth);
}

// `write(code, result)` appends what a character becomes.
Step ForEachCharacter(auto write) {
  return [write](std::string_view text) {
    std::string result;
    result.reserve(text.size());
    while (!text.empty()) write(TakeFirst(text), result);
    return result;
  };
}

Step Removing(std::span<const CodeRange> removed) {
  return ForEachCharacter([removed](char32_t code, std::string& result) {
    if (!IsIn(removed, code)) AppendCharacter(code, result);
  });
}

void WriteClean(char32_t code, std::string& result) {
  if (!IsIn(kControls, code)) AppendCharacter(IsWhiteSpace(code) ? ' ' : code, result);
}

void WriteIdeographApart(char32_t code, std::string& result) {
  static constexpr CodeRange kIdeographs[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  const bool apart = IsIn(kIdeographs, code);
  if (apart) result += ' ';
  AppendCharacter(code, result);
  if (apart) result += ' ';
}

void WriteLowerCase(char32_t code, std::string& result) {
  const auto* pair = std::ranges::lower_bound(kNewLowerCase, code, {}, &CasePair::upper);
  const bool is_new = pair != std::end(kNewLowerCase) && pair->upper == code;
  AppendCharacter(is_new ? pair->lower : utf8proc_tolower(static_cast<int32_t>(code)), result);
  if (code == U'İ') AppendCharacter(0x307, result);  // It keeps its dot, as a mark.
}

void AppendInForm(std::string_view text, int options, std::string& result) {
  if (text.empty()) return;
  uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &mapped,
                   static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE));
  const std::unique_ptr<uint8_t, decltype(&std::free)> owner(mapped, &std::free);
  if (size < 0) FailRun("cannot normalise the text: {}", utf8proc_errmsg(size));
  result.append(mapped, mapped + size);
}

Step InUnicodeForm(int options) {
  return [options](std::string_view text) {
    std::string result;
    for (std::string_view rest = text; !rest.empty();) {
      const size_t before = text.size() - rest.size();
      const char32_t code = TakeFirst(rest);
      if (!IsIn(kNeverNormalized, code)) continue;
      AppendInForm(text.substr(0, before), options, result);
      AppendCharacter(code, result);
      text = rest;
    }
    AppendInForm(text, options, result);
    return result;
  };
}

Step Replacing(const Json& settings) {
  return [pattern = PatternOf(settings),
          content = settings.at("content").get<std::string>()](std::string_view text) {
    std::string result;
    size_t done = 0;
    pattern.ForEachMatch(text, [&](size_t begin, size_t end) {
      result.append(text.substr(done, begin - done)).append(content);
      done = end;
      RequireModestGrowth(text, result);
    });
    return result.append(text.substr(done));
  };
}

Step MakeNormalizerStep(const Json& settings) {
  static const std::map<std::string, int> forms{{"NFC", UTF8PROC_COMPOSE},
                                                {"NFD", UTF8PROC_DECOMPOSE},
                                                {"NFKC", UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
                                                {"NFKD", UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT}};
  const std::string kind = KindOf(settings);
  if (forms.contains(kind)) return InUnicodeForm(forms.at(kind));
  if (kind == "Lowercase") return ForEachCharacter(WriteLowerCase);
  if (kind == "StripAccents") return Removing(kMarks);
  if (kind == "Replace") return Replacing(settings);
  if (kind == "Prepend") {
    return [start = settings.at("prepend").get<std::string>()](std::string_view text) {
      return text.empty() ? std::string() : start + std::string(text);
    };
  }
  if (kind == "Strip") {
    return [left = ValueOr(settings, "strip_left", true),
            right = ValueOr(settings, "strip_right", true)](std::string_view text) {
      if (left) text = WithoutLeadingSpace(text);
      return std::string(right ? WithoutTrailingSpace(text) : text);
    };
  }
  RefuseKind(kind,
             "BertNormalizer, NFC, NFD, NFKC, NFKD, Lowercase, StripAccents, Strip, Replace and "
             "Prepend");
}

}  // namespace

Normalizer::Normalizer(const Json& settings) {
  for (const Json* step : StepsOf(settings, "normalizers")) {
    KindOf(*step) == "BertNormalizer" ? AddBertSteps(*step)
                                      : steps_.push_back(MakeNormalizerStep(*step));
  }
}

void Normalizer::AddBertSteps(const Json& settings) {
  const bool lowercase = ValueOr(settings, "lowercase", true);
  if (ValueOr(settings, "clean_text", true)) steps_.push_back(ForEachCharacter(WriteClean));
  if (ValueOr(settings, "handle_chinese_chars", true))
    steps_.push_back(ForEachCharacter(WriteIdeographApart));
  if (ValueOr(settings, "strip_accents", lowercase)) {
    steps_.push_back(InUnicodeForm(UTF8PROC_DECOMPOSE));
    steps_.push_back(Removing(kAccents));
  }
  if (lowercase) steps_.push_back(ForEachCharacter(WriteLowerCase));
}

std::string Normalizer::operator()(std::string_view text) const {
  std::string result(text);
  for (const Step& step : steps_) {
    result = step(result);
    RequireModestGrowth(text, result);
  }
  return result;
}

}  // namespace lamina::tokenizing
