#include "persistent/assembler.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/align.h"
#include "persistent/tasks.h"

namespace lamina::persistent {

namespace {

int Take(int64_t& used, int64_t count) {
  // A program that is too large for its offsets is never run.
  return static_cast<int>(std::min<int64_t>(std::exchange(used, used + count), INT32_MAX));
}

}  // namespace

int Assembler::AllocateGlobal(int64_t count) {
  return Take(program_.global_floats, RoundUp(count, 32));
}

int Assembler::AllocateFloats(int64_t count) {
  return program_.team.in_shared_memory ? Take(program_.shared_floats, RoundUp(count, 4))
                                        : AllocateGlobal(count);
}

Matrix Assembler::Allocate(int64_t rows, int64_t width) {
  return {AllocateFloats(FloatsOf(rows, width)), static_cast<int>(FloatsOf(1, width))};
}

Matrix Assembler::AllocateRow(int64_t width) { return {AllocateFloats(RoundUp(width, side())), 0}; }

int Assembler::Append(Instruction::Kind kind, Instruction instruction, Uses uses) {
  instruction.kind = kind;
  program_.instructions.push_back(instruction);
  uses_.push_back(std::move(uses));
  return static_cast<int>(uses_.size()) - 1;
}

std::vector<int> Assembler::Phases() const {
  // For each matrix, the first phase in which it may be read, and the first in which it may change.
  std::map<int, int> readable;
  std::map<int, int> writable;
  std::vector<int> phases;
  for (size_t i = 0; i < uses_.size(); ++i) {
    const Instruction& instruction = program_.instructions[i];
    const Output& output = instruction.output;
    Uses uses = uses_[i];
    uses.reads.push_back({output.clip_factor});
    uses.writes.push_back(output.to);
    (output.kind == Output::Kind::kValue ? uses.writes : uses.reads)
        .push_back({output.derivatives});
    std::erase_if(uses.reads, [](Matrix matrix) { return !matrix.exists(); });
    std::erase_if(uses.writes, [](Matrix matrix) { return !matrix.exists(); });
    // Instructions of these kinds each write their own part of a matrix.
    const bool partial = instruction.kind == Instruction::Kind::kPlace ||
                         instruction.kind == Instruction::Kind::kSumSquares;
    int phase = 0;
    for (const Matrix read : uses.reads) phase = std::max(phase, readable[read.offset]);
    for (const Matrix written : uses.writes)
      phase = std::max(phase, partial ? 0 : writable[written.offset]);
    const auto delay = [&](int& first) { first = std::max(first, phase + 1); };
    for (const Matrix read : uses.reads) delay(writable[read.offset]);
    for (const Matrix written : uses.writes) {
      delay(readable[written.offset]);
      delay(writable[written.offset]);
    }
    phases.push_back(phase);
  }
  return phases;
}

Program Assembler::Finish() && {
  const std::vector<int> phase_of = Phases();
  std::vector<std::vector<int>> phases(phase_of.empty() ? 1 : std::ranges::max(phase_of) + 1);
  std::set<int> updated;
  for (const Instruction& instruction : program_.instructions) {
    if (instruction.output.kind == Output::Kind::kUpdate)
      updated.insert(instruction.output.to.offset);
  }
  for (int i = 0; i < std::ssize(phase_of); ++i) {
    // An update or a metric goes last, where it holds nothing up, unless a param changes there.
    const Output& output = program_.instructions[i].output;
    const auto is_updated = [&](Matrix read) { return updated.contains(read.offset); };
    const bool is_last =
        output.kind == Output::Kind::kUpdate || (!output.to.exists() && uses_[i].writes.empty() &&
                                                 std::ranges::none_of(uses_[i].reads, is_updated));
    (is_last ? phases.back() : phases[phase_of[i]]).push_back(i);
  }
  AssignTasks(program_, phases, batch_);
  return std::move(program_);
}

}  // namespace lamina::persistent
