// Free text as a bag of hashed words and character n-grams, weighted by TF-IDF.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "table/columns.h"

namespace lamina {

inline constexpr int kTextFeatures = 4096;  // Unless a job says otherwise.

// The features that are not zero, in rising order.
using SparseFeatures = std::vector<std::pair<int32_t, float>>;

// Gives `found` up to `width` features, and fewer for a small vocabulary. A feature that fewer than
// two of the rows have gets the weight 0.
void FindDocumentFrequencies(const Column& column, std::span<const int64_t> rows, int width,
                             FoundColumnProto& found);

// All texts that have any known term get features of the same L2 norm.
SparseFeatures HashText(std::string_view text, const FoundColumnProto& found);

}  // namespace lamina
