// Lamina's own fp32 GEMM, for processors with AVX2 or AVX-512. A net's GEMMs are skinny: each
// weight is used for only one batch of rows. OpenBLAS then spends much of its time packing both
// operands and waiting for memory. This kernel packs only B, and prefetches B's next block while it
// multiplies. The result has the same bits for any number of threads.
#include "backends/cpu/gemm.h"

#include "base/work_stealing.h"
#include "runtime/batch_split.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// A block of B and the one being fetched take half of the second-level cache.
constexpr int64_t kBlockFloats = 1024 * kPanel;
constexpr int64_t kMostDepth = 384;
constexpr int64_t kRun = 32;  // Microkernel iterations between two rounds of prefetching.

// Rows [k, k + depth) and columns [column, column + width) of B.
struct Block {
  int64_t k, depth, column, width;
};

// Loads four numbers from each of several rows, one row into each 128 bits of the vector.
template <class D>
HWY_INLINE hn::Vec<D> LoadFours(D d, const float* from, int64_t stride) {
  constexpr int64_t kFours = hn::MaxLanes(D()) / 4;
  if constexpr (kFours <= 1) {
    return hn::LoadU(d, from);
  } else {
#if HWY_TARGET != HWY_SCALAR
    const hn::Half<D> half;
    return hn::Combine(d, LoadFours(half, from + kFours / 2 * stride, stride),
                       LoadFours(half, from, stride));
#endif
  }
}

// Transposes `rows` rows of `depth` numbers into `depth` rows of a panel, one vector wide.
void PackTransposed(const float* from, int64_t stride, int64_t rows, int64_t depth, float* to) {
  int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
  const Tag<float> d;
  for (; rows == kLanes<float> && k + 4 <= depth; k += 4) {
    const auto load = [&](int64_t row)
                          HWY_ATTR { return LoadFours(d, from + row * stride + k, 4 * stride); };
    const auto r0 = load(0), r1 = load(1), r2 = load(2), r3 = load(3);
    const auto even_low = hn::InterleaveLower(d, r0, r2),
               even_high = hn::InterleaveUpper(d, r0, r2);
    const auto odd_low = hn::InterleaveLower(d, r1, r3), odd_high = hn::InterleaveUpper(d, r1, r3);
    hn::Store(hn::InterleaveLower(d, even_low, odd_low), d, to + k * kPanel);
    hn::Store(hn::InterleaveUpper(d, even_low, odd_low), d, to + (k + 1) * kPanel);
    hn::Store(hn::InterleaveLower(d, even_high, odd_high), d, to + (k + 2) * kPanel);
    hn::Store(hn::InterleaveUpper(d, even_high, odd_high), d, to + (k + 3) * kPanel);
  }
#endif
  for (; k < depth; ++k) {
    hn::Store(Splat<Vector<float>>(0), Tag<float>(), to + k * kPanel);
    for (int64_t row = 0; row < rows; ++row) to[k * kPanel + row] = from[row * stride + k];
  }
}

class BlockedGemm {
 public:
  BlockedGemm(const GemmShape& gemm, const float* a, const float* b, float* c)
      : p_(gemm),
        a_(a),
        b_(b),
        c_(c),
        depth_(RoundUp(CeilDiv(p_.k, CeilDiv(p_.k, kMostDepth)), 16)) {}

  int64_t most_panels() const { return kBlockFloats / kPanel / depth_; }

  // Computes a part of C that is at most most_panels() wide. `then` is the columns that this thread
  // will probably take next, which are prefetched.
  void Multiply(BatchSplit::Range rows, BatchSplit::Range columns, BatchSplit::Range then,
                const Epilogue& epilogue) const {
    for (int64_t k = 0; k < p_.k; k += depth_) {
      const bool last = k + depth_ >= p_.k;
      MultiplyBlock(rows, BlockAt(k, columns),
                    last ? BlockAt(0, then) : BlockAt(k + depth_, columns),
                    {epilogue.alpha, epilogue.adds || k > 0,
                     last && epilogue.bias != nullptr ? epilogue.bias + columns.first : nullptr,
                     last && epilogue.rectifies});
    }
  }

 private:
  Block BlockAt(int64_t k, BatchSplit::Range columns) const {
    return {k, std::min(depth_, p_.k - k), columns.first, columns.count};
  }
  const float* Start(const Block& block) const {
    return b_ + (p_.transpose_b ? block.column * p_.b_ld() + block.k
                                : block.k * p_.b_ld() + block.column);
  }

  Panels Pack(const Block& block) const {
    thread_local const Blob kBuffer({kBlockFloats}, DType::kFloat32);
    float* const packed = kBuffer.data<float>();
    const float* const from = Start(block);
    const auto place = [&](int64_t column) {
      return packed + column / kPanel * kPanel * block.depth + column % kPanel;
    };
    if (p_.transpose_b) {
      ForVectors<float>(0, block.width, [&](int64_t column, int64_t count) {
        PackTransposed(from + column * p_.b_ld(), p_.b_ld(), count, block.depth, place(column));
      });
    } else {
      for (int64_t k = 0; k < block.depth; ++k) {
        const float* const row = from + k * p_.b_ld();
        ForVectors<float>(0, block.width, [&](int64_t column, int64_t count) {
          hn::Store(Load(row + column, count), Tag<float>(), place(column) + k * kPanel);
        });
      }
    }
    return {packed, block.width, kPanel, kPanel * block.depth};
  }

  void MultiplyBlock(BatchSplit::Range rows, const Block& block, const Block& next,
                     const Epilogue& epilogue) const {
    const Panels panels = Pack(block);
    const int64_t step = p_.transpose_a ? p_.a_ld() : 1;
    const int64_t row_step = p_.transpose_a ? 1 : p_.a_ld();
    const Walk walk{block.depth, kRun, step, kRun * step};
    const int64_t runs =
        CeilDiv(rows.count, kTileRows) * CeilDiv(block.width, kPanel) * CeilDiv(block.depth, kRun);
    Lookahead ahead;
    if (next.width > 0) {
      ahead = p_.transpose_b ? Lookahead(Start(next), next.width, next.depth, p_.b_ld(), runs)
                             : Lookahead(Start(next), next.depth, next.width, p_.b_ld(), runs);
    }
    const int64_t end = rows.first + rows.count;
    for (int64_t first = rows.first; first < end; first += kTileRows) {
      const Tile tile(first, end, [&](int64_t row) {
        return std::pair(a_ + row * row_step + block.k * step, c_ + row * p_.c_ld() + block.column);
      });
      MultiplyTile(tile, walk, panels, epilogue, ahead);
    }
  }

  GemmShape p_;
  const float *a_, *b_;
  float* c_;
  int64_t depth_;  // A block's extent along k.
};

// The number of column bands into which C is cut for this many threads. Each band is then cut into
// bands of rows. It is a trade-off: each thread packs its own columns of B, and threads that share
// a row of C suffer false sharing on a cache line.
int64_t ColumnBands(const GemmShape& gemm, int64_t threads) {
  // The cost, measured in vector multiplications.
  constexpr int64_t kToPackAVector = 12;
  const int64_t to_share_a_row = gemm.c_ld() % kFloatsInALine == 0 ? 200 : 600;
  const auto cost = [&](int64_t bands) {
    const int64_t rows = RoundUp(CeilDiv(gemm.m, threads / bands), 2);
    const int64_t vectors = std::max<int64_t>(CeilDiv(gemm.n, bands * kLanes<float>), 2);
    return (rows + kToPackAVector) * vectors * gemm.k + (bands > 1 ? rows * to_share_a_row : 0);
  };
  int64_t best = 1;
  for (int64_t bands = 2; bands <= threads; ++bands) {
    if (cost(bands) < cost(best)) best = bands;
  }
  return best;
}

// Splits a range into `parts` parts of whole units, and returns part `index`. That is empty if
// `index` is past the last part.
BatchSplit::Range PartOf(BatchSplit::Range all, int64_t unit, int64_t index, int64_t parts) {
  const BatchSplit::Range units = BatchSplit::Part(CeilDiv(all.count, unit), index, parts);
  return {all.first + units.first * unit,
          std::min(units.count * unit, all.count - units.first * unit)};
}

void MicrokernelGemm(const GemmShape& gemm, const float* a, const float* b, float* c,
                     const Epilogue& epilogue) {
  constexpr int64_t kWorthSharing = 1 << 18;  // In multiplications.
  constexpr int64_t kWorthAPiece = 1 << 21;
  constexpr int64_t kPiecesToBalance = 6;
  const int64_t work =
      std::min<int64_t>(gemm.m * RoundUp(gemm.n, kLanes<float>), INT32_MAX) * gemm.k;
  const int64_t threads = work < kWorthSharing || IsInShare() ? 1 : Threads();
  const int64_t bands = ColumnBands(gemm, threads);
  const int64_t row_bands = threads / bands;
  const BlockedGemm tiled(gemm, a, b, c);
  const int64_t panels = CeilDiv(gemm.n, bands * kPanel);
  const int64_t pieces = std::max(
      CeilDiv(panels, tiled.most_panels()),
      std::min({panels, work / threads / kWorthAPiece, threads > 1 ? kPiecesToBalance : 1}));
  RunWithWorkStealing(bands * row_bands, pieces, kWorthSharing, [&](int64_t share, int64_t piece) {
    const BatchSplit::Range rows = PartOf({0, gemm.m}, 2, share / bands, row_bands);
    const BatchSplit::Range band = PartOf({0, gemm.n}, kLanes<float>, share % bands, bands);
    if (rows.count <= 0 || band.count <= 0) return;
    const BatchSplit::Range columns = PartOf(band, kPanel, piece, pieces);
    if (columns.count > 0)
      tiled.Multiply(rows, columns, PartOf(band, kPanel, piece + 1, pieces), epilogue);
  });
}

bool HasMicrokernel() { return kLanes<float> >= 8; }

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(MicrokernelGemm);
HWY_EXPORT(HasMicrokernel);

bool HasMicrokernel() { return HWY_DYNAMIC_DISPATCH(HasMicrokernel)(); }

namespace {

// With only a few rows, packing B costs more than it saves.
bool SuitsMicrokernel(const GemmOp& op) {
  return op.math.microkernel && !op.math.bf16 && op.a.dtype() == DType::kFloat32 &&
         op.shape.m >= 3 && op.shape.k > 0 && (op.beta == 0 || op.beta == 1) && HasMicrokernel();
}

void GemmInMicrokernel(const GemmOp& op) {
  const Epilogue epilogue{static_cast<float>(AlphaOf(op)), op.beta != 0, DataOrNull<float>(op.bias),
                          op.activation.kind == Activation::Kind::kRelu};
  ForEachGemm<float>(op, true, [&](const float* a, const float* b, float* c) {
    HWY_DYNAMIC_DISPATCH(MicrokernelGemm)(op.shape, a, b, c, epilogue);
  });
  FinishEpilogue(op, true, epilogue.rectifies);
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel({"microkernel", DeviceKind::kCpu, 2}, GemmInMicrokernel, SuitsMicrokernel);
}

}  // namespace lamina::cpu
#endif
