#include "table/text_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/huge_pages.h"
#include "base/text.h"
#include "lamina/device.h"

namespace lamina {
namespace {

using namespace std::string_view_literals;

constexpr size_t kPiece = 1 << 17;

void RefuseOtherFormats(std::string_view head) {
  if (head.starts_with("PK\x03\x04") || head.starts_with("PAR1\x15"))
    Fail("a Parquet or xlsx table must be a file of its own, neither gzipped nor piped");
  constexpr std::array kFormats{
      std::pair("\xD0\xCF\x11\xE0"sv, "an old (.xls) or encrypted spreadsheet"),
      std::pair("\x93NUMPY"sv, "a NumPy array"),
      std::pair("<stata_dta>"sv, "a Stata file"),
      std::pair("$FL2@(#)"sv, "an SPSS file"),
      std::pair("\x80\x04\x95"sv, "a Python pickle"),
      std::pair("\x80\x05\x95"sv, "a Python pickle"),
      std::pair("<table "sv, "a web page"),
      std::pair("<html"sv, "a web page"),
      std::pair("<!DOCTYPE"sv, "a web page"),
      std::pair("\xFD"
                "7zXZ"sv,
                "packed by xz"),
      std::pair("\x28\xB5\x2F\xFD"sv, "packed by zstd"),
      std::pair("BZh91AY"sv, "packed by bzip2")};
  for (const auto& [mark, what] : kFormats) {
    if (head.starts_with(mark)) Fail("it is {}, and a table must be text; save it as CSV", what);
  }
}

// Without a byte-order mark, UTF-16 shows by a zero in every other byte.
std::string WideEncoding(std::string_view head) {
  if (std::string marked = MarkedEncoding(head); !marked.empty()) return marked;
  std::array<size_t, 2> zeros{};
  head = head.substr(0, 4096);
  for (size_t i = 0; i < head.size(); ++i) zeros.at(i % 2) += head[i] == 0 ? 1 : 0;
  if (8 * std::max(zeros[0], zeros[1]) <= head.size() ||
      8 * std::min(zeros[0], zeros[1]) > head.size())
    return "";
  return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

void ReplaceLoneReturns(std::string& text, size_t from) {
  for (size_t at = text.find('\r', from); at != std::string::npos; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
}

}  // namespace

TextInput::TextInput(const std::filesystem::path& path, std::string encoding, std::string trained)
    : fd_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)),
      encoding_(std::move(encoding)),
      trained_(std::move(trained)) {
  struct stat status {};
  if (!fd_.valid() || fstat(fd_.get(), &status) != 0) Fail("cannot open it: {}", SystemMessage());
  if (S_ISDIR(status.st_mode)) Fail("it is a folder, and a table is one file");
  size_ = S_ISREG(status.st_mode) ? status.st_size : 0;
}

void TextInput::ReadInto(std::string& text, int64_t bytes) {
  const size_t from = text.size();
  const int64_t room = Cpu().AvailableBytes() / 2;
  if (std::min(bytes, size_) > room)
    Fail("it is {}, and only {} of memory can hold it", FormatBytes(size_), FormatBytes(room));
  ReserveHuge(text, from + last_line_.size() + std::min(bytes, size_) + kPiece);
  text += std::exchange(last_line_, {});
  size_t end = 0;  // Of the whole lines.
  while (end == 0 && !ended_) {
    const size_t raw = text.size();
    text += std::exchange(undecoded_, {});
    bool fits = false;
    try {
      Fetch(text, std::min(bytes, room));
      fits = std::ssize(text) <= room;
    } catch (const std::bad_alloc&) {
      fits = false;  // A string that grows needs its old room and its new.
    }
    if (!fits)
      Fail("its text does not fit in half of the free memory, which is {}", FormatBytes(room));
    if (!std::exchange(started_, true)) ChooseEncoding(std::string_view(text).substr(raw));
    if (recoder_) Recode(text, raw);
    // A return at the very end may be half of a line's end.
    const std::string_view fresh = std::string_view(text).substr(raw);
    const size_t last =
        fresh.substr(0, fresh.size() - (fresh.ends_with('\r') ? 1 : 0)).find_last_of("\r\n");
    if (last != std::string_view::npos) end = raw + last + 1;
  }
  if (!ended_) {
    last_line_ = text.substr(end);
    text.resize(end);
  }
  if (!recoder_) MendAsWindows1252(text, from);
  ReplaceLoneReturns(text, from);
}

void TextInput::Fetch(std::string& into, int64_t bytes) {
  constexpr int kTimeoutMs = 200;
  constexpr size_t kLongestMark = 4;
  const size_t start = into.size();
  const bool piecemeal = bytes < Cpu().AvailableBytes() / 4;
  std::string piece(kPiece, '\0');
  std::string head;
  while (!ended_ && static_cast<int64_t>(into.size() - start) <= bytes) {
    pollfd waiting{fd_.get(), POLLIN, 0};
    if (piecemeal && into.size() > start && poll(&waiting, 1, kTimeoutMs) == 0) return;
    const ssize_t got = read(fd_.get(), piece.data(), piece.size());
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) Fail("cannot read it: {}", SystemMessage());
    ended_ = got == 0;
    std::string_view fresh(piece.data(), got);
    if (!started_ && !gzip_ && into.size() == start) {
      fresh = head.append(fresh);
      if (head.size() < kLongestMark && !ended_) continue;
      if (IsGzip(head)) gzip_.emplace();
    }
    gzip_ ? gzip_->Append(fresh, into) : void(into += fresh);
  }
  if (ended_ && gzip_) gzip_->ExpectEnd();
}

void TextInput::ChooseEncoding(std::string_view head) {
  RefuseOtherFormats(head);
  if (encoding_.empty()) encoding_ = WideEncoding(head);
  // Under the first reading rules, "Latin-1" records that no encoding was named.
  const bool named = trained_ != "Latin-1" && !trained_.starts_with("UTF");
  if (encoding_.empty() && named && !IsUtf8(head.substr(0, head.rfind('\n')))) encoding_ = trained_;
  if (encoding_.empty()) {
    encoding_ = "UTF-8";
    return;
  }
  std::string plain;  // iconv does not know the usual spelling of one name.
  for (const char c : encoding_) plain += c == '-' || c == '_' ? "" : std::string(1, ToLower(c));
  recoder_.emplace(plain == "latin1" ? plain : encoding_);
}

void TextInput::Recode(std::string& text, size_t from) {
  const std::string raw = text.substr(from);
  text.resize(from);
  std::string_view rest = raw;
  if (!recoder_->Append(rest, text) || (ended_ && !rest.empty())) {
    Fail("line {} is not {} text; see --encoding (in a job, format {{ encoding }})",
         std::ranges::count(text, '\n') + 1, encoding_);
  }
  undecoded_ = rest;
}

void TextInput::MendAsWindows1252(std::string& text, size_t from) {
  const size_t odd = from + Utf8Prefix(std::string_view(text).substr(from));
  if (odd == text.size()) return;
  text.replace(odd, std::string::npos, MendUtf8(std::string_view(text).substr(odd)));
  encoding_ = "Windows-1252";
  if (!guessed_text_.empty()) return;
  constexpr const char* kBreaks = "\t\r\n ,;|\"";
  const size_t word = text.find_last_of(kBreaks, odd) + 1;
  guessed_text_ = text.substr(word, text.find_first_of(kBreaks, odd) - word);
}

}  // namespace lamina
