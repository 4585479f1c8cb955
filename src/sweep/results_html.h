#pragma once

#include <string>

#include "sweep/sweep.h"

namespace lamina::sweep {

// The ranking, the effect of each variable, and the curves of the best settings.
std::string ReportPage(const Result& result, const Journal& journal);

}  // namespace lamina::sweep
