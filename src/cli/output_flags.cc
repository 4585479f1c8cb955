#include "cli/output_flags.h"

#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/log.h"
#include "job/table_inputs.h"
#include "table/cells.h"

namespace lamina::cli {
namespace {

// A net learns a table's target standardised, and only its loss stands for the target itself.
void WarnOfStandardisedUnits(const ModelRunner& model, const ModelRunner::Output& output) {
  const TableProto* table = TableOf(model.job().proto());
  if (table == nullptr || output.is_regression()) return;
  const FoundColumnProto& target = table->found().target();
  if (std::ranges::count(model.input_names(), output.name) > 0) {
    Note("layer \"{}\" gives the columns as the net sees them, standardised and encoded",
         output.name);
  } else if (table->found().has_target() && target.kind() == NUMBER && output.row.size() == 1 &&
             output.kind == Prediction::Kind::kValues) {
    Warn(
        "layer \"{}\" gives standardised units, not those of {}; for those, multiply by {:.9g} and "
        "add {:.9g}",
        output.name, Shown(target.name()), ScaleOf(target), OffsetOf(target));
  }
}

}  // namespace

void OutputFlags::Declare(Arguments& arguments) {
  arguments.Optional("--layer", "NAME", layer,
                     "Give this layer's output in place of the prediction");
  arguments.Flag("--all-outputs", all, "Give every output of a model that has several heads");
}

ModelRunner::Heads OutputFlags::heads() const {
  if (all && !layer.empty()) Fail("--layer and --all-outputs cannot go together");
  return all ? ModelRunner::Heads::kAll : ModelRunner::Heads::kFirst;
}

void OutputFlags::Describe(const ModelRunner& model, size_t given) const {
  std::vector<std::string> names;
  for (const ModelRunner::Output& output : model.outputs()) names.push_back(output.name);
  if (layer.empty() && !model.outputs_are_listed()) names = HeadsOf(model.job());
  if (names.size() > given) {
    Note("this is the output \"{}\", the first of {}, without \"{}\"; --all-outputs gives them all",
         names[0], names.size(), fmt::join(std::span(names).subspan(1), "\" and \""));
  }
  for (size_t i = 0; i < given; ++i) WarnOfStandardisedUnits(model, model.outputs()[i]);
}

}  // namespace lamina::cli
