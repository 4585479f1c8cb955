// Collects a program's instructions and matrices, and then divides the work among a team.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "persistent/program.h"

namespace lamina::persistent {

class Assembler {
 public:
  // What an instruction uses beside its output.
  struct Uses {
    std::vector<Matrix> reads{};
    std::vector<Matrix> writes{};
  };

  Assembler(Team team, int batch) : program_{team}, batch_(batch) {}

  int batch() const { return batch_; }
  Program& program() { return program_; }

  int side() const { return TileSide(program_.team.in_shared_memory); }
  int64_t FloatsOf(int64_t rows, int64_t width) const {
    return RoundUp(rows, side()) * RoundUp(width, side());
  }
  Matrix Allocate(int64_t rows, int64_t width);
  Matrix AllocateRow(int64_t width);
  int AllocateFloats(int64_t count);
  int AllocateGlobal(int64_t count);  // Even if the workspace is in shared memory.

  // Returns the instruction's index. Its output may be changed until Finish.
  int Append(Instruction::Kind kind, Instruction instruction, Uses uses);
  Output& OutputOf(int index) { return program_.instructions[index].output; }

  // Puts each instruction in the first phase that its operands allow, and cuts it into tasks.
  Program Finish() &&;

 private:
  std::vector<int> Phases() const;

  Program program_;
  int batch_;
  std::vector<Uses> uses_;
};

}  // namespace lamina::persistent
