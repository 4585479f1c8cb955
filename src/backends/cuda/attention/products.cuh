// The two products that attention is made of, for each kind of arithmetic unit. A block keeps some
// steps of a head, 16 for each warp, while tiles of another operand's steps stream past:
//
//   Scores(sums, kept, tile)     sums = kept * tile'
//   Weigh(sums, weights, tile)   sums += weights * tile, where the weights are earlier scores
//   Await(sums...)               the sums are ready after this
//
// wgmma.cuh has Hopper's. The sizes here fit in the shared memory of each unit's smallest card.
#pragma once

#include "backends/cuda/attention/tile.cuh"

namespace lamina::cuda::attention {

enum class Stage { kForward, kQueryGradient, kKeyGradient };

struct Synchronous {
  static constexpr int kRowsTogether = 16;  // Those that must all take part in a product.
  static constexpr int kAlignment = 1;  // Of the tiles, where what shared memory has will not do.

  template <class... All>
  __device__ static void Await(All&...) {}
  // Between writing a tile and the barrier after which it is read.
  __device__ static void Publish() {}
};

template <bool kTransposes>
__device__ inline void LoadMatrices(uint32_t (&to)[4], const void* row) {
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(SharedAddress(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(SharedAddress(row)));
  }
}

// A warp's rows of a tile as the left operands of tensor cores, one for each 32 bytes of the width.
// Narrow rows stay in registers.
template <class KeptTile>
class Fragments {
 public:
  static constexpr int kCount = KeptTile::kChunks / 2;

  __device__ explicit Fragments(const KeptTile& tile) : tile_(tile) {
#pragma unroll
    for (int k = 0; k < (kInRegisters ? kCount : 0); ++k) Load(k, words_[k]);
  }
  __device__ void Get(int k, uint32_t (&to)[4]) const {
    if constexpr (kInRegisters) {
      for (int e = 0; e < 4; ++e) to[e] = words_[k][e];
    } else {
      Load(k, to);
    }
  }

 private:
  static constexpr bool kInRegisters = kCount <= 4;

  __device__ void Load(int k, uint32_t (&to)[4]) const {
    LoadMatrices<false>(to, tile_.Chunk(WarpRow() + Lane() % 16, 2 * k + Lane() / 16));
  }

  KeptTile tile_;
  uint32_t words_[kInRegisters ? kCount : 1][4];
};

// Sixteen columns of scores as such an operand.
template <class T>
__device__ inline void ToFragment(const float (&left)[4], const float (&right)[4],
                                  uint32_t (&to)[4]) {
  to[0] = PackPair<T>(left[0], left[1]);
  to[1] = PackPair<T>(left[2], left[3]);
  to[2] = PackPair<T>(right[0], right[1]);
  to[3] = PackPair<T>(right[2], right[3]);
}

// mma.sync: fp16 from Turing on, and bf16 and TF32 from Ampere on.
template <class Element, int kHeadWidth>
struct MmaProducts : Synchronous {
  using T = Element;
  static constexpr int kWidth = kHeadWidth;
  template <class KeptTile>
  using Kept = Fragments<KeptTile>;

  static constexpr int Warps(Stage) { return 4; }
  static constexpr int Blocks(Stage) { return 2; }  // On a multiprocessor, as its registers allow.
  static constexpr int Streamed(Stage stage) {
    if (kWidth == 128) return stage == Stage::kForward ? 32 : 16;
    return sizeof(T) == 2 ? 64 : 32;
  }

  template <int kFragments, class Left, class Right>
  __device__ static void Scores(float (&sums)[kFragments][4], const Left& kept, const Right& tile) {
#pragma unroll
    for (int j = 0; j < kFragments; ++j) {
      for (float& sum : sums[j]) sum = 0;
    }
#pragma unroll
    for (int k = 0; k < Left::kCount; ++k) {
      uint32_t a[4];
      kept.Get(k, a);
#pragma unroll
      for (int j = 0; j < kFragments; j += 2) {
        uint32_t b[4];
        LoadMatrices<false>(
            b, tile.Chunk(8 * j + Lane() / 16 * 8 + Lane() % 8, 2 * k + Lane() / 8 % 2));
        Mma(sums[j], a, b[0], b[1]);
        Mma(sums[j + 1], a, b[2], b[3]);
      }
    }
  }

  template <int kFragments, class Right>
  __device__ static void Weigh(Sums<kWidth>& sums, const float (&weights)[kFragments][4],
                               const Right& tile) {
    if constexpr (sizeof(T) == 2) {
#pragma unroll
      for (int k = 0; k < kFragments; k += 2) {
        uint32_t a[4];
        ToFragment<T>(weights[k], weights[k + 1], a);
#pragma unroll
        for (int j = 0; j < kWidth / 8; j += 2) {
          uint32_t b[4];
          LoadMatrices<true>(b, tile.Chunk(8 * k + Lane() % 16, j + Lane() / 16));
          Mma(sums[j], a, b[0], b[1]);
          Mma(sums[j + 1], a, b[2], b[3]);
        }
      }
    } else {
      // A lane's two columns stand for the depths Member() and Member() + 4, in both operands.
      const auto rounded = [](float x) { return __float_as_uint(x) + (isnan(x) ? 0 : 0x1000); };
#pragma unroll
      for (int k = 0; k < kFragments; ++k) {
        const float(&w)[4] = weights[k];
        const uint32_t a[4] = {rounded(w[0]), rounded(w[2]), rounded(w[1]), rounded(w[3])};
        const int row = 8 * k + 2 * Member();
#pragma unroll
        for (int j = 0; j < kWidth / 8; ++j) {
          Mma(sums[j], a, __float_as_uint(*tile.At(row, 8 * j + Group())),
              __float_as_uint(*tile.At(row + 1, 8 * j + Group())));
        }
      }
    }
  }

 private:
  __device__ static void Mma([[maybe_unused]] float (&c)[4],
                             [[maybe_unused]] const uint32_t (&a)[4], [[maybe_unused]] uint32_t b0,
                             [[maybe_unused]] uint32_t b1) {
#if __CUDA_ARCH__ >= 800
#define LAMINA_MMA(form)                                    \
  asm("mma.sync.aligned." form                              \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
      "{%0, %1, %2, %3};"                                   \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])      \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (std::is_same_v<T, Float16>) LAMINA_MMA("m16n8k16.row.col.f32.f16.f16");
    if constexpr (std::is_same_v<T, BFloat16>) LAMINA_MMA("m16n8k16.row.col.f32.bf16.bf16");
    if constexpr (std::is_same_v<T, float>) LAMINA_MMA("m16n8k8.row.col.f32.tf32.tf32");
#undef LAMINA_MMA
#else
    for (int half = 0; half < (std::is_same_v<T, Float16> ? 2 : 0); ++half) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
          "{%0, %1, %2, %3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
    }
#endif
  }
};

// Strict fp32, with no tensor cores.
template <int kHeadWidth>
struct FmaProducts : Synchronous {
  using T = float;
  static constexpr int kWidth = kHeadWidth;
  template <class KeptTile>
  using Kept = KeptTile;

  static constexpr int Warps(Stage) { return kWidth == 128 ? 2 : 4; }
  static constexpr int Blocks(Stage) { return 2; }
  static constexpr int Streamed(Stage) { return 1024 / kWidth; }

  template <int kFragments, class Left, class Right>
  __device__ static void Scores(float (&sums)[kFragments][4], const Left& kept, const Right& tile) {
#pragma unroll
    for (int j = 0; j < kFragments; ++j) {
      for (float& sum : sums[j]) sum = 0;
    }
#pragma unroll 2
    for (int chunk = 0; chunk < Left::kChunks; ++chunk) {
      const auto load = [&](const auto& from, int row) {
        return Pack<float>::Load(from.Chunk(row, chunk));
      };
      const Pack<float> a[2] = {load(kept, WarpRow() + Group()),
                                load(kept, WarpRow() + Group() + 8)};
#pragma unroll
      for (int j = 0; j < kFragments; ++j) {
        const Pack<float> b[2] = {load(tile, 8 * j + 2 * Member()),
                                  load(tile, 8 * j + 2 * Member() + 1)};
#pragma unroll
        for (int e = 0; e < 4; ++e) {
          for (int i = 0; i < 4; ++i) sums[j][e] += a[e / 2].at[i] * b[e % 2].at[i];
        }
      }
    }
  }

  template <int kFragments, class Right>
  __device__ static void Weigh(Sums<kWidth>& sums, const float (&weights)[kFragments][4],
                               const Right& tile) {
#pragma unroll
    for (int k = 0; k < 2 * kFragments; ++k) {
#pragma unroll 1
      for (int member = 0; member < 4; ++member) {
        const float w[2] = {__shfl_sync(kAllLanes, weights[k / 2][k % 2], member, 4),
                            __shfl_sync(kAllLanes, weights[k / 2][k % 2 + 2], member, 4)};
#pragma unroll
        for (int j = 0; j < kWidth / 8; ++j) {
          const auto b =
              Pack<float, 2>::Load(tile.At(k / 2 * 8 + 2 * member + k % 2, 8 * j + 2 * Member()));
          for (int e = 0; e < 4; ++e) sums[j][e] += w[e / 2] * b.at[e % 2];
        }
      }
    }
  }
};

}  // namespace lamina::cuda::attention
