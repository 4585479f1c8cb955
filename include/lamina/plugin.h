// Makes a shared library a plugin: loading it runs its LAMINA_REGISTER blocks. The CUDA back end is
// loaded in the same way.
#pragma once

#include "lamina/data_reader.h"
#include "lamina/error.h"
#include "lamina/initializer.h"
#include "lamina/layer.h"
#include "lamina/registry.h"
#include "lamina/schedule.h"
#include "lamina/updater.h"
#include "lamina/version.h"

// Returns the ABI version that the plugin was built for, and registers only if it is the host's.
extern "C" [[gnu::used, gnu::visibility("default")]] inline int LaminaPlugin(
    int host_abi, lamina::Registry* registry) {
  if (host_abi == LAMINA_ABI_VERSION) lamina::RegisterLinked(*registry);
  return LAMINA_ABI_VERSION;
}
