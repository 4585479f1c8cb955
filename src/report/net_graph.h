#pragma once

#include <string>

#include "net/plan.h"

namespace lamina {

// The net as it runs, from the top down: a box for each layer or fusion, with its shape and params.
// One `for_page` goes inside HTML, and shows only the first few hundred boxes.
std::string NetGraphSvg(const Plan& plan, bool for_page);

}  // namespace lamina
