#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "lamina/device.h"
#include "lamina/dtype.h"
#include "lamina/shape.h"

namespace lamina {

// What is known of a blob before it has memory.
struct BlobSpec {
  Shape shape;
  DType dtype = DType::kFloat32;

  int64_t bytes() const { return shape.size() * SizeOf(dtype); }
  bool operator==(const BlobSpec&) const = default;
};

// A dense row-major tensor on one device. A Blob is a handle: its copies share their elements, and
// a const Blob's elements can still be written. Only To, As, CopyFrom and ToVector copy elements.
class Blob {
 public:
  Blob() = default;  // No elements.
  // Allocates zeroed memory.
  explicit Blob(Shape shape, DType dtype = DType::kFloat32, Device& device = Cpu());
  explicit Blob(const BlobSpec& spec, Device& device = Cpu())
      : Blob(spec.shape, spec.dtype, device) {}
  // Shares memory that exists already. Give it a deleter that does nothing to borrow it.
  Blob(BlobSpec spec, Device& device, std::shared_ptr<void> memory)
      : spec_(std::move(spec)), device_(&device), memory_(std::move(memory)) {}

  // A CPU blob with a copy of `values`.
  template <class T>
  static Blob From(Shape shape, const std::vector<T>& values) {
    return CopyOf({std::move(shape), DTypeOf<T>()}, values.data(), values.size());
  }

  const BlobSpec& spec() const { return spec_; }
  const Shape& shape() const { return spec_.shape; }
  DType dtype() const { return spec_.dtype; }
  Device& device() const { return *device_; }
  int64_t size() const { return shape().size(); }
  int64_t bytes() const { return spec_.bytes(); }
  bool empty() const { return size() == 0; }

  // The elements, in the device's memory. Throws Error unless T is the element type.
  template <class T>
  T* data() const {
    constexpr DType kType = DTypeOf<T>();
    if (kType != dtype()) ThrowWrongType(kType);
    return static_cast<T*>(raw());
  }
  template <class T>
  std::span<T> span() const {
    return {data<T>(), static_cast<size_t>(size())};
  }
  void* raw() const { return memory_.get(); }
  const std::shared_ptr<void>& memory() const { return memory_; }

  // Views of the same memory.
  Blob Reshaped(Shape shape) const;
  Blob Rows(int64_t begin, int64_t count) const;
  Blob View(BlobSpec spec, int64_t byte_offset) const;

  // A copy on `device`; a copy with another element type, rounded to nearest.
  Blob To(Device& device) const;
  Blob As(DType dtype) const;
  // `source` may be on any device, and must have this blob's element type and count.
  void CopyFrom(const Blob& source) const;
  void Zero() const;

  // The elements as T, from any device and element type.
  template <class T>
  std::vector<T> ToVector() const {
    const Blob host = To(Cpu()).As(DTypeOf<T>());
    return {host.data<T>(), host.data<T>() + size()};
  }

 private:
  static Blob CopyOf(const BlobSpec& spec, const void* values, size_t count);
  [[noreturn]] void ThrowWrongType(DType asked) const;

  BlobSpec spec_{Shape{0}};
  Device* device_ = &Cpu();
  std::shared_ptr<void> memory_;
};

}  // namespace lamina
