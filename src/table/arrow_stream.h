// Reads tables through Apache Arrow's C stream interface, which needs none of Arrow's libraries.
#pragma once

#include <vector>

#include "table/frame.h"

namespace lamina {

// Takes over an ArrowArrayStream of record batches, and reads it to its end. The columns point into
// the producer's buffers. One of a nested or binary type gets a warning, and holds only nulls.
std::vector<Frame::NamedColumn> ReadArrowStream(void* stream);

}  // namespace lamina
