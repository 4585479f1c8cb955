// libFuzzer's entry. LAMINA_FUZZ names the target; scripts/fuzz.sh runs each in turn.
#include <cstdlib>

#include "fuzz/targets.h"
#include "lamina/device.h"
#include "lamina/error.h"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes,
                                      size_t count) {  // NOLINT(readability-identifier-naming)
  static const auto& target = lamina::test::FuzzTargets().at(std::getenv("LAMINA_FUZZ"));
  lamina::SetThreads(1);
  try {
    target({bytes, count});
  } catch (const lamina::RunError&) {
    throw;  // Bad input is the user's mistake, and never a failed run.
  } catch (const lamina::Error&) {
    return 0;
  }
  return 0;
}
