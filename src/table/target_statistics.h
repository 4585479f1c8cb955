// Target encoding: a category, or a pair of them, as its rows' mean target and their number.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "table/association.h"
#include "table/encoder.h"

namespace lamina {

// A column with fewer categories needs no more than its one-hot code.
inline constexpr int kFewestForStatistics = 17;

// Fills in the keys and values of `statistics`, which names its columns among the encoder's.
void FindStatistics(const TableEncoder& encoder, const TargetSignal& signal,
                    std::span<const int64_t> rows, FoundStatisticsProto& statistics);

// A training row must not see its own target, or the net would trust the statistics too much. So
// the rows are divided into folds, and each fold gets the statistics of the others.
OutOfFoldStatistics FindOutOfFoldStatistics(const TableData& data, const TableEncoder& encoder,
                                            const TargetSignal& signal,
                                            std::span<const int64_t> rows);

}  // namespace lamina
