// The validation split.
#pragma once

#include <vector>

#include "lamina/data_reader.h"
#include "lamina/random.h"

namespace lamina {

// Marks `count` of the rows, at random.
std::vector<bool> PickHeldOut(int64_t rows, int64_t count, Random random);

// Moves the marked rows out of `data`, and returns them. Both parts keep their order.
Dataset HoldOut(Dataset& data, const std::vector<bool>& held);

// The numbers of the rows that are marked so.
std::vector<int64_t> RowsMarked(const std::vector<bool>& held, bool mark);

}  // namespace lamina
