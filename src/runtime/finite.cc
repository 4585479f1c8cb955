#include "runtime/finite.h"

#include <cmath>

#include "runtime/convert.h"
#include "runtime/dispatch.h"

namespace lamina {

std::optional<int64_t> FirstNonFinite(const Blob& blob) {
  if (!IsFloating(blob.dtype())) return std::nullopt;
  if (blob.device().kind() != DeviceKind::kCpu) return FirstNonFinite(blob.To(Cpu()));
  std::optional<int64_t> first;
  DispatchFloating(blob.dtype(), [&]<class T>() {
    const T* values = blob.data<T>();
    for (int64_t i = 0, size = blob.size(); i < size; ++i) {
      if (std::isfinite(Convert<double>(values[i]))) continue;
      first = i;
      return;
    }
  });
  return first;
}

}  // namespace lamina
