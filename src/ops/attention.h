// Scaled dot-product attention, and rotary positions. No kernel stores the weights of all queries
// and keys at once: the backward pass computes them again from each query's log-sum-exp.
#pragma once

#include "lamina/random.h"
#include "lamina/step.h"
#include "ops/kernel.h"
#include "runtime/step_random.h"

namespace lamina {

// The heads of each step, side by side, within a blob of [batch, steps, ld]. In the forward pass,
// keys and values of one row may serve all rows.
struct Heads {
  Blob blob;
  int64_t offset = 0;  // The feature at which the first head starts.

  int64_t ld() const { return blob.shape()[2]; }
};

// The same, for a kernel.
template <class T>
struct HeadsView {
  HeadsView() = default;
  HeadsView(const Heads& heads, int64_t head_width)
      : data(heads.blob.data<std::remove_const_t<T>>() + heads.offset),
        steps(heads.blob.shape()[1]),
        ld(heads.ld()),
        row_stride(heads.blob.shape()[0] > 1 ? steps * ld : 0),
        width(head_width) {}

  LAMINA_HOST_DEVICE T* At(int64_t row, int64_t step, int64_t head) const {
    return data + row * row_stride + step * ld + head * width;
  }

  T* data = nullptr;
  int64_t steps = 0, ld = 0, row_stride = 0, width = 0;
};

struct AttentionShape {
  int64_t batch = 0;
  int64_t queries = 0;  // The steps of each. They are equal if it is causal.
  int64_t keys = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t width = 0;  // Of one head.
  bool causal = false;
  double scale = 1;

  LAMINA_HOST_DEVICE int64_t group() const { return heads / kv_heads; }
  // The keys of a row that are not padding.
  LAMINA_HOST_DEVICE int64_t RealKeys(const int32_t* lengths, int64_t row) const {
    return lengths == nullptr || lengths[row] > keys ? keys : lengths[row] < 0 ? 0 : lengths[row];
  }
  // How many of those the query attends to.
  LAMINA_HOST_DEVICE int64_t SeenBy(int64_t query, int64_t real_keys) const {
    return causal && query < real_keys ? query + 1 : real_keys;
  }
};

// Which of one head's attention weights dropout keeps. It hashes the query and the key in 32 bits,
// so that a kernel may visit them in any order, for a few instructions each.
struct AttentionMask {
  static constexpr uint32_t kQueryStride = 0x9E3779B1U, kKeyStride = 0x85EBCA6BU;
  static constexpr uint32_t kFirstFactor = 0x7FEB352DU, kSecondFactor = 0x846CA68BU;

  LAMINA_HOST_DEVICE bool Keeps(uint32_t query, uint32_t key) const {
    uint32_t x = query * kQueryStride + key * kKeyStride + first_seed;
    x = (x ^ (x >> 16)) * kFirstFactor;
    return (x ^ (x >> 15) ^ second_seed) * kSecondFactor >= threshold;
  }

  uint32_t first_seed = 0, second_seed = 0, threshold = 0;
};

struct AttentionDropout {
  LAMINA_HOST_DEVICE bool active() const { return ratio > 0; }
  LAMINA_HOST_DEVICE double factor() const { return 1 / (1 - ratio); }
  LAMINA_HOST_DEVICE AttentionMask MaskOf(int64_t row, int64_t head, int64_t heads) const {
    if (!active()) return {};
    const uint64_t bits = DrawsOf(random, *step, heads).Bits(row * heads + head);
    return {static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32),
            static_cast<uint32_t>(ratio * 0x1p32)};
  }

  double ratio = 0;
  Random random{0};  // It is forked by the step.
  const StepInfo* step = nullptr;
};

// y = dropout(softmax(scale q k')) v for each head. A query with no key to attend to gives zeros.
struct AttentionTask {
  AttentionShape shape;
  Heads q, k, v;
  Blob lengths;  // The real keys of each row, in int32. Empty if all are real.
  Blob y;        // [batch, queries, heads * width]
  // [batch, heads, queries] in the master dtype: the log-sum-exp of each query's scaled scores, or
  // 0 if it has none.
  Blob log_sums;
  AttentionDropout dropout{};
  bool tf32 = false;
  Blob dy{};
  Heads dq{}, dk{}, dv{};
  Blob deltas{};  // Scratch like log_sums, for each query's dot product of y and dy.
};

struct AttentionOp {
  static constexpr const char* kName = "attention";

  const AttentionTask& task;

  const Blob& key() const { return task.y; }
};

// It reads y and log_sums as the forward pass left them.
struct AttentionGradientOp {
  static constexpr const char* kName = "attention_gradient";

  const AttentionTask& task;

  const Blob& key() const { return task.y; }
};

// Turns features i and i + width / 2 of each head through the angle of its step. `y` may be `x`.
struct RotaryOp {
  static constexpr const char* kName = "rotary";

  const Blob& turns;  // [steps or more, width / 2, 2] in the master dtype: cosines and sines.
  int64_t heads;
  bool inverse;
  Heads x;
  Heads y;

  const Blob& key() const { return y.blob; }
};

}  // namespace lamina
