#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

namespace lamina {

// Reserves room in a vector or a string, and asks for huge pages, since faulting in small ones can
// take longer than filling them.
void ReserveHuge(auto& container, size_t count) {
  constexpr size_t kPage = 4096;
  constexpr size_t kHugePage = 2 << 20;
  container.reserve(count);
  const size_t bytes = count * sizeof(container[0]);
  if (bytes < 2 * kHugePage) return;
  auto* begin = reinterpret_cast<char*>(container.data());
  madvise(begin + kPage - reinterpret_cast<uintptr_t>(begin) % kPage, bytes - kPage, MADV_HUGEPAGE);
}

}  // namespace lamina
