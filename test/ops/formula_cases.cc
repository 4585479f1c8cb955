// Random cases of the ops that formulas run.
#include <gtest/gtest.h>

#include "formula/gradient.h"
#include "formula/schedule.h"
#include "layers/formula/bound_formula.h"
#include "ops/formula.h"
#include "ops/kernel_trial.h"

namespace lamina::test {
namespace {

// The output and both gradients, in one kernel. No kink is near enough for rounding to cross it.
void FormulaCase(KernelTrial& t) {
  const std::vector<std::string> expressions{"x * sigmoid(w * x) * (uniform < 0.75)",
                                             "erf(x) * y + w", "x * rsqrt(1 + mean(x * x, -1)) * w",
                                             "(x - mean(x, 1)) * w + y"};
  const std::vector<Shape> rows{{1, 1},    {3, 5},    {4, 8},   {2, 72},
                                {1, 1030}, {1, 4096}, {520, 2}, {1, 8200}};
  const Shape& row = rows[t.Draw(0, std::ssize(rows) - 1)];
  const std::vector<Shape> params{{}, {row[1]}, {row[0], 1}, row};
  const Shape& param = params[t.Draw(0, 3)];
  const std::vector<FormulaPart> parts{{{.expression = expressions[t.Draw(0, 3)],
                                         .inputs = {"x", "y"},
                                         .params = {{"w", param, 0}},
                                         .draws = Formula::Draws{Random(5), row}},
                                        {{0}, {1}}}};
  BoundFormula bound(parts, {row, {}});
  const int64_t batch = t.Draw(1, row.size() < 100 ? 90 : 9);
  std::vector<Blob> blobs{t.Values(row.Batched(batch)),
                          t.Whole({batch}, 3),
                          t.Master(param),
                          {},
                          t.Values(row.Batched(batch)),
                          t.Values(row.Batched(batch)),
                          {}};
  std::vector<formula::Slot> slots;
  slots.reserve(blobs.size());
  for (const Blob& blob : blobs) slots.push_back({blob.spec()});
  slots[3].random = bound.draws[0];

  const std::vector<formula::Value> gradients =
      Gradients(bound.result, bound.sources[0], {bound.sources[0], bound.params[0]});
  formula::Machine machine{blobs[2].dtype(), batch};
  machine.elements_at_once = row.size() * t.Draw(1, 5);
  const formula::Schedule schedule = MakeSchedule(
      {{bound.result, 4}, {gradients[0], 5}, {gradients[1], 6, bound.params[0].extents()}}, slots,
      machine);
  ASSERT_EQ(schedule.programs.size(), 1);
  blobs.push_back(t.Master(schedule.slots.back().spec.shape));
  t.Run(FormulaOp{schedule.programs[0], blobs, t.Step(batch, 0)});
}

}  // namespace

void AddFormulaCases(std::map<std::string, KernelCase>& cases) {
  cases[FormulaOp::kName] = {FormulaCase};
  cases[AddToMetricOp::kName] = {[](KernelTrial& t) {
    t.Run(AddToMetricOp{t.Master({t.Draw(1, 3000)}, 0, 1), 7, t.Step(9), t.NewMetric()});
  }};
}

}  // namespace lamina::test
