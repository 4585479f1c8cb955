#include "lamina/blob.h"

#include <algorithm>
#include <cstddef>

#include "base/fail.h"
#include "runtime/convert.h"
#include "runtime/dispatch.h"

namespace lamina {

Blob::Blob(Shape shape, DType dtype, Device& device)
    : spec_{std::move(shape), dtype}, device_(&device), memory_(device.Allocate(spec_.bytes())) {}

Blob Blob::CopyOf(const BlobSpec& spec, const void* values, size_t count) {
  if (static_cast<int64_t>(count) != spec.shape.size()) {
    Fail("a blob of shape {} needs {} values, and got {}", spec.shape.ToString(), spec.shape.size(),
         count);
  }
  Blob blob(spec);
  Cpu().Copy(blob.raw(), values, blob.bytes());
  return blob;
}

void Blob::ThrowWrongType(DType asked) const {
  Fail("a blob of {} was read as {}", NameOf(dtype()), NameOf(asked));
}

Blob Blob::Reshaped(Shape shape) const {
  if (shape.size() != size()) {
    Fail("a blob of shape {} cannot be viewed as {}", spec_.shape.ToString(), shape.ToString());
  }
  return View({std::move(shape), dtype()}, 0);
}

Blob Blob::Rows(int64_t begin, int64_t count) const {
  return View({shape().Row().Batched(count), dtype()},
              begin * shape().row_size() * SizeOf(dtype()));
}

Blob Blob::View(BlobSpec spec, int64_t byte_offset) const {
  if (byte_offset < 0 || spec.bytes() > bytes() - byte_offset) {
    Fail("a view of {} bytes at offset {} lies outside a blob of {} bytes", spec.bytes(),
         byte_offset, bytes());
  }
  return {std::move(spec), device(), {memory_, static_cast<std::byte*>(raw()) + byte_offset}};
}

Blob Blob::To(Device& device) const {
  Blob copy(spec_, device);
  copy.CopyFrom(*this);
  return copy;
}

Blob Blob::As(DType dtype) const {
  if (device().kind() != DeviceKind::kCpu) return To(Cpu()).As(dtype).To(device());
  Blob copy(shape(), dtype);
  DispatchAny(spec_.dtype, [&]<class From>() {
    DispatchAny(dtype, [&]<class Into>() {
      std::transform(data<From>(), data<From>() + size(), copy.data<Into>(),
                     [](From x) { return Convert<Into>(x); });
    });
  });
  return copy;
}

void Blob::CopyFrom(const Blob& source) const {
  if (source.dtype() != dtype() || source.size() != size()) {
    Fail("{} {} cannot be copied into {} {}", NameOf(source.dtype()), source.shape().ToString(),
         NameOf(dtype()), shape().ToString());
  }
  Device& mover = device().kind() == DeviceKind::kCpu ? source.device() : device();
  // Another GPU's queue may still be writing the source.
  if (&source.device() != &mover) source.device().Synchronize();
  mover.Copy(raw(), source.raw(), bytes());
}

void Blob::Zero() const { device().Zero(raw(), bytes()); }

}  // namespace lamina
