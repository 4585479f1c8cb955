// Random cases of the ops on sequences.
#include "ops/attention.h"
#include "ops/decoding.h"
#include "ops/kernel_trial.h"
#include "ops/sequence.h"

namespace lamina::test {
namespace {

Blob DrawLengths(KernelTrial& t, int64_t rows, int64_t steps) {
  return t.Toss() ? t.Whole({rows}, steps + 1) : Blob();
}

// Mostly within one tile of a kernel, and sometimes over several. The heads lie among other
// features.
AttentionTask DrawAttention(KernelTrial& t) {
  constexpr std::array<int64_t, 8> kWidths{5, 16, 32, 40, 64, 64, 96, 128};
  const auto steps = [&] { return t.Draw(0, 2) == 0 ? t.Draw(65, 210) : t.Draw(1, 40); };
  AttentionShape s{t.Draw(1, 2),          steps(), steps(), 0, t.Draw(1, 2),
                   kWidths[t.Draw(0, 7)], t.Toss()};
  s.heads = s.kv_heads * t.Draw(1, 2);
  s.keys = s.causal ? s.queries : s.keys;
  s.scale = 1 / std::sqrt(static_cast<double>(s.width));
  const Blob kv = t.Values({s.batch, s.keys, 2 * s.kv_heads * s.width});
  const Shape y{s.batch, s.queries, s.heads * s.width};
  return {s,
          {t.Values({s.batch, s.queries, (s.heads + 1) * s.width}), s.width},
          {kv},
          {kv, s.kv_heads * s.width},
          DrawLengths(t, s.batch, s.keys),
          t.Values(y),
          t.Master({s.batch, s.heads, s.queries}, 4, 6),
          {t.Toss() ? 0.25 : 0, Random(3), t.Step(s.batch)}};
}

TimePooling DrawPooling(KernelTrial& t) { return static_cast<TimePooling>(t.Draw(0, 3)); }
Shape DrawSequences(KernelTrial& t) { return {t.Draw(1, 6), t.Draw(1, 9), t.Draw(1, 40)}; }

}  // namespace

void AddSequenceCases(std::map<std::string, KernelCase>& cases) {
  cases[AttentionOp::kName] = {[](KernelTrial& t) { t.Run(AttentionOp{DrawAttention(t)}); }};
  cases[AttentionGradientOp::kName] = {[](KernelTrial& t) {
    AttentionTask task = DrawAttention(t);
    task.dy = t.Values(task.y.shape());
    task.dq = {t.Values(task.q.blob.shape()), task.q.offset};
    task.dk = {t.Values(task.k.blob.shape())};
    task.dv = {task.dk.blob, task.v.offset};
    task.deltas = t.MasterScratch(task.log_sums.shape());
    t.Run(AttentionGradientOp{task});
  }};
  cases[RotaryOp::kName] = {[](KernelTrial& t) {
    const Shape s{t.Draw(1, 3), t.Draw(1, 9), t.Draw(1, 3), t.Draw(1, 20)};
    const Heads x{t.Values({s[0], s[1], 2 * (s[2] + 1) * s[3]}), 2 * s[3]};
    t.Run(RotaryOp{t.Master({s[1], s[3], 2}, -1, 1), s[2], t.Toss(), x,
                   t.Toss() ? x : Heads{t.Values({s[0], s[1], 2 * s[2] * s[3]})}});
  }};
  cases[CacheStepsOp::kName] = {[](KernelTrial& t) {
    const int64_t steps = t.Draw(1, 5);
    const int64_t width = 2 * t.Draw(1, 9);
    const Blob qkv = t.Values({1, steps, 8 * width});
    t.Run(CacheStepsOp{t.Step(1),
                       4,
                       2,
                       {qkv},
                       {qkv, 4 * width},
                       {qkv, 6 * width},
                       t.Toss() ? t.Master({10, width / 2, 2}, -1, 1) : Blob(),
                       t.Values({1, 10, 4 * width}),
                       t.Values({steps, 1, 4 * width}),
                       t.Whole({steps}, 99)});
  }};
  cases[AddPositionsOp::kName] = {[](KernelTrial& t) {
    const Shape s{t.Draw(1, 3), t.Draw(1, 9), t.Toss() ? 8 * t.Draw(1, 5) : t.Draw(1, 40)};
    t.Run(AddPositionsOp{t.Toss() ? t.Step(1) : nullptr, t.Values(s), t.Values({12, s[2]}),
                         t.Values(s)});
  }};
  cases[SampleTokenOp::kName] = {
      [](KernelTrial& t) {
        const Shape s{t.Toss() ? t.Draw(1, 20) : t.Draw(1000, 3000)};
        const TokenSampling sampling{0.4 * static_cast<double>(t.Draw(0, 3)), t.Draw(0, 5),
                                     t.Toss() ? 1 : 0.6, Random(t.Draw(0, 99))};
        t.Run(SampleTokenOp{sampling, t.Step(1), t.Values(s, 0.1, 9), t.Toss(), t.Scratch(s),
                            t.Whole({1}, 9), t.Whole({3}, 9)});
      },
      false};
  cases[LengthsOp::kName] = {[](KernelTrial& t) {
    const Shape s = DrawSequences(t);
    t.Run(LengthsOp{t.Whole({s[0], s[1]}, 2), 1, t.Whole({s[0]}, 99)});
  }};
  cases[TimePoolingOp::kName] = {[](KernelTrial& t) {
    const Shape s = DrawSequences(t);
    t.Run(TimePoolingOp{DrawPooling(t), t.Values(s), DrawLengths(t, s[0], s[1]),
                        t.Values({s[0], s[2]})});
  }};
  cases[TimePoolingGradientOp::kName] = {[](KernelTrial& t) {
    const Shape s = DrawSequences(t);
    t.Run(TimePoolingGradientOp{DrawPooling(t), t.Values(s), DrawLengths(t, s[0], s[1]),
                                t.Values({s[0], s[2]}), t.Values(s)});
  }};
  cases[RealStepsOp::kName] = {[](KernelTrial& t) {
    const Shape s = DrawSequences(t);
    t.Run(RealStepsOp{t.Toss(), t.Values(s), DrawLengths(t, s[0], s[1]), t.Values(s)});
  }};
}

}  // namespace lamina::test
