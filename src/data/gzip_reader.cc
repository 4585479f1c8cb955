#include "data/gzip_reader.h"

#include <zlib.h>

#include <algorithm>

#include "base/fail.h"

namespace lamina {

GzipReader::GzipReader()
    : stream_(new z_stream{}, [](z_stream* stream) {
        inflateEnd(stream);
        delete stream;
      }) {
  constexpr int kGzipOnly = 16;
  if (inflateInit2(stream_.get(), MAX_WBITS + kGzipOnly) != Z_OK) throw std::bad_alloc();
}

void GzipReader::Append(std::string_view packed, std::string& content, size_t most) {
  constexpr size_t kPiece = 1 << 17;
  z_stream& stream = *stream_;
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = static_cast<uInt>(packed.size());
  while (content.size() < most &&
         (stream.avail_in > 0 || (inside_member_ && stream.avail_out == 0))) {
    if (!inside_member_ && *stream.next_in == 0) {
      ++stream.next_in;
      --stream.avail_in;
      continue;
    }
    stream.avail_out = static_cast<uInt>(std::min(kPiece, most - content.size()));
    content.resize(content.size() + stream.avail_out);
    stream.next_out = reinterpret_cast<Bytef*>(content.data() + content.size() - stream.avail_out);
    const int status = inflate(&stream, Z_NO_FLUSH);
    content.resize(content.size() - stream.avail_out);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR && content.size() < most)
      Fail("the gzip data is damaged");
    inside_member_ = status != Z_STREAM_END;
    if (!inside_member_) inflateReset(&stream);
  }
}

void GzipReader::ExpectEnd() const {
  if (inside_member_) Fail("the gzip data is damaged or cut short");
}

}  // namespace lamina
