#pragma once

#include "report/error_analysis.h"

namespace lamina {

// The confusion matrix and each class's scores, or the answers against the truth; and the worst
// mistakes.
std::string ErrorAnalysisHtml(const ErrorAnalysis& analysis, std::string_view phase);

}  // namespace lamina
