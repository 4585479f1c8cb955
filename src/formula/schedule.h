// Divides the work for some values of a graph among as few kernels as their reductions allow.
#pragma once

#include <optional>
#include <vector>

#include "formula/program.h"
#include "lamina/blob.h"

namespace lamina::formula {

// A blob that the kernels use, or a stream of random numbers. An input's index is its slot.
struct Slot {
  BlobSpec spec;
  std::optional<Random> random{};
};

// A value to compute, and the slot that gets it.
struct Result {
  Value value;
  int slot;
  // If set, the slot gets the sum over the batch, and over the axes in which these have 1.
  std::optional<Extents> summed_to{};
};

struct Machine {
  DType dtype = DType::kFloat32;  // Of the arithmetic.
  int64_t batch = 1;
  bool has_padding = true;
  // The axes from the slowest to the fastest in memory, which holds for every slot.
  std::array<int, kAxes> order{0, 1, 2, 3, 4, 5, 6, 7};
  // A CPU's threads; or else the elements that a GPU needs at once to be busy.
  int threads = 0;
  int64_t elements_at_once = 0;
};

// What is left to do for a summed result: add up a slot of partial sums.
struct FinalSum {
  int partials;
  Shape shape;  // Of the total, with as many axes as the partial sums have.
  int slot;
};

struct Schedule {
  std::vector<Slot> slots;  // The caller's, and then scratch.
  size_t first_scratch = slots.size();
  std::vector<Program> programs{};
  std::vector<FinalSum> sums{};
};

Schedule MakeSchedule(const std::vector<Result>& results, std::vector<Slot> slots,
                      const Machine& machine);

}  // namespace lamina::formula
