#include "formula/lower.h"

#include <algorithm>

#include "base/fail.h"
#include "formula/loops.h"
#include "formula/registers.h"

namespace lamina::formula {
namespace {

class Lowering {
 public:
  Lowering(const Domain& domain, const std::vector<Result>& results,
           const std::map<int, int>& stored, const Machine& machine, Schedule& schedule)
      : graph_(*results[0].value.graph),
        domain_(domain),
        results_(results),
        stored_(stored),
        schedule_(schedule),
        needed_(FindNeeded()),
        loops_(domain, Tensors(), LargestTotal(), machine) {
    program_.dtype = machine.dtype;
    program_.nest = loops_.nest();
  }

  Program Run() && {
    Analyse();
    // The elements of all results are written in one pass, so that the operands are read once.
    int passes = 0;
    int writing_pass = 0;
    for (const Result& result : results_) {
      const int before = facts_[result.value.id].passes_before;
      passes = std::max(passes, before + (HasElements(result) ? 1 : 0));
      if (HasElements(result)) writing_pass = std::max(writing_pass, before);
    }
    for (int pass = 0; pass < passes; ++pass) {
      for (int id = 0; id < graph_.size(); ++id) {
        if (needed_[id] && ReducesHere(id) && facts_[id].passes_before == pass + 1) {
          const bool sums = graph_[id].kind == Node::Kind::kSum;
          in_line_[id] = Combine(graph_[id].arguments[0], sums ? Function::kAdd : Function::kMax);
        }
      }
      for (const Result& result : results_) {
        if (pass == writing_pass && HasElements(result)) WriteElements(result);
      }
      EndPass();
    }
    for (const auto& [result, sum] : line_sums_) Write(*result, sum, Level::kLine);
    for (const Result& result : results_) {
      if (!HasElements(result)) Write(result, Compute(result.value.id), Level::kLine);
    }
    EndPass();
    return Finish();
  }

 private:
  using Level = Stage::Level;
  using Kind = Instruction::Kind;
  using Code = std::vector<Instruction>;

  struct Facts {
    Level level = Level::kOnce;  // How often the value changes.
    int passes_before = 0;       // Over the elements, until it is known.
  };

  int64_t LargestTotal() const {
    int64_t largest = 0;
    for (const Result& result : results_) {
      if (result.summed_to) largest = std::max(largest, RowOf(*result.summed_to).size());
    }
    return largest;
  }
  bool HasElements(const Result& result) const { return result.value.extents() == domain_.whole; }
  bool IsLoaded(int id) const {
    return graph_[id].kind == Node::Kind::kInput || stored_.contains(id);
  }
  bool ReducesHere(int id) const { return graph_[id].reduces() && !IsLoaded(id); }

  std::vector<bool> FindNeeded() const {
    std::vector<bool> needed(graph_.size());
    for (const Result& result : results_) needed[result.value.id] = true;
    for (int id = graph_.size(); id-- > 0;) {
      if (!needed[id] || IsLoaded(id)) continue;
      for (const int argument : graph_[id].arguments) needed[argument] = true;
    }
    return needed;
  }

  std::vector<Extents> Tensors() const {
    std::vector<Extents> tensors;
    for (int id = 0; id < graph_.size(); ++id) {
      if (needed_[id] && IsLoaded(id)) tensors.push_back(graph_[id].extents);
    }
    for (const Result& result : results_)
      tensors.push_back(result.summed_to.value_or(result.value.extents()));
    return tensors;
  }

  void Analyse() {
    facts_.resize(graph_.size());
    for (int id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      Facts& own = facts_[id];
      if (IsLoaded(id)) {
        if (node.batched() || RowOf(node.extents).size() > 1) own.level = Level::kLine;
        if (loops_.VariesInLine(node.extents)) own.level = Level::kElement;
        continue;
      }
      for (const int argument : node.arguments) {
        own.level = std::max(own.level, facts_[argument].level);
        own.passes_before = std::max(own.passes_before, facts_[argument].passes_before);
      }
      if (node.reduces()) own = {Level::kLine, own.passes_before + 1};
    }
  }

  // Returns the register that the instruction sets.
  int Emit(Level level, Instruction instruction) {
    instruction.to = program_.registers++;
    CodeOf(level).push_back(instruction);
    return instruction.to;
  }
  Code& CodeOf(Level level) { return code_[static_cast<int>(level)]; }

  // The register with a node's value. What changes with the element is computed again in each pass.
  int Compute(int id) {
    const Level level = facts_[id].level;
    std::map<int, int>& known = level == Level::kElement ? in_element_ : in_line_;
    if (const auto found = known.find(id); found != known.end()) return found->second;
    const Node& node = graph_[id];
    Instruction instruction{Kind::kFunction, node.function};
    if (IsLoaded(id)) {
      const int slot = stored_.contains(id) ? stored_.at(id) : static_cast<int>(node.payload);
      instruction = {.kind = schedule_.slots[slot].random ? Kind::kDraw : Kind::kLoad,
                     .operand = OperandOf(slot, node.extents)};
    } else if (node.kind == Node::Kind::kNumber) {
      instruction = {.kind = Kind::kNumber, .number = node.number()};
    } else if (node.kind == Node::Kind::kRealRows) {
      instruction = {Kind::kRealRows};
    } else if (node.kind == Node::Kind::kFunction) {
      std::ranges::transform(node.arguments, instruction.from.begin(), [&](int argument) {
        return level == Level::kElement ? ForElement(argument) : Compute(argument);
      });
    } else {
      return Compute(node.arguments[0]);
    }
    return known[id] = Emit(level, instruction);
  }

  int ForElement(int id) {
    const int value = Compute(id);
    if (facts_[id].level != Level::kLine) return value;
    if (!spread_.contains(value))
      spread_[value] = Emit(Level::kLine, {.kind = Kind::kSpread, .from = {value, -1, -1}});
    return spread_[value];
  }

  // Reduces a node over the line in this pass.
  int Combine(int id, Function function) {
    const int total = Emit(Level::kLine, {.kind = Kind::kNumber,
                                          .number = function == Function::kAdd ? 0 : -HUGE_VAL});
    const int term = ForElement(id);
    CodeOf(Level::kElement).push_back({Kind::kCombine, function, total, {term, -1, -1}});
    return total;
  }

  void WriteElements(const Result& result) {
    if (result.summed_to && !loops_.VariesInLine(*result.summed_to)) {
      line_sums_.emplace_back(&result, Combine(result.value.id, Function::kAdd));
    } else {
      Write(result, ForElement(result.value.id), Level::kElement);
    }
  }

  void Write(const Result& result, int value, Level level) {
    Instruction write{.kind = Kind::kStore, .from = {value, -1, -1}};
    if (result.summed_to) {
      Operand partials{static_cast<int>(schedule_.slots.size()), program_.dtype};
      const auto [shape, total] =
          loops_.PlaceSums(*result.summed_to, level == Level::kLine, partials);
      schedule_.slots.push_back({{shape, program_.dtype}});
      schedule_.sums.push_back({partials.slot, total, result.slot});
      write.kind = Kind::kAccumulate;
      write.operand = static_cast<int>(program_.operands.size());
      program_.operands.push_back(partials);
    } else {
      write.operand = OperandOf(result.slot, result.value.extents());
    }
    CodeOf(level).push_back(write);
  }

  int OperandOf(int slot, const Extents& extents) {
    std::vector<Operand>& operands = program_.operands;
    const auto found = std::ranges::find(operands, slot, &Operand::slot);
    if (found != operands.end()) return static_cast<int>(found - operands.begin());
    Operand& operand = operands.emplace_back(Operand{slot, schedule_.slots[slot].spec.dtype});
    operand.random = schedule_.slots[slot].random.value_or(Random(0));
    loops_.Place(extents, operand);
    return static_cast<int>(operands.size()) - 1;
  }

  void EndPass() {
    for (const Level level : {Level::kLine, Level::kElement})
      stages_.emplace_back(level, std::exchange(CodeOf(level), {}));
    in_element_.clear();
    spread_.clear();
  }

  Program Finish() {
    stages_.emplace(stages_.begin(), Level::kOnce, CodeOf(Level::kOnce));
    Code& all = program_.instructions;
    for (const auto& [level, code] : stages_) {
      const auto begin = static_cast<int>(all.size());
      all.insert(all.end(), code.begin(), code.end());
      if (!code.empty()) program_.stages.push_back({level, begin, static_cast<int>(all.size())});
    }
    if (program_.operands.size() > kMostOperands) {
      Fail("the formula reads and writes more than {} tensors; divide it among layers",
           kMostOperands);
    }
    AllocateRegisters(program_);
    return std::move(program_);
  }

  const Graph& graph_;
  const Domain& domain_;
  const std::vector<Result>& results_;
  const std::map<int, int>& stored_;
  Schedule& schedule_;
  std::vector<bool> needed_;
  Loops loops_;
  std::vector<Facts> facts_;

  Program program_;
  std::array<Code, 3> code_;  // Of each level, in the current pass.
  std::vector<std::pair<Level, Code>> stages_;
  std::map<int, int> in_line_, in_element_;  // The register of each node that has one.
  std::map<int, int> spread_;                // By register.
  std::vector<std::pair<const Result*, int>> line_sums_;
};

}  // namespace

void Lower(const Domain& domain, const std::vector<Result>& results,
           const std::map<int, int>& stored, const Machine& machine, Schedule& schedule) {
  schedule.programs.push_back(Lowering(domain, results, stored, machine, schedule).Run());
}

}  // namespace lamina::formula
