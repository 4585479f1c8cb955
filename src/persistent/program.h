// What the persistent kernel runs: a whole step of an MLP, as a list of instructions.
//
// A team of thread blocks trains one net, for many steps in a launch. The net's params and
// activations lie in the team's workspace, which is either one block's shared memory, or global
// memory that the caches hold. The optimizer state, which is read only once in a step, is always in
// the latter. The instructions come in phases, with a barrier after each. An instruction is cut
// into tasks, which are the work of one warp, or of a few that split a sum. Each warp has its own
// list of tasks.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "data/batches.h"
#include "formula/functions.h"
#include "lamina/ops.h"
#include "ops/update_rule.h"
#include "runtime/row_order.h"

namespace lamina::persistent {

inline constexpr int kMostWarps = 16;  // Of a block.
inline constexpr int kLanes = 32;
inline constexpr int kFormulaRegisters = 16;

// The side of the tile that a warp computes in a GEMM.
constexpr int TileSide(bool in_shared_memory) { return in_shared_memory ? 16 : 32; }

inline constexpr int kBlockSide = 16;
inline constexpr int kBlockFloats = kBlockSide * kBlockSide;

// The place of an element in its block. Rows that are four apart lie together, and are swizzled, so
// that a GEMM reads whole cache lines with no bank conflicts, whichever axis it sums along.
LAMINA_HOST_DEVICE constexpr int InBlock(int row, int column) {
  const int place = (row & 3) << 2 | row >> 2;
  return (place ^ place >> 3) << 4 | (column ^ (row & 8));
}

// A matrix in the workspace is a row-major array of square tiles, and each tile is a column-major
// array of blocks. It is padded with zeros, so GEMMs need no bounds.
struct Matrix {
  LAMINA_HOST_DEVICE bool exists() const { return offset >= 0; }
  // A vector is not tiled: its elements are in order, and it stands for every row.
  LAMINA_HOST_DEVICE bool is_vector() const { return stride == 0; }
  LAMINA_HOST_DEVICE int At(int side, unsigned row, unsigned column) const {
    return offset +
           static_cast<int>(row / side * stride + row % side / kBlockSide * kBlockFloats +
                            column / kBlockSide * kBlockSide * side) +
           InBlock(static_cast<int>(row % kBlockSide), static_cast<int>(column % kBlockSide));
  }

  int offset = -1;
  int stride = 0;  // From one row of tiles to the next.
};

// y = dropout(f(z))
struct Epilogue {
  ops::Activation::Kind activation = ops::Activation::Kind::kIdentity;
  float parameter = 0;
  float drop_ratio = 0;
  float kept_scale = 1;
  Random random{0};
};

// What becomes of an instruction's results. Rows of a batch's padding become zeros.
struct Output {
  enum class Kind : uint8_t {
    kValue,          // It applies the epilogue, and keeps dy/dz if there is a place for that.
    kGradient,       // It multiplies by dy/dz, so the gradient is that of z.
    kParamGradient,  // It only stores them.
    kUpdate,         // They are the gradient of the param `to`, which the optimizer updates.
  };

  Matrix to{};
  int rows = 0;
  int width = 0;
  Kind kind = Kind::kValue;
  bool adds = false;  // To the gradient that is there.
  // After a ReLU, dy/dz follows from y, and `derivatives` is y itself.
  bool rectified = false;
  int derivatives = -1;  // It has the layout of `to`, as do the buffers of the optimizer state.
  int state = -1;
  int state_stride = 0;
  int param = 0;
  int clip_factor = -1;
  Epilogue epilogue{};
};

// The batch's rows of an array, as (value - mean) * scale.
struct Gather {
  const void* data;  // It is set when the net is bound.
  int array;
  DType dtype;
  float mean, scale;
  bool is_streamed;  // `data` holds the launch's batches, in order.
};

struct Gemm {
  int depth;
  Matrix a, b;
  Matrix bias;  // A forward GEMM always has one, if only of zeros.
};

// scale * (a + b), from `first_column` of a on. b may be absent.
struct Add {
  Matrix a, b;
  int first_column;
  float scale;
};

// Copies a into the output from `first_column` on, with no epilogue.
struct Place {
  Matrix a;
  int first_column;
};

// The sum of the rows of a * b. b may be absent.
struct SumRows {
  Matrix a, b;
};

struct Norm {
  Matrix x, weight, bias;
  Matrix normalized;  // Training keeps it, and 1 / deviation of each column or row.
  Matrix inverse;
  Matrix running_mean, running_variance;  // Of a batch norm.
  float epsilon, momentum;
  bool from_batch;
};

// A batch norm also stores the gradients of its weight and its bias.
struct NormGradient {
  Matrix dy, weight, normalized, inverse;
  Matrix weight_gradient, bias_gradient;
  bool from_batch;
};

// Each of a row's ids becomes its row of the table. In the gradient, `values` is the output's.
struct Embedding {
  Matrix ids, values;
  int ids_in_row, vocabulary, features;
};

// See ClassLabels. A metric of -1 is not wanted.
struct CrossEntropy {
  Matrix scores, labels, weights;
  int top_k;
  float scale, smoothing, mean_weight;
  float spread;   // smoothing / classes
  float ignored;  // NaN if every label counts.
  int loss, accuracy;
};

struct FormulaStep {
  enum class Kind : uint8_t {
    kNumber,
    kRealRows,
    kLoad,
    kLoadFirst,  // The row's one value, for every column.
    kFunction,
  };

  Kind kind;
  formula::Function function;
  uint8_t to, a, b, c;  // Registers.
  float number;
  Matrix matrix;
};

// An element-wise expression, whose value is that of its last step.
struct Expression {
  enum class Use : uint8_t { kElements, kRowSums, kRowMaxima, kMetric };

  int first_step, steps;
  int width;
  Use use;
  int metric;
};

// For clipping by norm: each task's part of the sum of a gradient's squares, and then the factor.
struct SumSquares {
  Matrix gradient;
  int parts;  // fp64 [most_parts]
  int most_parts;
};
struct FindClipFactor {
  int parts, count;
};

struct alignas(16) Instruction {
  enum class Kind : uint8_t {
    kGather,
    kForwardGemm,  // a b' + bias
    kSourceGemm,   // a b
    kWeightGemm,   // a' b
    kAdd,
    kPlace,
    kSumRows,
    kBatchNorm,
    kBatchNormGradient,
    kLayerNorm,
    kLayerNormGradient,
    kLookUp,
    kSumById,
    kSoftmaxGradient,
    kSoftmaxScores,
    kExpression,
    kSumSquares,
    kFindClipFactor,
    kEnd,  // Of a warp's tasks.
  };

  bool is_gemm() const {
    return kind == Kind::kForwardGemm || kind == Kind::kSourceGemm || kind == Kind::kWeightGemm;
  }

  Kind kind{};
  Output output{};
  // 2^row_lanes lanes share a row, and each takes four columns at a time. A task takes `task_rows`
  // whole rows, or for a sum over the batch all the rows of its lanes' columns.
  int row_lanes = 0;
  int task_rows = 0;
  union {
    Gather gather{};
    Gemm gemm;
    Add add;
    Place place;
    SumRows sum_rows;
    Norm norm;
    NormGradient norm_gradient;
    Embedding embedding;
    CrossEntropy cross_entropy;
    Expression expression;
    SumSquares sum_squares;
    FindClipFactor find_clip_factor;
  };
};

// All that a warp needs to know of its tile of a GEMM. The offsets are in the workspace.
struct Tile {
  uint16_t iterations;  // Each takes one block along k.
  bool starts_odd;      // It starts at a tile's second block.
  // The output is z + bias, perhaps with a ReLU; or the gradient before a ReLU; or an update.
  bool is_simple;
  int a, b;
  int a_stride, b_stride;
  int to;
  int other;              // The bias, the ReLU's output, or the optimizer state.
  float number;           // The least value of a simple output, or the factor of a simple gradient.
  uint16_t down, across;  // Its place among the tiles.
};

struct alignas(16) Task {
  Instruction::Kind kind{};
  uint8_t split = 0;      // Its group has 2^split warps.
  uint8_t part = 0;       // This warp's place in the group.
  uint16_t barriers = 0;  // The team's barriers that come before it.
  uint16_t instruction = 0;
  int number = 0;  // Among the instruction's tasks.
  Tile tile{};
};

// A param, or a constant, that a launch copies into the workspace.
struct ParamCopy {
  Matrix matrix{};
  int rows = 0;
  int width = 0;
  int state = -1;  // As in Output.
  int state_stride = 0;
  bool changes = false;  // It is copied back.
  // These are set when the net is bound.
  float* values = nullptr;
  UpdateChunk chunk{};
};

// The nets of one launch must agree in this.
struct Team {
  int blocks = 1;
  int warps = kMostWarps;  // With half as many, two blocks share a multiprocessor.
  bool in_shared_memory = false;
  bool tf32x3 = false;  // Use 3xTF32, which is as accurate as fp32.

  auto operator<=>(const Team&) const = default;
};

// Every `steps` steps, the team works out the next ones' rows of the data, and their update rules.
struct Lookahead {
  int steps = 1;
  int rows = 0;     // int32 [steps, batch]
  int updates = 0;  // ElementUpdate<float> [steps, params]
};

struct Program {
  int64_t global_bytes() const { return 4 * global_floats; }
  // A block has a tile for each warp, its copy of the code, and perhaps the workspace.
  int64_t shared_bytes() const {
    const size_t side = TileSide(team.in_shared_memory);
    return static_cast<int64_t>(kMostWarps * side * side * sizeof(float) +
                                most_tasks_in_block * sizeof(Task) +
                                instructions.size() * sizeof(Instruction) +
                                RoundUp(std::ssize(formula_steps), 4) * sizeof(FormulaStep)) +
           4 * shared_floats;
  }

  Team team;
  std::vector<Instruction> instructions{};
  std::vector<FormulaStep> formula_steps{};
  std::vector<Task> tasks{};
  std::vector<int> first_tasks{};  // Of each of the team's warps, and then the number of tasks.
  int most_tasks_in_block = 0;
  std::vector<ParamCopy> params{};
  std::map<int, std::vector<float>> constants{};  // By their place among the params.
  RowOrder order{};
  Lookahead lookahead{};
  int64_t shared_floats = 0;
  int64_t global_floats = 0;
  double cycles = 0;  // A rough estimate for one step.
};

// The steps of one net in a launch. All pointers are to the device's memory.
struct alignas(16) Member {
  const Instruction* instructions;  // The formula steps follow them.
  int instruction_count, code_bytes;
  const Task* tasks;
  const int* first_tasks;
  const ParamCopy* params;
  int param_count;
  int shared_floats, global_floats;
  Lookahead lookahead;
  RowOrder order;
  Batches batches;
  Metric* metrics;
  int64_t begin, end;
  float* global = nullptr;

  // For training; see UpdateTask.
  UpdateRule rule{};
  float* first_state = nullptr;
  float* second_state = nullptr;
  int64_t* first_bad_step = nullptr;
  int64_t first_update = 0;       // The step that the optimizer counts as its first.
  const double* rates = nullptr;  // For each of the steps.
};

}  // namespace lamina::persistent
