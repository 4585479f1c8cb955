#pragma once

#include <functional>
#include <string_view>

#include "lamina/predictor.h"

namespace lamina {

// A first column that says which row is which. With no name, there is none.
struct IdColumn {
  std::string name;
  std::vector<std::string> values;
};

// Hands `write` a header and then a line for each row, in pieces. A classifier's columns are
// `prediction,p_<class>,...`; another model's are `prediction`, or `prediction_0,...`.
void WritePredictionsCsv(const Predictor& predictor, const Blob& predictions, const IdColumn& ids,
                         const std::function<void(std::string_view)>& write);

}  // namespace lamina
