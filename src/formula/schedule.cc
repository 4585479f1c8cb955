#include "formula/schedule.h"

#include <algorithm>
#include <set>
#include <utility>

#include "formula/lower.h"

namespace lamina::formula {
namespace {

// A kernel computes all that it needs again, except for the reductions of other domains. Those are
// stored by a kernel of an earlier round.
class Scheduler {
 public:
  Scheduler(Graph& graph, std::vector<Slot> slots, const Machine& machine)
      : graph_(graph), machine_(machine), schedule_{std::move(slots)} {}

  Schedule Run(const std::vector<Result>& results) && {
    std::vector<Task> last;
    int rounds = 0;
    for (const Result& result : results) {
      last.push_back(TaskFor(result));
      rounds = std::max(rounds, last.back().round);
    }
    for (int round = 0; round < rounds; ++round) {
      std::vector<Task> tasks;
      for (const auto& [id, task] : temporaries_) {
        if (task.round == round) tasks.push_back(task);
      }
      AddKernels(std::move(tasks));
    }
    AddKernels(std::move(last));
    return std::move(schedule_);
  }

 private:
  struct Task {
    Result result;
    Domain domain;
    int round = 0;  // The first in which it can run.
  };

  // The reductions that a node is computed from. It looks inside those of the domain `through`.
  std::set<int> ReductionsUnder(int root, const std::optional<Domain>& through) const {
    std::vector<bool> needed(root + 1);
    needed[root] = true;
    std::set<int> found;
    for (int id = root; id >= 0; --id) {
      if (!needed[id]) continue;
      if (graph_[id].reduces() && DomainOf(graph_, graph_[id]) != through) {
        found.insert(id);
      } else {
        for (const int argument : graph_[id].arguments) needed[argument] = true;
      }
    }
    return found;
  }

  // On a GPU, a sum over the batch for each element of a long line gets its own kernel, since each
  // split would be one block's work.
  bool CanCompute(const Domain& domain, const Result& result) const {
    constexpr int64_t kLongestSummedLine = 16384;
    const Extents& extents = result.value.extents();
    if (domain.line == extents) return true;
    const bool is_long =
        RowOf(domain.whole).size() > kLongestSummedLine * RowOf(domain.line).size();
    if (is_long && result.summed_to && machine_.threads == 0) return false;
    return domain.whole == extents;
  }

  Task TaskFor(const Result& result) {
    const Extents& extents = result.value.extents();
    Task task{result, {extents, extents}};
    for (const int id : ReductionsUnder(result.value.id, std::nullopt)) {
      const Domain domain = DomainOf(graph_, graph_[id]);
      if (CanCompute(domain, result)) task.domain = domain;
    }
    for (const int id : ReductionsUnder(result.value.id, task.domain))
      task.round = std::max(task.round, Temporary(id).round + 1);
    return task;
  }

  const Task& Temporary(int id) {
    if (!temporaries_.contains(id)) {
      const Node& node = graph_[id];
      const int slot = static_cast<int>(schedule_.slots.size());
      const Shape shape = RowOf(node.extents).Batched(node.batched() ? machine_.batch : 1);
      schedule_.slots.push_back({{shape, machine_.dtype}});
      stored_[id] = slot;
      temporaries_.emplace(id, TaskFor({{&graph_, id}, slot}));
    }
    return temporaries_.at(id);
  }

  // A task with no reduction of its own joins any kernel whose loops fit it.
  void AddKernels(std::vector<Task> tasks) {
    std::ranges::stable_partition(tasks, [](const Task& task) { return task.domain.reduces(); });
    std::vector<std::pair<Domain, std::vector<Result>>> kernels;
    for (const Task& task : tasks) {
      auto kernel = std::ranges::find_if(kernels, [&](const auto& other) {
        const Domain& loops = other.first;
        return task.domain.reduces() ? loops == task.domain : CanCompute(loops, task.result);
      });
      if (kernel == kernels.end()) kernel = kernels.insert(kernel, {task.domain, {}});
      kernel->second.push_back(task.result);
    }
    for (const auto& [domain, results] : kernels)
      Lower(domain, results, ready_, machine_, schedule_);
    for (const Task& task : tasks) {
      if (const auto found = stored_.find(task.result.value.id); found != stored_.end())
        ready_.insert(*found);
    }
  }

  Graph& graph_;
  const Machine& machine_;
  Schedule schedule_;
  // By node: the reductions that are stored, their slots, and those of the rounds so far.
  std::map<int, Task> temporaries_;
  std::map<int, int> stored_, ready_;
};

}  // namespace

Schedule MakeSchedule(const std::vector<Result>& results, std::vector<Slot> slots,
                      const Machine& machine) {
  if (results.empty()) return {std::move(slots)};
  return Scheduler(*results[0].value.graph, std::move(slots), machine).Run(results);
}

}  // namespace lamina::formula
