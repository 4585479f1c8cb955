#pragma once

#include <functional>
#include <string>

namespace lamina::cuda {

// What `compile` gave for this key before, or else what it gives now. The entries are files in
// $XDG_CACHE_HOME/lamina/kernels. One that is damaged, or cannot be written, only costs a compile.
std::string CachedOnDisk(const std::string& key, const std::function<std::string()>& compile);

}  // namespace lamina::cuda
