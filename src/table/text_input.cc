#include "table/text_input.h"

#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/huge_pages.h"
#include "base/text.h"
#include "base/unicode.h"
#include "lamina/device.h"

namespace lamina {
namespace {

using namespace std::string_view_literals;

constexpr size_t kPiece = 1 << 17;

void RefuseOtherFormats(std::string_view head) {
  constexpr std::array kFormats{
      std::pair("PK\x03\x04"sv, "a zip archive or a spreadsheet's own file"),
      std::pair("\xD0\xCF\x11\xE0"sv, "a spreadsheet's own file"),
      std::pair("PAR1\x15"sv, "a Parquet file"),
      std::pair("\x93NUMPY"sv, "a NumPy array"),
      std::pair("\xFD"
                "7zXZ"sv,
                "packed by xz"),
      std::pair("\x28\xB5\x2F\xFD"sv, "packed by zstd"),
      std::pair("BZh91AY"sv, "packed by bzip2")};
  for (const auto& [mark, what] : kFormats) {
    if (head.starts_with(mark)) Fail("it is {}, and a table must be text; save it as CSV", what);
  }
}

std::string WideEncoding(std::string_view head) {
  if (head.starts_with("\xFF\xFE\0\0"sv) || head.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) return "UTF-16";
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

TextInput::TextInput(const std::filesystem::path& path, std::string encoding, std::string likely)
    : fd_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)),
      encoding_(std::move(encoding)),
      likely_(std::move(likely)) {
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
    if (converter_) Recode(text, raw);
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
  if (!converter_ && !IsUtf8(std::string_view(text).substr(from))) {
    text.replace(from, std::string::npos, MendUtf8(std::string_view(text).substr(from)));
    encoding_ = "Latin-1";
  }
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
    if (!started_ && !inflater_ && into.size() == start) {
      fresh = head.append(fresh);
      if (head.size() < kLongestMark && !ended_) continue;
      if (head.starts_with("\x1F\x8B")) {
        constexpr int kGzipOnly = 16;
        inflater_ = {new z_stream{}, [](z_stream* stream) {
                       inflateEnd(stream);
                       delete stream;
                     }};
        if (inflateInit2(inflater_.get(), MAX_WBITS + kGzipOnly) != Z_OK) throw std::bad_alloc();
      }
    }
    inflater_ ? Inflate(fresh, into) : void(into += fresh);
  }
  if (ended_ && inside_member_) Fail("the gzip data is cut short");
}

// A gzip file is a series of members, which zero bytes may follow.
void TextInput::Inflate(std::string_view packed, std::string& into) {
  z_stream& stream = *inflater_;
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = static_cast<uInt>(packed.size());
  while (stream.avail_in > 0 || (inside_member_ && stream.avail_out == 0)) {
    if (!inside_member_ && *stream.next_in == 0) {
      ++stream.next_in;
      --stream.avail_in;
      continue;
    }
    const size_t at = into.size();
    into.resize(at + kPiece);
    stream.next_out = reinterpret_cast<Bytef*>(into.data() + at);
    stream.avail_out = kPiece;
    const int status = inflate(&stream, Z_NO_FLUSH);
    into.resize(into.size() - stream.avail_out);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
      Fail("the gzip data is damaged");
    inside_member_ = status != Z_STREAM_END;
    if (!inside_member_) inflateReset(&stream);
  }
}

void TextInput::ChooseEncoding(std::string_view head) {
  RefuseOtherFormats(head);
  if (encoding_.empty()) encoding_ = WideEncoding(head);
  const bool narrow = likely_ != "Latin-1" && !likely_.starts_with("UTF");
  if (encoding_.empty() && narrow && !IsUtf8(head.substr(0, head.rfind('\n')))) encoding_ = likely_;
  if (encoding_.empty()) {
    encoding_ = "UTF-8";
    return;
  }
  std::string plain;
  for (const char c : encoding_) plain += c == '-' || c == '_' ? "" : std::string(1, ToLower(c));
  iconv_t converter = iconv_open("UTF-8", plain == "latin1" ? "LATIN1" : encoding_.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    Fail("there is no encoding \"{}\"; `iconv -l` lists them", encoding_);
  converter_ = {converter, iconv_close};
}

void TextInput::Recode(std::string& text, size_t from) {
  std::string raw = text.substr(from);
  text.resize(from);
  char* in = raw.data();
  size_t in_left = raw.size();
  for (std::string piece(kPiece, '\0'); in_left > 0;) {
    char* out = piece.data();
    size_t out_left = piece.size();
    const bool stopped =
        iconv(converter_.get(), &in, &in_left, &out, &out_left) == static_cast<size_t>(-1);
    const int cause = stopped ? errno : 0;
    text.append(piece.data(), out);
    if (cause == EINVAL && !ended_) break;
    if (cause == EILSEQ || cause == EINVAL) {
      Fail("line {} is not {} text; see the setting encoding", std::ranges::count(text, '\n') + 1,
           encoding_);
    }
  }
  undecoded_.assign(in, in_left);
}

}  // namespace lamina
