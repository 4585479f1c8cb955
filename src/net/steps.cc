#include "net/steps.h"

#include <vector>

#include "base/parallel.h"
#include "net/neural_net.h"

namespace lamina {

void RunSteps(std::span<const Steps> all) {
  std::vector<const Steps*> persistent;
  std::vector<const Steps*> on_threads;
  for (const Steps& steps : all) {
    const NeuralNet& net = *steps.net;
    if (net.persistent() != nullptr) {
      persistent.push_back(&steps);
    } else if (net.plan().is_mlp && net.plan().options.streamed.empty() &&
               net.device().kind() == DeviceKind::kCpu) {
      on_threads.push_back(&steps);
    } else {
      steps.replay();
    }
  }
  PersistentNet::Run(persistent);
  // With too few nets for the threads, each in turn divides its own work among them.
  const int64_t count = std::ssize(on_threads);
  const int64_t cost = 2 * count > Threads() ? INT32_MAX : 0;
  ParallelEach(count, cost, [&](int64_t i) { on_threads[i]->replay(); });
}

}  // namespace lamina
