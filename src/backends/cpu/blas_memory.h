// OpenBLAS maps a large buffer for each thread, and retries for ever if the mapping fails, as it
// can under `ulimit -v`. So Lamina first checks that there is enough address space.
#pragma once

#include <sys/mman.h>

#include <cstddef>

namespace lamina::cpu {

#ifdef __x86_64__
inline constexpr size_t kBlasBufferBytes = size_t{129} << 20;
#else
inline constexpr size_t kBlasBufferBytes = size_t{33} << 20;
#endif

inline bool HasRoomForBlas(size_t buffers) {
  const size_t bytes = buffers * kBlasBufferBytes;
  void* room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

}  // namespace lamina::cpu
