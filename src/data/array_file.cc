#include "data/array_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "base/digest.h"
#include "base/fail.h"
#include "base/log.h"
#include "data/axis_order.h"
#include "runtime/convert.h"
#include "runtime/dispatch.h"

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
    if (!header.fortran_order && !header.channels_last) {
      axes_.push_back({header.shape.size(), 1});
      return;
    }
    std::vector<int64_t> dims = header.shape.dims();
    if (header.channels_last) std::rotate(dims.end() - 3, dims.end() - 2, dims.end());
    const Shape stored(dims);
    for (int axis = stored.rank() - 1; axis >= 0; --axis) {
      axes_.push_back({stored[axis], header.fortran_order ? stored.Count(0, axis)
                                                          : stored.Count(axis + 1, stored.rank())});
    }
    if (header.channels_last) std::rotate(axes_.begin(), axes_.begin() + 1, axes_.begin() + 3);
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
void DecodeAs(const ArrayHeader& header, const uint8_t* stored, int64_t first, int64_t count,
              Into* into) {
  Cursor cursor(header);
  for (int64_t i = 0; i < count; ++i) {
    std::array<uint8_t, sizeof(From)> bytes{};
    std::memcpy(bytes.data(), stored + cursor.Next() * sizeof(From), sizeof(From));
    if (header.big_endian) std::reverse(bytes.begin(), bytes.end());
    const auto value = std::bit_cast<From>(bytes);
    if (!Fits<Into>(value)) {
      Fail("{} holds {}, which is too large for {}", DescribeCell(header.shape, first + i),
           Convert<double>(value), NameOf(DTypeOf<Into>()));
    }
    into[i] = Convert<Into>(value);
  }
}

// `stored` starts at the element numbered `first`.
void Decode(const ArrayHeader& header, const uint8_t* stored, int64_t first, int64_t count,
            DType dtype, void* into) {
  DispatchStored(header, [&]<class From>() {
    Dispatch<float, double, int32_t, int64_t, uint8_t>(dtype, [&]<class Into>() {
      DecodeAs<From>(header, stored, first, count, static_cast<Into*>(into));
    });
  });
}

bool StoredAs(const ArrayHeader& header, DType dtype) {
  const char kind = IsFloating(dtype) ? 'f' : dtype == DType::kUInt8 ? 'u' : 'i';
  return header.kind == kind && header.element_bytes == SizeOf(dtype) && !header.fortran_order &&
         !header.channels_last && (!header.big_endian || header.element_bytes == 1) &&
         header.offset % header.element_bytes == 0;
}

std::variant<ByteSource, NpzMember> OpenArray(const std::filesystem::path& path) {
  if (std::optional<NpzMember> member = NpzMember::Open(path)) return std::move(*member);
  return ByteSource(path);
}

}  // namespace

ArrayFile::ArrayFile(const std::filesystem::path& path)
    : path_(path), source_(At(path.string(), [&] { return OpenArray(path); })) {
  const auto read_header = [&](const auto& source) {
    header_ = ParseArrayHeader(source.Head(kLongestArrayHeader));
    if (header_.shape.rank() == 0) Fail("it holds a single number, and rows are needed");
    source.ExpectSize(header_.file_bytes());
  };
  At(path.string(), [&] { std::visit(read_header, source_); });
}

void ArrayFile::MoveChannelsFirst() {
  std::vector<int64_t> dims = shape().dims();
  std::rotate(dims.end() - 3, dims.end() - 1, dims.end());
  header_.shape = Shape(dims);
  header_.channels_last = true;
}

bool ArrayFile::ArrangeFor(const LayerProto& input) {
  const Shape stored = shape().Row();
  if (!WantsChannelsFirst(stored, input)) return false;
  MoveChannelsFirst();
  NoteOnce("{}: its rows of {} have their channels last, and are transposed to {}", path_.string(),
           stored.ToString(), shape().Row().ToString());
  return true;
}

Blob ArrayFile::Read(DType dtype) const {
  return At(path_.string(), [&] {
    const Blob content = std::visit(
        [&](const auto& source) { return source.ReadAll(header_.file_bytes()); }, source_);
    if (StoredAs(header_, dtype)) return content.View({shape(), dtype}, header_.offset);
    Blob blob(shape(), dtype);
    Decode(header_, content.data<uint8_t>() + header_.offset, 0, blob.size(), dtype, blob.raw());
    return blob;
  });
}

void ArrayFile::ReadRow(int64_t row, DType dtype, void* into) const {
  const int64_t count = shape().row_size();
  const int64_t bytes = count * header_.element_bytes;
  const InputFile& file = std::get<ByteSource>(source_).file();
  At(path_.native(), [&] {
    if (StoredAs(header_, dtype)) return file.ReadAt(header_.offset + row * bytes, into, bytes);
    std::vector<uint8_t> stored(bytes);
    file.ReadAt(header_.offset + row * bytes, stored.data(), bytes);
    Decode(header_, stored.data(), row * count, count, dtype, into);
  });
}

std::optional<std::string> ArrayFile::WhyNotByRows() const {
  const auto* plain = std::get_if<ByteSource>(&source_);
  if (plain == nullptr) return path_.string() + " is in a .npz file; save it as a .npy file";
  if (plain->gzipped()) return path_.string() + " is gzipped; unpack it";
  if (header_.fortran_order) return path_.string() + " is in Fortran order; save it in C order";
  return std::nullopt;
}

void WriteNpy(const std::filesystem::path& path, const Blob& blob) {
  AtomicFile file(path);
  file.Write(NpyHeader(blob.spec()));
  file.Write(RawBytes(blob));
  file.Commit();
}

std::string DescribeCell(const Shape& shape, int64_t index) {
  const int64_t row = index / shape.row_size();
  const int64_t column = index % shape.row_size();
  if (shape.row_size() == 1) return fmt::format("row {} (index {})", row + 1, row);
  return fmt::format("row {}, column {} (index [{}, {}])", row + 1, column + 1, row, column);
}

}  // namespace lamina
