// Attention's products (see products.cuh) by Hopper's asynchronous wgmma. Four warps multiply 64
// rows by a 64 x 64 panel in shared memory. It compiles only for sm_90a.
#pragma once

#include "backends/cuda/attention/products.cuh"

namespace lamina::cuda::attention {

template <class Element, int kHeadWidth>
struct WgmmaProducts {
  using T = Element;
  static constexpr int kWidth = kHeadWidth;
  static constexpr int kRowsTogether = 64;
  static constexpr int kAlignment = 1024;  // The swizzle goes by the address.
  // These stay in shared memory. Where registers hold them through a loop, ptxas 13.0 may reuse
  // those registers within it.
  template <class KeptTile>
  using Kept = KeptTile;

  static constexpr int Warps(Stage stage) { return stage == Stage::kForward ? 8 : 4; }
  static constexpr int Blocks(Stage stage) {
    if (stage == Stage::kForward) return kWidth == 64 ? 2 : 1;
    return kWidth == 64 ? (stage == Stage::kQueryGradient ? 4 : 3) : 2;
  }
  static constexpr int Streamed(Stage) { return 64; }

  template <class Left, class Right>
  __device__ static void Scores(Sums<64>& sums, const Left& kept, const Right& tile) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    const uint64_t a = Describe(kept.memory + __shfl_sync(kAllLanes, WarpRow(), 0) / 64 * 64 * 128);
    const uint64_t b = Describe(tile.memory);
#pragma unroll
    for (int k = 0; k < kWidth / 16; ++k) {
      MultiplyPanels(sums, a + (k / 4 * Left::kPanelBytes + k % 4 * 32) / 16,
                     b + (k / 4 * Right::kPanelBytes + k % 4 * 32) / 16, k > 0);
    }
  }

  template <class Right>
  __device__ static void Weigh(Sums<kWidth>& sums, const Sums<64>& weights, const Right& tile) {
    uint32_t a[4][4];
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      ToFragment<T>(weights[2 * k], weights[2 * k + 1], a[k]);
      for (uint32_t& word : a[k]) asm volatile("" : "+r"(word));
    }
    Pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    const uint64_t first = Describe(tile.memory);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
      for (int panel = 0; panel < kWidth / 64; ++panel) {
        AddProduct(sums + 8 * panel, a[k],
                   first + (panel * Right::kPanelBytes + k * 16 * 128) / 16);
      }
    }
  }

  template <class... All>
  __device__ static void Await(All&... sums) {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    (Pin(sums), ...);
  }
  __device__ static void Publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

 private:
  // Keeps the compiler from moving the sums' uses across the fence or the wait beside it.
  template <int kFragments>
  __device__ static void Pin(float (&sums)[kFragments][4]) {
#pragma unroll
    for (int j = 0; j < kFragments; ++j) {
      for (float& sum : sums[j]) asm volatile("" : "+f"(sum)::"memory");
    }
  }

  // A panel's matrix descriptor: its address and the stride of eight rows, in units of 16 bytes,
  // and the 128-byte swizzle.
  __device__ static uint64_t Describe(const void* panel) {
    constexpr uint64_t kStride = 1024 / 16;
    return (SharedAddress(panel) & 0x3FFFF) / 16 | kStride << 16 | kStride << 32 |
           uint64_t{1} << 62;
  }

#define LAMINA_FRAGMENT(j) "+f"(c[j][0]), "+f"(c[j][1]), "+f"(c[j][2]), "+f"(c[j][3])
#define LAMINA_WGMMA_OF(types, operands, ...)                                           \
  asm volatile(                                                                         \
      "{ .reg .pred adds; setp.ne.b32 adds, %32, 0; "                                   \
      "wgmma.mma_async.sync.aligned.m64n64k16.f32." types                               \
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "        \
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, "     \
      "%31}, " operands "; }"                                                           \
      : LAMINA_FRAGMENT(0), LAMINA_FRAGMENT(1), LAMINA_FRAGMENT(2), LAMINA_FRAGMENT(3), \
        LAMINA_FRAGMENT(4), LAMINA_FRAGMENT(5), LAMINA_FRAGMENT(6), LAMINA_FRAGMENT(7)  \
      : __VA_ARGS__)
#define LAMINA_WGMMA(...)                      \
  if constexpr (std::is_same_v<T, Float16>) {  \
    LAMINA_WGMMA_OF("f16.f16", __VA_ARGS__);   \
  } else {                                     \
    LAMINA_WGMMA_OF("bf16.bf16", __VA_ARGS__); \
  }

  // Over 16 columns of both.
  __device__ static void MultiplyPanels(float (*c)[4], uint64_t a, uint64_t b, bool adds){
      LAMINA_WGMMA("%33, %34, adds, 1, 1, 0, 0", "r"(int{adds}), "l"(a), "l"(b))}
  // Over 16 rows of b.
  __device__ static void AddProduct(float (*c)[4], const uint32_t (&a)[4], uint64_t b) {
    LAMINA_WGMMA("{%33, %34, %35, %36}, %37, adds, 1, 1, 1", "r"(1), "r"(a[0]), "r"(a[1]),
                 "r"(a[2]), "r"(a[3]), "l"(b))
  }

#undef LAMINA_WGMMA
#undef LAMINA_WGMMA_OF
#undef LAMINA_FRAGMENT
};

}  // namespace lamina::cuda::attention
