// In the text, r0, r1, ... are the registers. For operand 0, p0 points to the line, x0 holds the
// packs that were loaded, and s0 the partial sums.
#include "backends/cuda/formula/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

namespace lamina::cuda {
namespace {

using formula::Instruction;

const char* TypeName(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
      return "double";
    case DType::kFloat16:
      return "Float16";
    case DType::kBFloat16:
      return "BFloat16";
    case DType::kInt32:
      return "int32_t";
    default:
      return "float";
  }
}

// Axes::Offset, as text.
std::string OffsetText(const formula::Axes& axes, int first, std::string_view index,
                       const formula::Axes::Numbers& strides) {
  std::string text = "0";
  for (int axis = first; axis < axes.rank; ++axis) {
    if (strides[axis] == 0) continue;
    text +=
        fmt::format(" + {} / {}{} * {}LL", index, axes.Count(axis + 1),
                    axis > first ? fmt::format(" % {}", axes.extents[axis]) : "", strides[axis]);
  }
  return text;
}

class SourceWriter {
 public:
  SourceWriter(const formula::Program& program, const LineMapping& mapping)
      : program_(program), nest_(program.nest), mapping_(mapping) {}

  std::string Write() && {
    Start();
    for (const formula::Stage& stage : program_.stages) {
      if (stage.level == Level::kOnce) Scalars(stage);
    }
    Put("for (int64_t row = first_row; row < end_row; ++row) {{");
    Put("const bool real = row < real_rows;");
    for (int o = 0; o < std::ssize(program_.operands); ++o) Point(o, "row");
    // All that a thread needs from memory is requested at once, and serves every pass.
    if (mapping_.tiles == 1) LoadAhead(0, static_cast<int>(program_.instructions.size()));
    for (const formula::Stage& stage : program_.stages) {
      if (stage.level == Level::kLine) Scalars(stage);
      if (stage.level == Level::kElement) Elements(stage);
    }
    Put("}}");
    StoreSums();
    Put("}}");
    return std::move(text_);
  }

 private:
  using Kind = Instruction::Kind;
  using Level = formula::Stage::Level;

  template <class... Args>
  void Put(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  // Calls `visit` on the instructions of that kind in [begin, end), with whether each is an
  // element's.
  template <class Visit>
  void ForEach(Kind kind, int begin, int end, const Visit& visit) const {
    for (const formula::Stage& stage : program_.stages) {
      for (int i = std::max(begin, stage.begin); i < std::min(end, stage.end); ++i) {
        if (program_.instructions[i].kind == kind)
          visit(program_.instructions[i], stage.level == Level::kElement);
      }
    }
  }
  template <class Visit>
  void ForEachSum(const Visit& visit) const {
    ForEach(Kind::kAccumulate, 0, INT32_MAX,
            [&](const Instruction& sum, bool of_elements) { visit(sum.operand, of_elements); });
  }

  void Start() {
    const int64_t columns = nest_.lines_in_row() * nest_.segments();
    Put("#include \"prelude.cuh\"\nusing R = {};", TypeName(program_.dtype));
    if (Has16Bits(program_)) text_ += kApproximateFunctions;
    Put("using Index = {};", std::max(nest_.length(), columns) < 1 << 30 ? "unsigned" : "int64_t");
    Put("constexpr int kPack = {}, kLanes = {}, kSpacing = {}, kChunks = {};", mapping_.pack,
        mapping_.lanes, mapping_.spacing, mapping_.chunks);
    Put("struct Arguments {{ int64_t rows, split_rows; const StepInfo* step; void* operands[{}]; "
        "}};",
        formula::kMostOperands);
    Put("extern \"C\" __global__ void __launch_bounds__({}) {}(const Arguments arguments) {{",
        mapping_.threads(), kFormulaKernelName);
    Put("AwaitPreviousKernel();");
    Put("const uint64_t task = uint64_t{{blockIdx.x}} * {} + threadIdx.x {};",
        mapping_.threads() / mapping_.lanes, mapping_.spacing > 1 ? "% kSpacing" : "/ kLanes");
    Put("const Index lane = threadIdx.x / kSpacing % kLanes, column = task % {};", columns);
    Put("const Index line = column / {0}, segment = column % {0};", nest_.segments());
    Put("const Index first = segment * {} + lane * kPack;", nest_.segment_length());
    Put("const int64_t split = task / {}, first_row = split * arguments.split_rows;", columns);
    Put("if (first_row >= arguments.rows) return;");
    Put("const int64_t end_row = min(first_row + arguments.split_rows, arguments.rows);");
    Put("const int64_t real_rows = {};",
        nest_.has_padding ? fmt::format("arguments.step->rows * {}", nest_.outer.extents[0])
                          : "arguments.rows");
    for (int r = 0; r < program_.registers; ++r) Put("R r{};", r);
    ForEachSum([&](int o, bool of_elements) {
      sums_.insert(o);
      Point(o, "split");
      if (!of_elements) Put("R s{} = 0;", o);
      if (of_elements && mapping_.tiles == 1) Put("Pack<R, kPack> s{}[kChunks] = {{}};", o);
    });
    ForEach(Kind::kDraw, 0, INT32_MAX, [&](const Instruction& draw, bool) {
      if (!draws_.insert(draw.operand).second) return;
      Put("const Random draws{0} = DrawsOf(Random((uint64_t)arguments.operands[{0}]), "
          "*arguments.step, {1});",
          draw.operand, program_.operands[draw.operand].row_size);
    });
  }

  // Sets p to the start of a line. For random numbers, it is an index.
  void Point(int o, std::string_view row) {
    if (sums_.contains(o) && row != "split") return;
    const formula::Operand& operand = program_.operands[o];
    const std::string start =
        draws_.contains(o) ? "0"
                           : fmt::format("({}*)arguments.operands[{}]", TypeName(operand.dtype), o);
    Put("const auto p{} = {} + {} * {}LL + {};", o, start, row, operand.outer[0],
        OffsetText(nest_.outer, 1, "line", operand.outer));
  }

  // The place of the pack that starts at element i, and the stride within it.
  std::string PackAt(int o) const {
    return fmt::format("p{} + {}", o, OffsetText(nest_.inner, 0, "i", program_.operands[o].inner));
  }
  int64_t StrideOf(int o) const { return program_.operands[o].inner[nest_.inner.rank - 1]; }

  // Opens a loop over the thread's packs in the tile, which "}}" closes.
  void ForChunks() {
    Put("#pragma unroll\nfor (int k = 0; k < kChunks; ++k) {{");
    Put("const Index i = first + {}k * kLanes * kPack;",
        mapping_.tiles > 1 ? "tile * (kChunks * kLanes * kPack) + " : "");
    const int64_t covered = mapping_.tiles * mapping_.chunks * mapping_.lanes * mapping_.pack;
    Put("if ({}) {{", covered * nest_.segments() == nest_.length()
                          ? "true"
                          : fmt::format("i < {}", nest_.length()));
  }

  // What is the same in each row, such as a param, is in the cache, and is loaded where it is used.
  bool IsLoadedAhead(int o) const { return program_.operands[o].outer[0] != 0; }

  void LoadAhead(int begin, int end) {
    std::set<int> operands;
    ForEach(Kind::kLoad, begin, end, [&](const Instruction& load, bool of_elements) {
      if (of_elements && IsLoadedAhead(load.operand)) operands.insert(load.operand);
    });
    for (const int o : operands)
      Put("Pack<{}, kPack> x{}[kChunks];", TypeName(program_.operands[o].dtype), o);
    ForChunks();
    for (const int o : operands) Put("x{}[k].Load({}, {});", o, PackAt(o), StrideOf(o));
    // With 16 bits, a thread that takes many rows computes for as long as it waits for memory.
    for (const int o : operands) {
      if (sums_.empty() || !Has16Bits(program_) || StrideOf(o) != 1) continue;
      Put("if (row + 1 < end_row) PrefetchToL2({} + {}LL);", PackAt(o),
          program_.operands[o].outer[0]);
    }
    Put("}}}}");
  }

  void Elements(const formula::Stage& stage) {
    const auto each = [&](Kind kind, const auto& visit) {
      ForEach(kind, stage.begin, stage.end,
              [&](const Instruction& own, bool) { visit(own.operand); });
    };
    const auto declare = [&](int o) {
      Put("Pack<{}, kPack> y{} = {{}};", TypeName(program_.operands[o].dtype), o);
    };
    const auto load = [&](int o) { Put("y{}.Load({}, {});", o, PackAt(o), StrideOf(o)); };
    const auto store = [&](int o) { Put("y{}.Store({}, {});", o, PackAt(o), StrideOf(o)); };
    // The partial sums of a line of several tiles do not fit in registers.
    const bool tiled = mapping_.tiles > 1;
    if (tiled) {
      Put("#pragma unroll 1\nfor (Index tile = 0; tile < {}; ++tile) {{", mapping_.tiles);
      LoadAhead(stage.begin, stage.end);
    }
    ForChunks();
    each(Kind::kStore, declare);
    each(Kind::kLoad, [&](int o) {
      if (IsLoadedAhead(o)) return Put("const auto& y{0} = x{0}[k];", o);
      declare(o);
      load(o);
    });
    each(Kind::kAccumulate, [&](int o) {
      if (!tiled) return Put("auto& y{0} = s{0}[k];", o);
      declare(o);
      Put("if (row > first_row)");
      load(o);
    });
    Put("#pragma unroll\nfor (int v = 0; v < kPack; ++v) {{");
    for (int i = stage.begin; i < stage.end; ++i) Statement(program_.instructions[i], true);
    Put("}}");
    each(Kind::kStore, store);
    if (tiled) each(Kind::kAccumulate, store);
    Put("}}}}{}", tiled ? "}" : "");
    ForEach(Kind::kCombine, stage.begin, stage.end, [&](const Instruction& combine, bool) {
      Put("r{0} = AcrossLanes<kLanes, kSpacing>(r{0}, [](R a, R b) -> R {{ return {1}; }});",
          combine.to, InfoOf(combine.function).text);
    });
  }

  void Scalars(const formula::Stage& stage) {
    for (int i = stage.begin; i < stage.end; ++i) Statement(program_.instructions[i], false);
  }

  void Statement(const Instruction& instruction, bool of_element) {
    const auto [kind, function, to, from, o, number] = instruction;
    switch (kind) {
      case Kind::kNumber:
        return Put("{}", NumberStatement(to, number));
      case Kind::kRealRows:
        return Put("r{} = real_rows / {};", to, nest_.outer.extents[0]);
      case Kind::kLoad:
        if (of_element) return Put("r{} = Widen(y{}.at[v]);", to, o);
        if (IsScalar(o))
          return Put("r{} = Widen(*({}*)arguments.operands[{}]);", to,
                     TypeName(program_.operands[o].dtype), o);
        return Put("r{} = Widen(*p{});", to, o);
      case Kind::kDraw:
        if (!of_element) return Put("r{0} = draws{1}.Uniform(p{1});", to, o);
        return Put("r{} = draws{}.Uniform({} + v * {});", to, o, PackAt(o), StrideOf(o));
      case Kind::kFunction:
        if (function == formula::Function::kSigmoid && StoresOnly16Bits())
          return Put("r{} = __fdividef(1, 1 + __expf(-r{}));", to, from[0]);
        [[fallthrough]];
      case Kind::kSpread:
        return Put("{}", CallStatement(to, function, from));
      case Kind::kCombine:
        return Put("{}", CallStatement(to, function, {to, from[0], -1}));
      case Kind::kStore:
        if (of_element) return Put("Narrow(y{}.at[v], real ? r{} : 0);", o, from[0]);
        return Put("if (lane == 0) Narrow(*p{}, real ? r{} : 0);", o, from[0]);
      case Kind::kAccumulate:
        if (of_element) return Put("y{}.at[v] += real ? r{} : 0;", o, from[0]);
        return Put("s{} += real ? r{} : 0;", o, from[0]);
    }
  }

  // The hardware's fast exponential and division are then far more accurate than the results.
  bool StoresOnly16Bits() const {
    return std::ranges::all_of(program_.instructions, [&](const Instruction& each) {
      return each.kind != Kind::kAccumulate &&
             (each.kind != Kind::kStore || SizeOf(program_.operands[each.operand].dtype) == 2);
    });
  }

  bool IsScalar(int o) const { return program_.operands[o].outer == formula::Axes::Numbers{}; }

  void StoreSums() {
    ForEachSum([&](int o, bool of_elements) {
      if (!of_elements)
        return Put("if (lane == 0) p{0}[segment * {1}] = s{0};", o, program_.operands[o].inner[0]);
      if (mapping_.tiles > 1) return;
      ForChunks();
      Put("s{}[k].Store({}, {});\n}}}}", o, PackAt(o), StrideOf(o));
    });
  }

  const formula::Program& program_;
  const formula::LoopNest& nest_;
  const LineMapping& mapping_;
  std::set<int> sums_, draws_;  // The operands of those kinds.
  std::string text_;
};

// The longest pack that is at most 16 bytes in the narrowest operand, and aligned in all.
int PackFor(const formula::Program& program) {
  const int last = program.nest.inner.rank - 1;
  int64_t narrowest = SizeOf(program.dtype);
  auto strides = static_cast<uint64_t>(program.nest.inner.extents[last]);
  for (const formula::Operand& operand : program.operands) {
    if (operand.inner[last] == 1) narrowest = std::min(narrowest, SizeOf(operand.dtype));
  }
  // An operand is dense, so where it has the last inner axis, its other strides are multiples of
  // it.
  strides |= 16 / narrowest;
  return 1 << std::countr_zero(strides);
}

}  // namespace

LineMapping::LineMapping(const formula::Program& program, bool aligned) {
  constexpr int64_t kMostLanes = 512;
  const formula::LoopNest& nest = program.nest;
  // Otherwise neighbouring threads take neighbouring lines, which are then contiguous.
  if (nest.inner_is_last && aligned) pack = PackFor(program);
  const int64_t packs = CeilDiv(nest.segment_length(), pack);
  // Enough loads in flight, and few enough registers. A long formula is bound by its arithmetic,
  // and unrolling it would only keep the compiler busy.
  constexpr size_t kLongProgram = 100;
  const int64_t most_chunks = program.instructions.size() > kLongProgram ? 1 : pack > 2 ? 4 : 8;
  if (nest.inner_is_last) {
    const int64_t wanted = std::max(CeilDiv(packs, most_chunks), std::min<int64_t>(packs, 32));
    lanes = static_cast<int>(std::min<int64_t>(std::bit_ceil<uint64_t>(wanted), kMostLanes));
  } else if (packs >= 4 * most_chunks) {
    spacing = 32;
    lanes = static_cast<int>(
        std::min<int64_t>(std::bit_floor<uint64_t>(packs / most_chunks), kMostLanes / spacing));
  }
  chunks = static_cast<int>(std::min(CeilDiv(packs, lanes), most_chunks));
  tiles = CeilDiv(packs, int64_t{lanes} * chunks);
}

std::string FormulaSource(const formula::Program& program, const LineMapping& mapping) {
  return SourceWriter(program, mapping).Write();
}

bool Has16Bits(const formula::Program& program) {
  return std::ranges::any_of(
      program.operands, [](const formula::Operand& operand) { return SizeOf(operand.dtype) == 2; });
}

std::string NumberStatement(int to, double number) {
  return fmt::format("r{} = __longlong_as_double({:#x}ULL);", to, std::bit_cast<uint64_t>(number));
}

std::string CallStatement(int to, formula::Function function, const std::array<int, 3>& from) {
  std::string arguments;
  for (int i = 0; i < InfoOf(function).arity; ++i)
    arguments += fmt::format("const R {} = r{}; ", "abc"[i], from[i]);
  return fmt::format("{{ {}r{} = {}; }}", arguments, to, InfoOf(function).text);
}

}  // namespace lamina::cuda
