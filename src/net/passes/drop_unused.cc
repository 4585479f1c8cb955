#include <algorithm>

#include "net/plan.h"

namespace lamina {

void DropUnused(Plan& plan) {
  std::vector<bool> read(plan.tensors.size());
  for (const int result : plan.results) read[result] = true;
  for (auto node = plan.nodes.rbegin(); node != plan.nodes.rend(); ++node) {
    const bool needed =
        !node->declared.metrics.empty() || node->spec->role == Role::kLoss ||
        node->spec->role == Role::kOutput ||
        std::any_of(node->outputs.begin(), node->outputs.end(), [&](int t) { return read[t]; });
    if (!needed) node->state = Node::State::kUnused;
    for (const int source : node->sources) read[source] = read[source] || needed;
  }
}

}  // namespace lamina
