#include "persistent/tasks.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "base/align.h"

namespace lamina::persistent {
namespace {

using Kind = Instruction::Kind;

// An instruction's tasks. Work is counted in iterations of a GEMM's main loop.
struct Cut {
  double total() const { return count * Work(0); }
  // Of each warp, if 2^split of them share a task.
  double Work(int split) const { return divisible / (1 << split) + fixed + (split > 0 ? 1 : 0); }

  int count;
  double divisible;
  double fixed;
  int most_warps = 1;
  int instruction = 0;
};

int Log2Up(int64_t count) { return std::bit_width(static_cast<uint64_t>(count - 1)); }

class TaskAssigner {
 public:
  TaskAssigner(Program& program, int batch)
      : program_(program),
        team_(program.team),
        side_(TileSide(team_.in_shared_memory)),
        batch_(batch),
        warps_(static_cast<size_t>(team_.blocks) * team_.warps) {}

  void AddPhase(const std::vector<int>& instructions) {
    constexpr int kLargeTeam = 16;  // In it, each instruction gets blocks of its own.
    std::vector<Cut> cuts;
    double left = 0;
    for (const int index : instructions) {
      Cut& cut = cuts.emplace_back(IntoTasks(program_.instructions[index]));
      cut.instruction = index;
      left += cut.total();
    }
    const double mean = left / static_cast<double>(warps_.size());
    const bool large = team_.blocks >= kLargeTeam;
    // Small instructions take their few blocks first. On shared blocks, long tasks go first.
    std::ranges::stable_sort(cuts, {},
                             [&](const Cut& cut) { return large ? cut.total() : -cut.Work(0); });
    int free_blocks = team_.blocks;
    for (const Cut& cut : cuts) {
      const int blocks = large
                             ? static_cast<int>(std::ceil(free_blocks * cut.total() / left - 1e-6))
                             : team_.blocks;
      free_blocks = std::max(free_blocks - Spread(cut, std::max(blocks, 1), mean), 1);
      left -= cut.total();
    }
    const double work = std::ranges::max_element(warps_, {}, &Warp::work)->work;
    program_.cycles +=
        team_.in_shared_memory ? 500 + 330 * work : 2500 + 1000 * work;  // On an H200.
    for (Warp& warp : warps_) {
      warp.work = 0;
      ++warp.barriers;
    }
  }

  void Finish() {
    for (Warp& warp : warps_) {
      program_.first_tasks.push_back(static_cast<int>(program_.tasks.size()));
      warp.Add({.kind = Kind::kEnd});
      program_.tasks.insert(program_.tasks.end(), warp.tasks.begin(), warp.tasks.end());
    }
    program_.first_tasks.push_back(static_cast<int>(program_.tasks.size()));
    for (size_t warp = 0; warp < warps_.size(); warp += team_.warps) {
      program_.most_tasks_in_block =
          std::max(program_.most_tasks_in_block,
                   program_.first_tasks[warp + team_.warps] - program_.first_tasks[warp]);
    }
  }

 private:
  struct Warp {
    void Add(Task task) {
      task.barriers = static_cast<uint16_t>(std::exchange(barriers, 0));
      tasks.push_back(task);
    }

    std::vector<Task> tasks;
    int barriers = 0;  // Since its last task.
    double work = 0;   // In this phase.
  };

  Cut IntoTiles(const Instruction& instruction) const {
    const Output& output = instruction.output;
    const auto iterations = static_cast<int>(CeilDiv(instruction.gemm.depth, kBlockSide));
    const double epilogue = output.kind == Output::Kind::kUpdate ? 8 : 1;
    return {static_cast<int>(CeilDiv(output.rows, side_) * CeilDiv(output.width, side_)),
            iterations + epilogue, 1,
            team_.in_shared_memory ? 1 : std::min(iterations, team_.warps / 2)};
  }

  Cut IntoRows(Instruction& instruction, int rows, int width, double work_of_pack,
               int64_t most_tasks = INT32_MAX) const {
    const int64_t packs = CeilDiv(width, 4);
    instruction.row_lanes = std::min(Log2Up(packs), 5);
    const int at_once = kLanes >> instruction.row_lanes;
    const int64_t turns = CeilDiv(CeilDiv(rows, at_once), std::min(most_tasks, std::ssize(warps_)));
    instruction.task_rows = static_cast<int>(turns * at_once);
    return {static_cast<int>(CeilDiv(rows, instruction.task_rows)), 0,
            1 + static_cast<double>(turns * CeilDiv(packs, kLanes)) * work_of_pack};
  }

  // Narrower tasks keep more of a large team busy.
  Cut IntoColumns(Instruction& instruction, double work_of_pack, bool may_be_narrow) const {
    const int64_t packs = CeilDiv(instruction.output.width, 4);
    instruction.row_lanes = may_be_narrow && packs < 4 * team_.blocks ? 1 : 2;
    const auto turns = static_cast<int>(CeilDiv(batch_, kLanes >> instruction.row_lanes));
    return {static_cast<int>(CeilDiv(packs, 1 << instruction.row_lanes)), turns * work_of_pack, 2,
            std::clamp(turns / 2, 1, team_.warps)};
  }

  Cut IntoTasks(Instruction& instruction) const {
    const Output& output = instruction.output;
    switch (instruction.kind) {
      case Kind::kForwardGemm:
      case Kind::kSourceGemm:
      case Kind::kWeightGemm:
        return IntoTiles(instruction);
      case Kind::kSumRows:
        return IntoColumns(instruction, 0.15, false);
      case Kind::kBatchNorm:
      case Kind::kBatchNormGradient:
        return IntoColumns(instruction, 2, true);
      case Kind::kLayerNorm:
      case Kind::kLayerNormGradient:
      case Kind::kSoftmaxGradient:
        return IntoRows(instruction, batch_, output.width, 2);
      case Kind::kSoftmaxScores:
        return IntoRows(instruction, batch_, output.width, 4, kMetricSlots);
      case Kind::kExpression: {
        const Expression& expression = instruction.expression;
        return IntoRows(instruction, batch_, expression.width, 0.5 * expression.steps,
                        expression.use == Expression::Use::kMetric ? kMetricSlots : INT32_MAX);
      }
      case Kind::kSumById: {
        const int64_t loads = CeilDiv(int64_t{batch_} * instruction.embedding.ids_in_row, kLanes);
        const Cut rows = IntoRows(instruction, output.rows, output.width, 1);
        return {rows.count, (rows.fixed - 1) * static_cast<double>(loads) / 4, rows.fixed,
                static_cast<int>(std::min<int64_t>(loads, team_.warps))};
      }
      case Kind::kSumSquares:
        return IntoRows(instruction, output.rows, output.width, 0.5,
                        instruction.sum_squares.most_parts);
      case Kind::kGather:
      case Kind::kAdd:
      case Kind::kPlace:
      case Kind::kLookUp:
      case Kind::kFindClipFactor:
      case Kind::kEnd:
        break;
    }
    return IntoRows(instruction, output.rows, output.width, 1);
  }

  // Neighbouring tasks take a band of four rows of tiles, so that a block's warps share operands.
  void DescribeTile(const Instruction& instruction, Task& task) const {
    constexpr int kBand = 4;
    const Output& output = instruction.output;
    const Gemm& gemm = instruction.gemm;
    const auto across = static_cast<int>(CeilDiv(output.width, side_));
    const int first_row = task.number / (kBand * across) * kBand;
    const int height = std::min(kBand, static_cast<int>(CeilDiv(output.rows, side_)) - first_row);
    const int in_band = task.number % (kBand * across);
    Tile& tile = task.tile;
    tile.down = static_cast<uint16_t>(first_row + in_band % height);
    tile.across = static_cast<uint16_t>(in_band / height);
    const int top = tile.down * side_;
    const int left = tile.across * side_;
    const auto all = static_cast<int>(CeilDiv(gemm.depth, kBlockSide));
    const int first = all * task.part >> task.split;
    tile.iterations = static_cast<uint16_t>((all * (task.part + 1) >> task.split) - first);
    tile.starts_odd = first % 2 == 1;
    const int k = first * kBlockSide;
    const auto start = [&](const Matrix& matrix, bool k_major, int line) {
      return k_major ? matrix.At(side_, line, k) : matrix.At(side_, k, line);
    };
    tile.a = start(gemm.a, instruction.kind != Kind::kWeightGemm, top);
    tile.b = start(gemm.b, instruction.kind == Kind::kForwardGemm, left);
    tile.a_stride = gemm.a.stride;
    tile.b_stride = gemm.b.stride;
    tile.to = output.to.At(side_, top, left);

    using Activation = ops::Activation::Kind;
    const Epilogue& epilogue = output.epilogue;
    if (instruction.kind == Kind::kForwardGemm) {
      tile.other = gemm.bias.offset + left;
      tile.is_simple = epilogue.drop_ratio == 0 && (epilogue.activation == Activation::kRelu ||
                                                    epilogue.activation == Activation::kIdentity);
      tile.number = epilogue.activation == Activation::kRelu ? 0 : -INFINITY;
    } else {
      const int other = instruction.kind == Kind::kSourceGemm ? output.derivatives : output.state;
      tile.other = other + tile.to - output.to.offset;
      tile.is_simple = output.kind == Output::Kind::kUpdate || (output.rectified && !output.adds);
      tile.number = epilogue.kept_scale;
    }
  }

  // Gives each of up to `blocks` blocks some neighbouring tasks. Returns how many blocks got any.
  int Spread(const Cut& cut, int blocks, double mean_work) {
    const auto in_block = static_cast<int>(CeilDiv(cut.count, blocks));
    // Tasks are split where that evens out the warps, and seldom if other work does so already.
    const auto time = [&](int split) {
      const double own =
          static_cast<double>(CeilDiv(in_block, team_.warps >> split)) * cut.Work(split);
      const double added = in_block * ((1 << split) * cut.Work(split) - cut.Work(0)) / team_.warps;
      return std::max(own, mean_work + added);
    };
    int split = 0;
    for (int more = 1; 1 << more <= cut.most_warps; ++more)
      split = time(more) < time(split) ? more : split;
    for (int number = 0; number < cut.count; ++number) {
      const int block = (next_block_ + number / in_block) % team_.blocks;
      Give(std::span(warps_).subspan(static_cast<size_t>(block) * team_.warps, team_.warps), cut,
           number, split);
    }
    const auto used = static_cast<int>(CeilDiv(cut.count, in_block));
    next_block_ = (next_block_ + used) % team_.blocks;
    return used;
  }

  // To the block's group of warps that is free first.
  void Give(std::span<Warp> block, const Cut& cut, int number, int split) const {
    const auto busy_until = [](std::span<Warp> group) {
      return std::ranges::max_element(group, {}, &Warp::work)->work;
    };
    const size_t size = size_t{1} << split;
    std::span<Warp> group = block.first(size);
    for (size_t first = size; first < block.size(); first += size) {
      if (busy_until(block.subspan(first, size)) < busy_until(group))
        group = block.subspan(first, size);
    }
    const Instruction& instruction = program_.instructions[cut.instruction];
    const double end = busy_until(group) + cut.Work(split);
    for (uint8_t part = 0; Warp & warp : group) {
      Task task{instruction.kind,
                static_cast<uint8_t>(split),
                part++,
                0,
                static_cast<uint16_t>(cut.instruction),
                number};
      if (instruction.is_gemm()) DescribeTile(instruction, task);
      warp.Add(task);
      warp.work = end;
    }
  }

  Program& program_;
  Team team_;
  int side_;
  int batch_;
  std::vector<Warp> warps_;
  int next_block_ = 0;
};

}  // namespace

void AssignTasks(Program& program, const std::vector<std::vector<int>>& phases, int batch) {
  TaskAssigner assigner(program, batch);
  for (const std::vector<int>& phase : phases) assigner.AddPhase(phase);
  assigner.Finish();
}

}  // namespace lamina::persistent
