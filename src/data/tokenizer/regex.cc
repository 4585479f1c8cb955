#include "data/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <string>

#include "base/fail.h"
#include "data/tokenizer/unicode_tables.h"

namespace lamina::tokenizing {
namespace {

std::string ClassMembers(std::span<const CodeRange> ranges) {
  std::string members;
  for (const auto& [first, last] : ranges)
    members += fmt::format(R"(\x{{{:X}}}-\x{{{:X}}})", uint32_t{first}, uint32_t{last});
  return members;
}

// The classes whose members differ between the two engines. Each name has its negation beside it.
struct CharacterClass {
  std::string_view name, negation;
  std::string members;
};

const std::array<CharacterClass, 4>& DifferingClasses() {
  static const std::array<CharacterClass, 4> classes{
      {{R"(\s)", R"(\S)", R"(\t-\r\x{85}\p{Z})"},
       {R"(\p{L})", R"(\P{L})", R"(\p{L})" + ClassMembers(kNewLetters)},
       {R"(\p{N})", R"(\P{N})", R"(\p{N})" + ClassMembers(kNewNumbers)},
       {R"(\w)", R"(\W)", R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc})" + ClassMembers(kOtherWordCharacters)}}};
  return classes;
}

std::string ForPcre2(std::string_view pattern) {
  std::string result;
  for (bool in_brackets = false; !pattern.empty();) {
    std::string_view taken = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    std::string written(taken);
    if (in_brackets && (taken == "[" || pattern.starts_with("&&")))
      Fail("its regex has a class inside a class, which Lamina does not support");
    if (taken == "[" || taken == "]") in_brackets = taken == "[";
    for (const auto& [name, negation, members] : DifferingClasses()) {
      if (pattern.starts_with(name)) {
        taken = name;
        written = in_brackets ? members : '[' + members + ']';
      } else if (pattern.starts_with(negation) && !in_brackets) {
        taken = negation;
        written = "[^" + members + ']';
      }
    }
    result += written;
    pattern.remove_prefix(taken.size());
  }
  return result;
}

std::string Pcre2Message(int status) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(status, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

Regex::Regex(std::string_view pattern) {
  const std::string source = ForPcre2(pattern);
  int status = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(
      reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &status, &offset, nullptr);
  if (code == nullptr) Fail("its regex {} is not valid: {}", pattern, Pcre2Message(status));
  code_ = {code, pcre2_code_free};
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // If it fails, the pattern is interpreted.
}

Regex Regex::Literal(std::string_view text) {
  std::string pattern;
  while (!text.empty()) pattern += fmt::format(R"(\x{{{:X}}})", uint32_t{TakeFirst(text)});
  return Regex(pattern);
}

void Regex::ForEachMatch(std::string_view text, const MatchSink& sink) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), &pcre2_match_data_free);
  const auto search = [&](size_t from, uint32_t options) {
    return pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                       reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK, match.get(), nullptr);
  };
  uint32_t options = 0;
  for (size_t from = 0; !text.empty(); options = PCRE2_NOTEMPTY_ATSTART) {
    int status = search(from, options);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = search(from, options | PCRE2_NO_JIT);
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) Fail("the tokenizer's regex fails on the text: {}", Pcre2Message(status));
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
    if (found[0] < from || found[1] < found[0]) Fail("the tokenizer's regex matches backwards");
    sink(found[0], found[1]);
    from = found[1];
  }
}

}  // namespace lamina::tokenizing
