#include "formula/registers.h"

#include <algorithm>

#include "base/fail.h"

namespace lamina::formula {
namespace {

// For each value, the instruction after which it is dead. A loop needs what it got from outside
// until its end.
std::vector<int> LastUses(const Program& program) {
  const int end = static_cast<int>(program.instructions.size());
  std::vector<int> last(program.registers);
  std::vector<const Stage*> home(program.registers);
  for (const Stage& stage : program.stages) {
    for (int i = stage.begin; i < stage.end; ++i) {
      const auto use = [&](int value) {
        if (value < 0) return;
        if (home[value] == nullptr) home[value] = &stage;
        const int in_loop = home[value]->level == Stage::Level::kOnce ? end : stage.end - 1;
        last[value] = std::max(last[value], home[value] == &stage ? i : in_loop);
      };
      std::ranges::for_each(program.instructions[i].from, use);
      use(program.instructions[i].to);
    }
  }
  return last;
}

}  // namespace

void AllocateRegisters(Program& program) {
  const std::vector<int> last = LastUses(program);
  std::vector<int> assigned(program.registers, -1);
  std::vector<int> busy_until;
  for (int i = 0; i < std::ssize(program.instructions); ++i) {
    const auto rename = [&](int& value) {
      if (value < 0) return;
      if (assigned[value] < 0) {
        auto free = std::ranges::find_if(busy_until, [&](int until) { return until < i; });
        if (free == busy_until.end()) free = busy_until.insert(free, 0);
        *free = last[value];
        assigned[value] = static_cast<int>(free - busy_until.begin());
      }
      value = assigned[value];
    };
    std::ranges::for_each(program.instructions[i].from, rename);
    rename(program.instructions[i].to);
  }
  program.registers = static_cast<int>(busy_until.size());
  if (program.registers > kMostRegisters) {
    Fail("the formula holds more than {} values at once; divide it among layers", kMostRegisters);
  }
}

}  // namespace lamina::formula
