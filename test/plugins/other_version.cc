#include "lamina/version.h"

namespace lamina {
class Registry;
}

extern "C" [[gnu::visibility("default")]] int LaminaPlugin(int, lamina::Registry*) {
  return LAMINA_ABI_VERSION + 1;
}
