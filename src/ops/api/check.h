// The public ops check their arguments with these, and then run an op of the registry.
#pragma once

#include <string_view>

#include "base/fail.h"
#include "lamina/ops.h"
#include "runtime/dispatch.h"

namespace lamina::ops {

inline void ExpectFloating(const Blob& blob, bool takes_integers = false) {
  const DType dtype = blob.dtype();
  if (IsFloating(dtype) || (takes_integers && dtype != DType::kUInt8)) return;
  Fail("there is no kernel for {} on {}; there are for fp32, fp64, fp16, bf16{} on cpu and on gpu",
       NameOf(dtype), blob.device().name(), takes_integers ? ", int32, int64" : "");
}

inline void Expect(std::string_view name, const Blob& blob, const BlobSpec& spec,
                   const Device& device) {
  if (blob.spec() == spec && &blob.device() == &device) return;
  Fail("{} is {} {} on {}, and must be {} {} on {}", name, NameOf(blob.dtype()),
       blob.shape().ToString(), blob.device().name(), NameOf(spec.dtype), spec.shape.ToString(),
       device.name());
}

// A GPU's vectorised kernels need this. Every blob that Lamina allocates has it, but a view may
// not.
inline bool IsAligned(const Blob& blob) {
  return blob.device().kind() == DeviceKind::kCpu ||
         reinterpret_cast<uintptr_t>(blob.raw()) % 16 == 0;
}
inline void ExpectAligned(std::string_view name, const Blob& blob) {
  if (!IsAligned(blob))
    Fail("{} must start at a multiple of 16 bytes on a GPU; copy the view first", name);
}

// These take the device and the type from `like`.
inline void ExpectLike(std::string_view name, const Blob& blob, const Blob& like) {
  Expect(name, blob, like.spec(), like.device());
}
inline void ExpectShape(std::string_view name, const Blob& blob, const Shape& shape,
                        const Blob& like) {
  Expect(name, blob, {shape, like.dtype()}, like.device());
}
inline void ExpectMaster(std::string_view name, const Blob& blob, const Shape& shape,
                         const Blob& like) {
  Expect(name, blob, {shape, MasterType(like.dtype())}, like.device());
}
// The blob may have any shape, and either that dtype or its master dtype.
inline void ExpectResult(std::string_view name, const Blob& blob, const Blob& like) {
  const bool master = blob.dtype() == MasterType(like.dtype());
  Expect(name, blob, {blob.shape(), master ? blob.dtype() : like.dtype()}, like.device());
}

}  // namespace lamina::ops
