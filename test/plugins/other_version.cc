#include "lamina/version.h"

extern "C" [[gnu::visibility("default")]] int LaminaPlugin(int, void*) {
  return LAMINA_ABI_VERSION + 1;
}
