#include "runtime/finite.h"

#include <cmath>

#include "base/align.h"
#include "base/parallel.h"
#include "runtime/convert.h"
#include "runtime/dispatch.h"

namespace lamina {

std::optional<int64_t> FirstNonFinite(const Blob& blob) {
  if (!IsFloating(blob.dtype())) return std::nullopt;
  if (blob.device().kind() != DeviceKind::kCpu) return FirstNonFinite(blob.To(Cpu()));
  constexpr int64_t kPart = 1 << 20;
  std::vector<std::optional<int64_t>> firsts(CeilDiv(blob.size(), kPart));
  DispatchFloating(blob.dtype(), [&]<class T>() {
    const std::span<const T> all = blob.span<T>();
    ParallelEach(std::ssize(firsts), kPart, [&](int64_t part) {
      const auto begin = all.begin() + part * kPart;
      const auto end = begin + std::min(kPart, all.end() - begin);
      const auto found =
          std::find_if(begin, end, [](T value) { return !std::isfinite(Convert<double>(value)); });
      if (found != end) firsts[part] = found - all.begin();
    });
  });
  const auto first = std::ranges::find(firsts, true, &std::optional<int64_t>::has_value);
  return first == firsts.end() ? std::nullopt : *first;
}

}  // namespace lamina
