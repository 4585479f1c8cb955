#include "ops/kernel.h"

namespace lamina {

const Blob& NoBlob() {
  static const auto* const kNone = new Blob;
  return *kNone;
}

}  // namespace lamina
