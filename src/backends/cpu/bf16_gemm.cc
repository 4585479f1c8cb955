// GEMM in bf16, for processors with AMX or AVX-512 BF16. The matrices are fp32, and are rounded as
// they are packed, so a net needs no second copy of its weights. The smaller operand is packed once
// for all threads. Each thread packs panels of the larger one, which it then finds in its cache.
// The result has the same bits for any number of threads.
#include "backends/cpu/bf16_gemm.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <optional>

#include "backends/cpu/bf16_tiles.h"
#include "base/align.h"

namespace lamina::cpu {
namespace bf16 {
namespace {

constexpr int64_t kMostDepth = 2048;
constexpr int64_t kTilesInCache = 512;  // Half of a small second-level cache.

// Linux lets a process use AMX only once it has asked.
bool MayUseAmx() {
  constexpr unsigned kTilesAndBf16 = 1U << 24 | 1U << 22;
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  unsigned unused = 0;
  unsigned features = 0;
  __cpuid_count(7, 0, unused, unused, unused, features);
  return (features & kTilesAndBf16) == kTilesAndBf16 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

Tile* Reserve(Blob& buffer, int64_t tiles) {
  const int64_t bytes = tiles * int64_t{sizeof(Tile)};
  if (buffer.bytes() < bytes) buffer = Blob({bytes}, DType::kUInt8);
  return static_cast<Tile*>(buffer.raw());
}

// The part of A or B that lies in one range of k.
struct Operand {
  int64_t strips() const { return CeilDiv(lines, kStrip); }
  int64_t steps() const { return CeilDiv(depth, kTileDepth); }
  int64_t tiles_in_strip() const { return 2 * steps(); }

  // Packs the strips [begin, end), in the order in which they lie in memory.
  void Pack(int64_t begin, int64_t end, Tile* to) const {
    const int64_t halves = 2 * (end - begin);
    for (int64_t outer = 0; outer < (k_major ? halves : steps()); ++outer) {
      for (int64_t inner = 0; inner < (k_major ? steps() : halves); ++inner) {
        const int64_t half = k_major ? outer : inner;
        const int64_t step = k_major ? inner : outer;
        const int64_t line = begin * kStrip + half * kTileLines;
        const int64_t k = step * kTileDepth;
        (k_major ? PackTile<true>
                 : PackTile<false>)(start + (k_major ? line * stride + k : k * stride + line),
                                    stride, lines - line, depth - k, is_b,
                                    to[half / 2 * tiles_in_strip() + 2 * step + half % 2]);
      }
    }
  }

  const float* start;
  int64_t stride, lines, depth;
  bool k_major, is_b;
};

// Some packed strips of an operand.
struct Panel {
  const Tile* tiles;
  int64_t begin, end;
};

struct Product {
  void Run() const {
    const bool shares_a = a.lines < b.lines;
    const Operand& shared = shares_a ? a : b;
    const Operand& divided = shares_a ? b : a;
    const int64_t in_strip = shared.tiles_in_strip();
    thread_local Blob for_all;
    Tile* const packed = Reserve(for_all, shared.strips() * in_strip);
    ParallelFor(shared.strips(), in_strip * kTileDepth * 4, [&](int64_t begin, int64_t end) {
      shared.Pack(begin, end, packed + begin * in_strip);
    });
    const Panel whole{packed, 0, shared.strips()};
    const int64_t most_strips = kTilesInCache / in_strip;
    const int64_t cost = (in_strip + 4) * (shared.strips() + 4) * kTileLines;
    ParallelFor(divided.strips(), cost, [&](int64_t begin, int64_t end) {
      std::optional<AmxScope> amx;
      if (unit == Bf16Unit::kAmx) amx.emplace();
      thread_local Blob for_thread;
      Tile* const own = Reserve(for_thread, kTilesInCache);
      for (; begin < end; begin += most_strips) {
        const Panel panel{own, begin, std::min(begin + most_strips, end)};
        divided.Pack(panel.begin, panel.end, own);
        shares_a ? Multiply(whole, panel) : Multiply(panel, whole);
      }
    });
  }

  // It goes along the rows of C, over as many columns as B's strips in the cache allow.
  void Multiply(const Panel& rows, const Panel& columns) const {
    const int64_t in_strip = a.tiles_in_strip();
    const int64_t band = kTilesInCache / in_strip;
    const auto multiply = unit == Bf16Unit::kAmx ? MultiplyByAmx : MultiplyByAvx512;
    Sums sums;
    for (int64_t first = columns.begin; first < columns.end; first += band) {
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = first; j < std::min(first + band, columns.end); ++j) {
          multiply(rows.tiles + (i - rows.begin) * in_strip,
                   columns.tiles + (j - columns.begin) * in_strip, a.steps(), sums);
          Epilogue own = epilogue;
          if (own.bias != nullptr) own.bias += j * kStrip;
          Store(sums, std::min(kStrip, a.lines - i * kStrip),
                std::min(kStrip, b.lines - j * kStrip), own, c + (i * c_stride + j) * kStrip,
                c_stride);
        }
      }
    }
  }

  Bf16Unit unit;
  Operand a, b;
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
};

bool Suits(const GemmOp& op) {
  return op.math.bf16 && op.math.microkernel && op.a.dtype() == DType::kFloat32 && op.shape.k > 0 &&
         (op.beta == 0 || op.beta == 1) && BestBf16Unit() != Bf16Unit::kNone;
}

}  // namespace
}  // namespace bf16

Bf16Unit BestBf16Unit() {
  static const Bf16Unit kBest = !__builtin_cpu_supports("avx512bf16") ? Bf16Unit::kNone
                                : bf16::MayUseAmx()                   ? Bf16Unit::kAmx
                                                                      : Bf16Unit::kAvx512;
  return kBest;
}

void GemmInBf16(Bf16Unit unit, const GemmOp& op) {
  const GemmShape& s = op.shape;
  const bool rectifies = op.activation.kind == Activation::Kind::kRelu;
  const int64_t range = RoundUp(CeilDiv(s.k, CeilDiv(s.k, bf16::kMostDepth)), bf16::kTileDepth);
  ForEachGemm<float>(op, true, [&](const float* a, const float* b, float* c) {
    for (int64_t k = 0; k < s.k; k += range) {
      const bool last = k + range >= s.k;
      const auto part = [&](const float* all, int64_t stride, int64_t lines, bool k_major,
                            bool is_b) {
        return bf16::Operand{all + (k_major ? k : k * stride), stride,  lines,
                             std::min(range, s.k - k),         k_major, is_b};
      };
      const Epilogue epilogue{static_cast<float>(AlphaOf(op)), op.beta != 0 || k > 0,
                              last ? DataOrNull<float>(op.bias) : nullptr, last && rectifies};
      bf16::Product{unit,
                    part(a, s.a_ld(), s.m, !s.transpose_a, false),
                    part(b, s.b_ld(), s.n, s.transpose_b, true),
                    c,
                    s.c_ld(),
                    epilogue}
          .Run();
    }
  });
  FinishEpilogue(op, true, rectifies);
}

LAMINA_REGISTER_KERNELS() {
  AddKernel<GemmOp>(
      {"bf16", DeviceKind::kCpu, 2}, [](const GemmOp& op) { GemmInBf16(BestBf16Unit(), op); },
      bf16::Suits);
}

}  // namespace lamina::cpu
#else
namespace lamina::cpu {

Bf16Unit BestBf16Unit() { return Bf16Unit::kNone; }

}  // namespace lamina::cpu
#endif
