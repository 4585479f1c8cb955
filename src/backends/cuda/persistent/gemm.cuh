// A warp computes one tile of a GEMM, or a part of its sum (split-K). It loads the operands
// straight into registers, with vector loads. The order of a sum's terms, and that of a tile's rows
// and columns, are chosen so that what a lane loads is what the tensor cores want from it: in each
// block, it has the lines 2g and 2g + 1, at k = 4t to 4t + 3, where g = lane / 4 and t = lane % 4.
//
// The padding is computed too. It is zero in the operands, and so stays zero in the results.
#pragma once

#include "backends/cuda/kernels/mma.cuh"
#include "backends/cuda/persistent/output.cuh"

namespace lamina::cuda::persistent {

// The lines of an operand are the rows of A, or the columns of B. It is K-major if they are also
// its rows in memory.
template <int kSide, bool kKMajor>
class Operand {
 public:
  static constexpr int kBlocks = kSide / kBlockSide;

  struct Held {
    // Tensor cores truncate their operands. This factor makes that round to about the nearest. The
    // product also puts each value in the register where they want it, in one instruction.
    __device__ Held Rounded() const {
      constexpr float kHalfAUnit = 0.7F * 0x1p-11F;
      Held rounded = *this;
      for (auto& line : rounded.at) {
        for (float& value : line) value *= 1 + kHalfAUnit;
      }
      return rounded;
    }

    float at[2 * kBlocks][4];  // By line and by k.
  };

  __device__ Operand(const float* start, int stride, bool starts_odd, int lane) : stride_(stride) {
    const int line = lane / 4 * 2;
    const int k = lane % 4 * 4;
    next_ = start + (kKMajor ? InBlock(line, k) : InBlock(k, line));
    // The rows 4t + 2 and 4t + 3 are swizzled in the other way.
    second_pair_ = InBlock(k + 2, line) - InBlock(k, line);
    step_ = kBlocks == 1 ? stride : starts_odd ? stride - kBlockFloats : kBlockFloats;
  }

  __device__ void LoadNext(Held& held) {
    constexpr int kNextRow = InBlock(1, 0);
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      float(*lines)[4] = held.at + 2 * block;
      if constexpr (kKMajor) {
        for (int i = 0; i < 2; ++i) {
          const Four row = Four::Load(next_ + block * kBlockFloats + i * kNextRow).Whole();
          for (int k = 0; k < 4; ++k) lines[i][k] = row.at[k];
        }
      } else {
        for (int k = 0; k < 4; ++k) {
          const float* pair = next_ + (k < 2 ? 0 : second_pair_);
          const float2 row = *reinterpret_cast<const float2*>(
              pair + block * kBlocks * kBlockFloats + k % 2 * kNextRow);
          lines[0][k] = row.x;
          lines[1][k] = row.y;
        }
      }
    }
    next_ += kKMajor ? kBlocks * kBlockFloats : step_;
    if (kBlocks > 1) step_ = stride_ - step_;
  }

 private:
  const float* next_;
  int second_pair_;
  int stride_, step_;
};

// A lane's share of a tile is some packs of four results, two in each block.
template <int kSide>
class TileSums {
 public:
  static constexpr int kBlocks = kSide / kBlockSide;
  static constexpr int kPacks = 2 * kBlocks * kBlocks;

  // Where a pack is in the tile.
  __device__ static int Row(int lane, int pack) {
    return pack / 2 % kBlocks * kBlockSide + lane / 4 * 2 + pack % 2;
  }
  __device__ static int Column(int lane, int pack) {
    return pack / 2 / kBlocks * kBlockSide + lane % 4 * 4;
  }
  __device__ static int Offset(int lane, int pack) {
    return InBlock(lane / 4 * 2, lane % 4 * 4) + pack / 2 * kBlockFloats + pack % 2 * InBlock(1, 0);
  }

  template <bool kAKMajor, bool kBKMajor, bool kTf32x3, class F>
  __device__ void Multiply(const F& frame, const Tile& tile, int lane) {
    Operand<kSide, kAKMajor> a(frame.At(tile.a), tile.a_stride, tile.starts_odd, lane);
    Operand<kSide, kBKMajor> b(frame.At(tile.b), tile.b_stride, tile.starts_odd, lane);
    typename decltype(a)::Held next_a;
    typename decltype(b)::Held next_b;
    const auto load = [&] {
      a.LoadNext(next_a);
      b.LoadNext(next_b);
    };
    if constexpr (kTf32x3) {
#pragma unroll 1
      for (int left = tile.iterations; left > 0; --left) {
        load();
        Add<true>(next_a, next_b);
      }
    } else {
      load();
#pragma unroll 1
      for (int left = tile.iterations; left > 1; --left) {
        const auto own_a = next_a.Rounded();
        const auto own_b = next_b.Rounded();
        load();
        Add<false>(own_a, own_b);
      }
      Add<false>(next_a.Rounded(), next_b.Rounded());
    }
  }

  __device__ Four operator[](int pack) const {
    const int across = pack / 2 / kBlocks;
    return FourOf([&](int e) {
      return sums_.at(pack / 2 % kBlocks, 2 * across + e % 2, pack % 2 * 2 + e / 2);
    });
  }

 private:
  template <bool kTf32x3, class A, class B>
  __device__ void Add(const A& a, const B& b) {
#pragma unroll
    for (int k = 0; k < 4; k += 2) {
      sums_.template AddHeld<kTf32x3>([&](int i, int e) { return a.at[2 * i + e % 2][k + e / 2]; },
                                      [&](int j, int e) { return b.at[j][k + e]; });
    }
  }

  WarpSums<kBlocks, 2 * kBlocks> sums_;
};

// The sums go through shared memory, so that a loop can take them in turn, and a group's warps can
// add up their parts. Each of the warps then calls `use(pack, sum)` for some of the packs.
template <class F, class Use>
__device__ inline void ForEachSum(const TileSums<F::kSide>& sums, const Task& task, int lane,
                                  const Use& use) {
  constexpr int kPacks = TileSums<F::kSide>::kPacks;
  float* own = F::TileOf(Warp()) + 4 * lane;
#pragma unroll
  for (int pack = 0; pack < kPacks; ++pack) StoreFour(own + pack * 4 * kWarp, sums[pack]);
  const int split = F::kShared ? 0 : task.split;
  if (split > 0) SyncGroup(split);
#pragma unroll 1
  for (int pack = task.part; pack < kPacks; pack += 1 << split) {
    const float* first = own + (pack - task.part * kPacks) * 4 * kWarp;
    Four sum = Four::Load(first).Whole();
#pragma unroll 1
    for (int part = 1; part < 1 << split; ++part)
      sum = sum + Four::Load(first + part * kPacks * 4 * kWarp).Whole();
    use(pack, sum);
  }
  if (split > 0) SyncGroup(split);
}

template <class F>
__device__ __noinline__ void WriteIfInside(int instruction, int row, int column, Four sum) {
  const Output& output = F::Code()[instruction].output;
  if (row < output.rows && column < output.width) Write(F(F::Current()), output, row, column, sum);
}

// Any epilogue, a pack at a time.
template <class F>
__device__ inline void FinishSlowly(const F& frame, const TileSums<F::kSide>& sums,
                                    const Task& task, int lane, bool has_bias) {
  using Sums = TileSums<F::kSide>;
  ForEachSum<F>(sums, task, lane, [&](int pack, Four sum) {
    const int column = Sums::Column(lane, pack);
    if (has_bias) sum = sum + frame.Load(task.tile.other + column);
    WriteIfInside<F>(task.instruction, task.tile.down * F::kSide + Sums::Row(lane, pack),
                     task.tile.across * F::kSide + column, sum);
  });
}

// Stores `result(sum, load(pack))` for each pack. If the sums are in registers, all loads go first.
template <class F, class Load, class Result>
__device__ inline void FinishSimply(const F& frame, const TileSums<F::kSide>& sums,
                                    const Task& task, int lane, const Load& load,
                                    const Result& result) {
  using Sums = TileSums<F::kSide>;
  float* to = frame.At(task.tile.to + Sums::Offset(lane, 0));
  if (!F::kShared && task.split > 0) {
    const Four first = load(task.part);
    return ForEachSum<F>(sums, task, lane, [&](int pack, const Four& sum) {
      StoreFour(to + Sums::Offset(0, pack), result(sum, pack == task.part ? first : load(pack)));
    });
  }
  Four loaded[Sums::kPacks];
#pragma unroll
  for (int pack = 0; pack < Sums::kPacks; ++pack) loaded[pack] = load(pack);
#pragma unroll
  for (int pack = 0; pack < Sums::kPacks; ++pack)
    StoreFour(to + Sums::Offset(0, pack), result(sums[pack], loaded[pack]));
}

// The packs of the tile's param from `first` on.
template <int kCount, class F>
__device__ inline auto LoadPacksOfTile(const F& frame, const Task& task, int lane, int first) {
  using Sums = TileSums<F::kSide>;
  const int offset = Sums::Offset(lane, 0) + first / 2 * kBlockFloats;
  return LoadPacks<kCount>(frame, F::Code()[task.instruction].output, task.tile.to + offset,
                           task.tile.other + offset, [](int i) { return Sums::Offset(0, i); });
}

// A large tile's params and state do not fit in registers at once, so its halves take turns.
template <class F>
__device__ inline void UpdateLargeTile(const F& frame, const TileSums<F::kSide>& sums,
                                       const Task& task, int lane) {
  using Sums = TileSums<F::kSide>;
  if (task.split > 0) {
    const Output& output = F::Code()[task.instruction].output;
    const int first = task.tile.to - output.to.offset + Sums::Offset(lane, 0);
    return ForEachSum<F>(sums, task, lane, [&](int pack, const Four& sum) {
      UpdatePack<F>(output, first + Sums::Offset(0, pack), sum);
    });
  }
  constexpr int kHalf = Sums::kPacks / 2;
  float* kept = F::TileOf(Warp()) + 4 * lane;
  Four gradients[kHalf];
#pragma unroll
  for (int i = 0; i < kHalf; ++i) {
    gradients[i] = sums[i];
    StoreFour(kept + i * 4 * kWarp, sums[kHalf + i]);
  }
#pragma unroll 1
  for (int first = 0; first < Sums::kPacks; first += kHalf) {
    LoadPacksOfTile<kHalf>(frame, task, lane, first).Update(gradients);
#pragma unroll
    for (int i = 0; i < kHalf; ++i) gradients[i] = Four::Load(kept + i * 4 * kWarp).Whole();
  }
}

// The optimizer state of many members does not stay in the cache from one step to the next.
template <class F>
__device__ inline void PrefetchState(const F& frame, const Task& task, int lane) {
  constexpr int kLine = 32;
  const int states = UpdateRule::StateCount(OwnMember().rule.kind);
  const int stride = F::Code()[task.instruction].output.state_stride;
  PrefetchToL2(frame.At(task.tile.to + lane * kLine));
  if (states > 0) PrefetchToL2(frame.At(task.tile.other + lane * kLine));
  if (states > 1) PrefetchToL2(frame.At(task.tile.other + stride + lane * kLine));
}

template <Instruction::Kind kKind, bool kTf32x3, class F>
__device__ inline void RunGemm(const Task& listed) {
  using enum Instruction::Kind;
  using Sums = TileSums<F::kSide>;
  const int lane = FreshLane();
  F frame = F::Current();
  Task task = listed;
  Sums sums;
  const auto multiply = [&] {
    sums.template Multiply<kKind != kWeightGemm, kKind == kForwardGemm, kTf32x3>(frame, task.tile,
                                                                                 lane);
  };
  if constexpr (kKind == kWeightGemm && F::kShared) {
    if (task.tile.is_simple) {  // The state arrives while it multiplies.
      auto packs = LoadPacksOfTile<2>(frame, task, lane, 0);
      multiply();
      const Four gradients[] = {sums[0], sums[1]};
      return packs.Update(gradients);
    }
  } else if (kKind == kWeightGemm && task.tile.is_simple && task.part == 0) {
    PrefetchState(frame, task, lane);
  }
  multiply();
  if constexpr (!F::kShared) {  // Large tiles leave no registers in which to keep these.
    LoadAgain();
    frame = F::Current();
    task = listed;
  }

  const Tile& tile = task.tile;
  if (!tile.is_simple) return FinishSlowly(frame, sums, task, lane, kKind == kForwardGemm);
  if constexpr (kKind == kForwardGemm) {
    const float* bias = frame.At(tile.other + Sums::Column(lane, 0));
    FinishSimply(
        frame, sums, task, lane,
        [&](int pack) { return Four::Load(bias + Sums::Column(0, pack)).Whole(); },
        [&](const Four& sum, const Four& added) {
          return FourOf([&](int e) { return MaxOrNan(sum.at[e] + added.at[e], tile.number); });
        });
  } else if constexpr (kKind == kSourceGemm) {
    const float* outputs = frame.At(tile.other + Sums::Offset(lane, 0));
    FinishSimply(
        frame, sums, task, lane,
        [&](int pack) { return Four::Load(outputs + Sums::Offset(0, pack)).Whole(); },
        [&](const Four& sum, const Four& y) {
          return FourOf([&](int e) { return y.at[e] <= 0 ? 0 : tile.number * sum.at[e]; });
        });
  } else if constexpr (!F::kShared) {
    UpdateLargeTile(frame, sums, task, lane);
  }
}

}  // namespace lamina::cuda::persistent
