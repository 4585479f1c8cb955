#include <array>

#include "base/fail.h"
#include "python/bindings.h"

namespace lamina::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype TypeOf(Code code, uint8_t bits) {
  return {static_cast<uint8_t>(code), bits, 1};
}

constexpr std::array<std::pair<DType, nb::dlpack::dtype>, 6> kTypes{{
    {DType::kFloat32, TypeOf(Code::Float, 32)},
    {DType::kFloat64, TypeOf(Code::Float, 64)},
    {DType::kFloat16, TypeOf(Code::Float, 16)},
    {DType::kInt32, TypeOf(Code::Int, 32)},
    {DType::kInt64, TypeOf(Code::Int, 64)},
    {DType::kUInt8, TypeOf(Code::UInt, 8)},
}};

}  // namespace

Blob ToBlob(const Array& array) {
  for (const auto& [dtype, theirs] : kTypes) {
    if (theirs != array.dtype()) continue;
    const Shape shape(std::vector<int64_t>(array.shape_ptr(), array.shape_ptr() + array.ndim()));
    return {
        {shape, dtype}, Cpu(), {std::make_shared<Array>(array), const_cast<void*>(array.data())}};
  }
  Fail("the array's type is none of float16, float32, float64, int32, int64 and uint8");
}

nb::object ToArray(const Blob& blob) {
  for (const auto& [dtype, theirs] : kTypes) {
    if (dtype != blob.dtype()) continue;
    const std::vector<int64_t> dims = blob.shape().dims();
    const std::vector<size_t> shape(dims.begin(), dims.end());
    const nb::capsule owner(new Blob(blob),
                            [](void* own) noexcept { delete static_cast<Blob*>(own); });
    return nb::cast(
        nb::ndarray<nb::numpy>(blob.raw(), shape.size(), shape.data(), owner, nullptr, theirs));
  }
  return ToArray(blob.As(DType::kFloat32));  // NumPy has no bf16.
}

}  // namespace lamina::python
