#pragma once

#include <string>

#include "lamina/blob.h"

namespace lamina {

// Throws Error, naming the row and the column, unless each element is a whole number that int32 can
// hold. `first` is the number of the blob's first row.
void RequireIntegers(const Blob& rows, int64_t first, const std::string& name);

}  // namespace lamina
