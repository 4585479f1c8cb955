// Attention for a block of queries at a time: a GEMM gives their scores for all the keys that they
// see, and these stay in the cache for the softmax and the GEMMs after it. A thread takes whole
// heads, so the result has the same bits for any number of threads.
#include "ops/attention.h"

#include "backends/cpu/kernels.h"
#include "base/align.h"
#include "base/parallel.h"
#include "ops/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/attention.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// Turns one query's scores into their softmax, and returns their log-sum-exp.
float SoftmaxOfScores(float* scores, int64_t seen) {
  const Tag<float> d;
  auto largest = hn::Set(d, -INFINITY);
  ForVectors<float>(0, seen, [&](int64_t i, int64_t count) {
    largest =
        hn::IfThenElse(hn::FirstN(d, count), hn::Max(largest, Load(scores + i, count)), largest);
  });
  largest = hn::MaxOfLanes(d, largest);
  auto sum = hn::Zero(d);
  ForVectors<float>(0, seen, [&](int64_t i, int64_t count) {
    const auto power =
        hn::IfThenElseZero(hn::FirstN(d, count), Exp(Load(scores + i, count) - largest));
    sum += power;
    Store(power, scores + i, count);
  });
  sum = hn::SumOfLanes(d, sum);
  const auto inverse = hn::Set(d, 1) / sum;
  ForVectors<float>(0, seen, [&](int64_t i, int64_t count) {
    Store(Load(scores + i, count) * inverse, scores + i, count);
  });
  return hn::GetLane(largest) + std::log(hn::GetLane(sum));
}

// AttentionMask::Keeps for a vector of keys: `factor` where it keeps a weight, and 0 elsewhere.
HWY_INLINE Vector<float> Kept(const AttentionMask& mask, int64_t query, int64_t key, float factor) {
  using Mask = AttentionMask;
  const hn::RebindToUnsigned<Tag<float>> u;
  auto x = hn::Iota(u, key) * hn::Set(u, Mask::kKeyStride) +
           hn::Set(u, static_cast<uint32_t>(query) * Mask::kQueryStride + mask.first_seed);
  x = hn::Xor(x, hn::ShiftRight<16>(x)) * hn::Set(u, Mask::kFirstFactor);
  x = hn::Xor(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(u, mask.second_seed)) *
      hn::Set(u, Mask::kSecondFactor);
  return hn::IfThenZeroElse(hn::RebindMask(Tag<float>(), x < hn::Set(u, mask.threshold)),
                            hn::Set(Tag<float>(), factor));
}

// A row-major matrix within other memory.
struct Matrix {
  const float* data;
  int64_t ld;
  bool transposed = false;

  Matrix Transposed() const { return {data, ld, true}; }
};

// One head of one row.
class Head {
 public:
  static constexpr int64_t kQueries = 96;  // In a block.

  Head(const AttentionTask& task, int64_t row, int64_t head)
      : task_(task),
        shape_(task.shape),
        row_(row),
        head_(head),
        kv_head_(head / shape_.group()),
        real_keys_(shape_.RealKeys(DataOrNull<int32_t>(task.lengths), row)),
        mask_(task.dropout.MaskOf(row, head, shape_.heads)),
        log_sums_(task.log_sums.data<float>() + (row * shape_.heads + head) * shape_.queries) {}

  void Forward(int64_t first) const {
    const Block block = BlockFrom(first);
    const Matrix weights = Scores(block, Scratch(block));
    for (int64_t query = first; query < first + block.queries; ++query) {
      float* own = Line(weights, query - first);
      const int64_t seen = shape_.SeenBy(query, real_keys_);
      log_sums_[query] = seen > 0 ? SoftmaxOfScores(own, seen) : 0;
      std::fill(own + seen, own + block.keys, 0);
      if (!task_.dropout.active()) continue;
      ForVectors<float>(0, seen, [&](int64_t key, int64_t count) {
        Store(Load(own + key, count) * Kept(mask_, query, key, factor()), own + key, count);
      });
    }
    Multiply(block.queries, shape_.width, block.keys, weights, Keys(task_.v),
             Queries({task_.y}, first));
  }

  // Adds to the gradients of the keys and the values.
  void Backward(int64_t first) const {
    const Block block = BlockFrom(first);
    float* scratch = Scratch(block);
    const Matrix weights = Scores(block, scratch);
    const Matrix grads{scratch + block.queries * weights.ld, weights.ld};
    const Matrix y = Queries({task_.y}, first);
    const Matrix dy = Queries({task_.dy}, first);
    Multiply(block.queries, block.keys, shape_.width, dy, Keys(task_.v).Transposed(), grads);
    for (int64_t i = 0; i < block.queries; ++i)
      ScoreGradient(first + i, block.keys, Dot(Line(y, i), Line(dy, i)), Line(weights, i),
                    Line(grads, i));
    Multiply(block.queries, shape_.width, block.keys, grads, Keys(task_.k),
             Queries(task_.dq, first), shape_.scale);
    Multiply(block.keys, shape_.width, block.queries, grads.Transposed(), Queries(task_.q, first),
             Keys(task_.dk), shape_.scale, 1);
    Multiply(block.keys, shape_.width, block.queries, weights.Transposed(), dy, Keys(task_.dv), 1,
             1);
  }

  void ZeroKeyGradients() const {
    for (const Heads* heads : {&task_.dk, &task_.dv}) Zero(shape_.keys, shape_.width, Keys(*heads));
  }

 private:
  struct Block {
    int64_t first, queries;
    int64_t keys;  // Those that its last query sees.

    int64_t ld() const { return RoundUp(keys, kLanes<float>); }
  };

  Block BlockFrom(int64_t first) const {
    const int64_t queries = std::min(kQueries, shape_.queries - first);
    return {first, queries, shape_.SeenBy(first + queries - 1, real_keys_)};
  }
  // Room for two matrices of the block's scores.
  static float* Scratch(const Block& block) {
    thread_local Blob scratch;
    const int64_t size = 2 * block.queries * block.ld() + 1;
    if (scratch.size() < size) scratch = Blob({size});
    return scratch.data<float>();
  }
  Matrix Scores(const Block& block, float* into) const {
    const Matrix scores{into, block.ld()};
    Multiply(block.queries, block.keys, shape_.width, Queries(task_.q, block.first),
             Keys(task_.k).Transposed(), scores, shape_.scale);
    return scores;
  }

  // Turns one query's scores into its weights after dropout, and the gradient of those into that
  // of the scores.
  void ScoreGradient(int64_t query, int64_t keys, float delta, float* scores, float* grads) const {
    const Tag<float> d;
    const int64_t seen = shape_.SeenBy(query, real_keys_);
    const auto log_sum = hn::Set(d, log_sums_[query]);
    const bool drops = task_.dropout.active();
    const float kept_factor = factor();
    ForVectors<float>(0, seen, [&](int64_t key, int64_t count) {
      const auto weight = Exp(Load(scores + key, count) - log_sum);
      const auto kept = drops ? Kept(mask_, query, key, kept_factor) : hn::Set(d, 1);
      Store(weight * kept, scores + key, count);
      Store(weight * hn::MulSub(kept, Load(grads + key, count), hn::Set(d, delta)), grads + key,
            count);
    });
    std::fill(scores + seen, scores + keys, 0);
    std::fill(grads + seen, grads + keys, 0);
  }

  float Dot(const float* a, const float* b) const {
    auto sum = hn::Zero(Tag<float>());
    ForVectors<float>(0, shape_.width, [&](int64_t i, int64_t count) {
      sum = hn::MulAdd(Load(a + i, count), Load(b + i, count), sum);
    });
    return hn::GetLane(hn::SumOfLanes(Tag<float>(), sum));
  }

  Matrix Queries(const Heads& heads, int64_t first) const {
    return {HeadsView<float>(heads, shape_.width).At(row_, first, head_), heads.ld()};
  }
  Matrix Keys(const Heads& heads) const {
    return {HeadsView<float>(heads, shape_.width).At(row_, 0, kv_head_), heads.ld()};
  }
  static float* Line(const Matrix& matrix, int64_t index) {
    return const_cast<float*>(matrix.data) + index * matrix.ld;
  }
  static void Zero(int64_t rows, int64_t columns, const Matrix& matrix) {
    for (int64_t i = 0; i < rows; ++i) std::fill_n(Line(matrix, i), columns, 0);
  }
  static void Multiply(int64_t m, int64_t n, int64_t k, const Matrix& a, const Matrix& b,
                       const Matrix& c, double alpha = 1, double beta = 0) {
    if (m == 0 || n == 0) return;
    if (k == 0) return Zero(m, n, c);
    // A GEMM's shape says how far its matrices reach.
    const auto blob = [](const Matrix& matrix) {
      return Blob({{1}}, Cpu(), {std::shared_ptr<void>(), Line(matrix, 0)});
    };
    RunOp(GemmOp{.shape = {m, n, k, a.transposed, b.transposed, a.ld, b.ld, c.ld},
                 .a = blob(a),
                 .b = blob(b),
                 .c = blob(c),
                 .beta = beta,
                 .alpha = alpha});
  }
  float factor() const { return static_cast<float>(task_.dropout.factor()); }

  const AttentionTask& task_;
  const AttentionShape& shape_;
  int64_t row_, head_, kv_head_, real_keys_;
  AttentionMask mask_;
  float* log_sums_;
};

void Attend(const AttentionTask& task) {
  const AttentionShape& s = task.shape;
  const int64_t blocks = CeilDiv(s.queries, Head::kQueries);
  ParallelEach(s.batch * s.heads * blocks, s.keys * s.width, [&](int64_t i) {
    Head(task, i / blocks / s.heads, i / blocks % s.heads).Forward(i % blocks * Head::kQueries);
  });
}

void AttendBackward(const AttentionTask& task) {
  const AttentionShape& s = task.shape;
  ParallelEach(s.batch * s.kv_heads, s.queries * s.keys, [&](int64_t i) {
    for (int64_t member = 0; member < s.group(); ++member) {
      const Head head(task, i / s.kv_heads, i % s.kv_heads * s.group() + member);
      if (member == 0) head.ZeroKeyGradients();
      for (int64_t first = 0; first < s.queries; first += Head::kQueries) head.Backward(first);
    }
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(Attend);
HWY_EXPORT(AttendBackward);

namespace {

template <class Op>
bool IsFp32(const Op& op) {
  return op.key().dtype() == DType::kFloat32;
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel<AttentionOp>(
      kVectorKernel,
      [](const AttentionOp& op) {
        HWY_DYNAMIC_DISPATCH(Attend)
        (op.task);
      },
      IsFp32);
  AddKernel<AttentionGradientOp>(
      kVectorKernel,
      [](const AttentionGradientOp& op) {
        HWY_DYNAMIC_DISPATCH(AttendBackward)
        (op.task);
      },
      IsFp32);
}

}  // namespace lamina::cpu
#endif
