#include "base/unicode.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "base/fail.h"

namespace lamina {
namespace {

const utf8proc_uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

// Takes a character off `text`. If its first byte starts none, takes that, and returns -1.
utf8proc_int32_t TakeCodePoint(std::string_view& text) {
  utf8proc_int32_t code = -1;
  text.remove_prefix(
      std::max<utf8proc_ssize_t>(utf8proc_iterate(BytesOf(text), std::ssize(text), &code), 1));
  return code;
}

void AppendCodePoint(utf8proc_int32_t code, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
}

std::string Recoded(std::string_view bytes, const char* from, const char* to) {
  std::string text;
  Recoder(from, to).Append(bytes, text);
  return text;
}

}  // namespace

Recoder::Recoder(const std::string& from, const std::string& to) {
  iconv_t converter = iconv_open(to.c_str(), from.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    Fail("there is no encoding \"{}\"; `iconv -l` lists them", from);
  converter_ = {converter, iconv_close};
}

bool Recoder::Append(std::string_view& bytes, std::string& text) {
  constexpr size_t kLargestPiece = 1 << 17;
  int cause = E2BIG;
  while (cause == E2BIG && !bytes.empty()) {
    size_t room = std::min(4 * bytes.size() + 16, kLargestPiece);
    text.resize(text.size() + room);
    char* in = const_cast<char*>(bytes.data());
    char* out = text.data() + text.size() - room;
    size_t left = bytes.size();
    cause = iconv(converter_.get(), &in, &left, &out, &room) == static_cast<size_t>(-1) ? errno : 0;
    text.resize(text.size() - room);
    bytes.remove_prefix(bytes.size() - left);
  }
  return cause != EILSEQ;
}

std::string MarkedEncoding(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ? "UTF-16" : "";
}

std::string NormalizeText(std::string_view bytes) {
  std::string recoded;
  if (const std::string encoding = MarkedEncoding(bytes); !encoding.empty()) {
    if (!Recoder(encoding).Append(bytes, recoded) || !bytes.empty())
      Fail("the file starts as {0} does, and is not {0}; save it as UTF-8", encoding);
    bytes = recoded;
  }
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  std::string text;
  text.reserve(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes.substr(i, 2) != "\r\n") text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return text;
}

size_t Utf8Prefix(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    uint64_t word = ~uint64_t{0};
    if (rest.size() >= sizeof word) std::memcpy(&word, rest.data(), sizeof word);
    if ((word & 0x8080808080808080) == 0) {
      rest.remove_prefix(sizeof word);
    } else if (TakeCodePoint(rest) < 0) {
      return text.size() - rest.size() - 1;
    }
  }
  return text.size();
}

std::string MendUtf8(std::string_view text) {
  thread_local Recoder windows("WINDOWS-1252");
  std::string mended;
  for (size_t valid = 0; (valid = Utf8Prefix(text)) < text.size(); text.remove_prefix(valid + 1)) {
    mended += text.substr(0, valid);
    std::string_view byte = text.substr(valid, 1);
    if (!windows.Append(byte, mended)) mended += FromLatin1(byte);  // Five bytes have no character.
  }
  return mended += text;
}

std::string FromLatin1(std::string_view bytes) { return Recoded(bytes, "LATIN1", "UTF-8"); }
std::string ToLatin1(std::string_view text) { return Recoded(text, "UTF-8", "LATIN1"); }

std::string FoldCaseAndSpace(std::string_view text) {
  constexpr auto kFolding = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(BytesOf(text), std::ssize(text), &mapped, kFolding);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(mapped, &std::free);
  std::string folded = size < 0 ? std::string(text) : std::string(mapped, mapped + size);
  std::erase_if(folded, [](unsigned char c) { return c <= ' '; });
  return folded;
}

std::vector<std::string> CaseForms(std::string_view text) {
  std::vector<std::string> forms(4);
  for (bool in_word = false; !text.empty();) {
    const utf8proc_int32_t code = TakeCodePoint(text);
    const utf8proc_int32_t lower = utf8proc_tolower(code);
    const utf8proc_int32_t upper = utf8proc_toupper(code);
    AppendCodePoint(lower, forms[0]);
    AppendCodePoint(upper, forms[1]);
    AppendCodePoint(forms[2].empty() ? utf8proc_totitle(code) : lower, forms[2]);
    AppendCodePoint(in_word ? lower : utf8proc_totitle(code), forms[3]);
    in_word = lower != upper;
  }
  return forms;
}

size_t WidthOf(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += utf8proc_charwidth(TakeCodePoint(text));
  return width;
}

std::string_view CutToWidth(std::string_view text, size_t width) {
  size_t used = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t end = text.size() - rest.size();
    used += utf8proc_charwidth(TakeCodePoint(rest));
    if (used > width) return text.substr(0, end);
  }
  return text;
}

}  // namespace lamina
