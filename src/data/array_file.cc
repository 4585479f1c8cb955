#include "data/array_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "core/convert.h"
#include "core/dispatch.h"
#include "core/fail.h"

namespace lamina {
namespace {

static_assert(std::endian::native == std::endian::little);

// Calls `work.operator()<T>()` with the C++ type of the file's elements.
template <class Work>
void DispatchStored(const ArrayHeader& header, const Work& work) {
  const auto attempt = [&]<class... Types>(char kind) {
    ((header.kind == kind && header.element_bytes == sizeof(Types)
          ? work.template operator()<Types>()
          : void()),
     ...);
  };
  attempt.template operator()<uint8_t, uint16_t, uint32_t, uint64_t>('u');
  attempt.template operator()<int8_t, int16_t, int32_t, int64_t>('i');
  attempt.template operator()<Float16, float, double>('f');
}

// Where each element lies in the file, in row-major order.
class Cursor {
 public:
  explicit Cursor(const ArrayHeader& header) {
    const Shape& shape = header.shape;
    if (!header.fortran_order) axes_.push_back({shape.size(), 1});
    for (int axis = shape.rank() - 1; header.fortran_order && axis >= 0; --axis) {
      axes_.push_back({shape[axis], shape.Count(0, axis)});
    }
  }

  int64_t Next() {
    const int64_t current = at_;
    for (Axis& axis : axes_) {
      at_ += axis.stride;
      if (++axis.index < axis.extent) break;
      at_ -= axis.stride * std::exchange(axis.index, 0);
    }
    return current;
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t stride;
    int64_t index = 0;
  };
  std::vector<Axis> axes_;  // The fastest first.
  int64_t at_ = 0;
};

template <class Into, class From>
bool Fits(From value) {
  if constexpr (std::is_integral_v<From> && std::is_integral_v<Into>) {
    return std::in_range<Into>(value);
  } else {
    return std::isfinite(Convert<double>(Convert<Into>(value))) ||
           !std::isfinite(Convert<double>(value));
  }
}

template <class From, class Into>
void Decode(const ArrayHeader& header, const uint8_t* stored, const Blob& blob) {
  Into* into = blob.data<Into>();
  Cursor cursor(header);
  for (int64_t i = 0, size = blob.size(); i < size; ++i) {
    std::array<uint8_t, sizeof(From)> bytes{};
    std::memcpy(bytes.data(), stored + cursor.Next() * sizeof(From), sizeof(From));
    if (header.big_endian) std::reverse(bytes.begin(), bytes.end());
    const auto value = std::bit_cast<From>(bytes);
    if (!Fits<Into>(value)) {
      Fail("{} holds {}, which is too large for {}", DescribeCell(header.shape, i),
           Convert<double>(value), NameOf(blob.dtype()));
    }
    into[i] = Convert<Into>(value);
  }
}

bool StoredAs(const ArrayHeader& header, DType dtype) {
  const char kind = IsFloating(dtype) ? 'f' : dtype == DType::kUInt8 ? 'u' : 'i';
  return header.kind == kind && header.element_bytes == SizeOf(dtype) && !header.fortran_order &&
         (!header.big_endian || header.element_bytes == 1) &&
         header.offset % header.element_bytes == 0;
}

}  // namespace

ArrayFile::ArrayFile(const std::filesystem::path& path)
    : path_(path), source_(At(path.string(), [&] { return ByteSource(path); })) {
  At(path.string(), [&] {
    header_ = ParseArrayHeader(source_.Head(kLongestArrayHeader));
    if (header_.shape.rank() == 0) Fail("it holds a single number, and rows are needed");
    source_.ExpectSize(header_.file_bytes());
  });
}

Blob ArrayFile::Read(DType dtype) const {
  return At(path_.string(), [&] {
    const Blob content = source_.ReadAll(header_.file_bytes());
    if (StoredAs(header_, dtype)) return content.View({shape(), dtype}, header_.offset);
    Blob blob(shape(), dtype);
    DispatchStored(header_, [&]<class From>() {
      Dispatch<float, double, int32_t, int64_t, uint8_t>(dtype, [&]<class Into>() {
        Decode<From, Into>(header_, content.data<uint8_t>() + header_.offset, blob);
      });
    });
    return blob;
  });
}

void WriteNpy(const std::filesystem::path& path, const Blob& blob) {
  AtomicFile file(path);
  file.Write(NpyHeader(blob.spec()));
  file.Write({static_cast<const char*>(blob.raw()), static_cast<size_t>(blob.bytes())});
  file.Commit();
}

std::string DescribeCell(const Shape& shape, int64_t index) {
  const int64_t row = index / shape.row_size();
  const int64_t column = index % shape.row_size();
  if (shape.row_size() == 1) return fmt::format("row {} (index {})", row + 1, row);
  return fmt::format("row {}, column {} (index [{}, {}])", row + 1, column + 1, row, column);
}

}  // namespace lamina
