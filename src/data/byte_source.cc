#include "data/byte_source.h"

#include <libdeflate.h>

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "base/text.h"
#include "data/gzip_reader.h"

namespace lamina {

ByteSource::ByteSource(const std::filesystem::path& path)
    : file_(path), gzipped_(IsGzip(file_.Text(0, 2))) {}

// libdeflate, which is three times as fast as GzipReader, cannot stop part of the way.
std::string ByteSource::Head(int64_t bytes) const {
  if (!gzipped_) return file_.Text(0, bytes);
  constexpr int64_t kGzipHeaderRoom = 1 << 17;
  GzipReader gzip;
  std::string head;
  gzip.Append(file_.Text(0, 2 * bytes + kGzipHeaderRoom), head, bytes);
  if (std::ssize(head) < bytes) gzip.ExpectEnd();
  return head;
}

void ByteSource::ExpectSize(int64_t bytes) const {
  constexpr int64_t kBestDeflateRatio = 1032;
  if (gzipped_ ? bytes / kBestDeflateRatio <= file_.size() : bytes == file_.size()) return;
  Fail("its header describes {} bytes, and the file {} {}{}", FormatCount(bytes),
       gzipped_ ? "cannot unpack to that from" : "has", FormatCount(file_.size()),
       bytes > file_.size() ? "; it may have been cut short" : "");
}

Blob ByteSource::ReadAll(int64_t bytes) const {
  Blob content({bytes}, DType::kUInt8);
  if (gzipped_) {
    Inflate(content);
  } else {
    file_.ReadAt(0, content.raw(), bytes);
  }
  return content;
}

// A gzip file is a series of members, which zero bytes may follow.
void ByteSource::Inflate(const Blob& into) const {
  const Blob packed({file_.size()}, DType::kUInt8);
  file_.ReadAt(0, packed.raw(), packed.size());
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  std::span<uint8_t> in = packed.span<uint8_t>();
  std::span<uint8_t> out = into.span<uint8_t>();
  while (std::any_of(in.begin(), in.end(), [](uint8_t byte) { return byte != 0; })) {
    size_t read = 0;
    size_t written = 0;
    const libdeflate_result result = libdeflate_gzip_decompress_ex(
        inflater.get(), in.data(), in.size(), out.data(), out.size(), &read, &written);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) {
      Fail("the gzip data is damaged, or holds more than the {} bytes that its header describes",
           FormatCount(into.size()));
    }
    if (result != LIBDEFLATE_SUCCESS) Fail("the gzip data is damaged or cut short");
    in = in.subspan(read);
    out = out.subspan(written);
  }
  if (!out.empty()) {
    Fail("its header describes {} bytes, and it unpacks to {}; it may have been cut short",
         FormatCount(into.size()), FormatCount(into.size() - std::ssize(out)));
  }
}

}  // namespace lamina
