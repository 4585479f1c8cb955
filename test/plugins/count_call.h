#pragma once

#include <fstream>
#include <string>

// Adds a byte to <name>.calls in the working folder, so that a test can count the host's calls.
inline void CountCall(const std::string& name) {
  std::ofstream(name + ".calls", std::ios::app) << '.';
}
