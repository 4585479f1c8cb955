#pragma once

#include "lamina/error.h"

namespace lamina {

// Calls `work.operator()<value>()` for the one of `kValues` that is `value`.
template <auto... kValues, class Enum, class Work>
void DispatchEnum(Enum value, const Work& work) {
  if (!((value == kValues && (work.template operator()<kValues>(), true)) || ...))
    throw RunError("a kernel was given a function that it does not know");
}

}  // namespace lamina
