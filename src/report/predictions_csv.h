#pragma once

#include <functional>
#include <string_view>

#include "lamina/predictor.h"

namespace lamina {

// Hands `write` a header and then a line for each row, in pieces. A classifier's columns are
// `prediction,p_<class>,...`; another model's are `prediction`, or `prediction_0,...`.
void WritePredictionsCsv(const Predictor& predictor, const Blob& predictions,
                         const std::function<void(std::string_view)>& write);

}  // namespace lamina
