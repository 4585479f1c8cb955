// The validation split.
#pragma once

#include <span>
#include <vector>

#include "lamina/data_reader.h"
#include "lamina/random.h"

namespace lamina {

// Marks `count` of the rows, at random.
std::vector<bool> PickHeldOut(int64_t rows, int64_t count, Random random);

// Deals the rows out to `folds` folds, at random, and marks those of one. Each class is shared out
// as evenly as it can be. `classes` has that of each row, or is empty.
std::vector<bool> PickFold(int64_t rows, std::span<const int64_t> classes, int folds, int fold,
                           Random random);
inline int64_t RowsInFold(int64_t rows, int folds, int fold) {
  return (rows - fold + folds - 1) / folds;
}

// Moves the marked rows out of `data`, and returns them. Both parts keep their order.
Dataset HoldOut(Dataset& data, const std::vector<bool>& held);

// The numbers of the rows that are marked so.
std::vector<int64_t> RowsMarked(const std::vector<bool>& held, bool mark);

}  // namespace lamina
