// Turns the results that share a loop nest into the instructions of one kernel.
#pragma once

#include <map>
#include <vector>

#include "formula/schedule.h"

namespace lamina::formula {

// What a kernel loops over. Its reductions all take `whole` to `line`; with none, the two are
// equal.
struct Domain {
  Extents whole, line;

  bool reduces() const { return whole != line; }
  bool operator==(const Domain&) const = default;
};

// The domain that a reduction needs.
inline Domain DomainOf(const Graph& graph, const Node& reduction) {
  return {graph[reduction.arguments[0]].extents, reduction.extents};
}

// Each result has one of the domain's two extents. `stored` has, by node, the slot of each
// reduction with another domain. It adds the program to `schedule`, with any partial sums.
void Lower(const Domain& domain, const std::vector<Result>& results,
           const std::map<int, int>& stored, const Machine& machine, Schedule& schedule);

}  // namespace lamina::formula
