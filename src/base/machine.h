// What this process may use of the machine, a container's limits included.
#pragma once

#include <cstdint>
#include <string>

namespace lamina {

int UsableCores();
std::string AllowedCores();  // As "0-3,8".
std::string HostName();
int64_t UsableMemory();
// From now on, this process counts only on its part of what so many share.
void ShareCores(int processes);
void ShareMemory(int processes);
int64_t PeakResidentBytes();

}  // namespace lamina
