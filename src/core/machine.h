// What this process may use of the machine, a container's limits included.
#pragma once

#include <cstdint>

namespace lamina {

int UsableCores();
int64_t UsableMemory();
int64_t PeakResidentBytes();

}  // namespace lamina
