#include "train/resume_table.h"

#include <algorithm>

#include "base/log.h"
#include "job/net_spec.h"
#include "job/table_inputs.h"
#include "lamina/error.h"
#include "model/model_file.h"
#include "table/cells.h"

namespace lamina {
namespace {

// All the checkpoints of a run have the same, so any that is whole will do.
std::optional<TableFindingsProto> FindingsIn(const std::filesystem::path& workspace) {
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(workspace / "checkpoint", none)) {
    try {
      const ModelFile checkpoint = ReadModel(entry.path());
      if (const TableProto* table = TableOf(checkpoint.job.proto())) return table->found();
    } catch (const Error&) {
      continue;  // Resuming names it, if it comes to that one.
    }
  }
  return std::nullopt;
}

}  // namespace

Job ResumingEarlierTable(Job job, const std::filesystem::path& workspace) {
  const auto learns_table = [](const LayerProto& layer) {
    return layer.type() == kTableInput && InNet(layer, Phase::kTrain) &&
           !layer.table_conf().has_found();
  };
  auto& layers = *job.proto().mutable_neuralnet()->mutable_layer();
  if (std::ranges::count_if(layers, learns_table) != 1) return job;
  const std::optional<TableFindingsProto> found = FindingsIn(workspace);
  if (!found || found->rules() >= kReadingRules) return job;
  *std::ranges::find_if(layers, learns_table)->mutable_table_conf()->mutable_found() = *found;
  Note("the table is read by the earlier rules under which this run began");
  return job;
}

}  // namespace lamina
