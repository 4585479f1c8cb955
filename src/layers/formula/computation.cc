#include "layers/formula/computation.h"

#include <algorithm>
#include <span>

#include "base/align.h"
#include "base/fail.h"
#include "base/text.h"
#include "layers/built_in.h"
#include "layers/formula/export.h"
#include "ops/formula.h"
#include "runtime/gpu_device.h"

namespace lamina {
namespace {

std::vector<FormulaPart> AsOnlyPart(Formula formula, const SetupContext& net) {
  net.ExpectSources(static_cast<int>(formula.inputs.size()));
  std::vector<FormulaPart> parts{{std::move(formula), {}}};
  for (int i = 0; i < net.num_sources(); ++i) parts[0].sources.push_back({i});
  return parts;
}

std::vector<Shape> SourceRows(SetupContext& net) {
  std::vector<Shape> rows;
  for (int i = 0; i < net.num_sources(); ++i) {
    net.KeepSourcePrecision(i);
    const Shape& shape = net.source(i).shape;
    if (shape[0] != net.source(0).shape[0])
      Fail("its sources have {} and {} rows; they must be as many", net.source(0).shape[0],
           shape[0]);
    rows.push_back(shape.Row());
  }
  return rows;
}

formula::Machine MachineOf(const SetupContext& net) {
  constexpr int64_t kElementsForEachMultiprocessor = 8192;
  formula::Machine machine{MasterType(net.dtype()), net.source(0).shape[0], net.has_padding()};
  if (net.device().kind() == DeviceKind::kCpu) {
    machine.threads = Threads();
  } else {
    machine.elements_at_once =
        SpecOf(net.device()).multiprocessors * kElementsForEachMultiprocessor;
  }
  return machine;
}

int64_t ScratchBytes(const formula::Schedule& schedule) {
  int64_t bytes = 0;
  for (const formula::Slot& slot : std::span(schedule.slots).subspan(schedule.first_scratch))
    bytes += Aligned(slot.spec.bytes());
  return bytes;
}

}  // namespace

FormulaComputation::FormulaComputation(Formula formula, SetupContext& net)
    : FormulaComputation(AsOnlyPart(std::move(formula), net), net, std::nullopt) {}

FormulaComputation::FormulaComputation(std::vector<FormulaPart> parts, SetupContext& net,
                                       std::optional<Layout> layout)
    : parts_(std::move(parts)), bound_(parts_, SourceRows(net)), machine_(MachineOf(net)) {
  ChooseLayout(net, layout);
  for (int i = 0; i < net.num_sources(); ++i) inputs_.push_back({net.source(i)});
  for (const FormulaPart& part : parts_) {
    for (const Formula::Param& param : part.formula.params) {
      AddFullPrecisionParam(net, param.name, param.shape, DefaultInit::Constant(param.initial));
      inputs_.push_back({{param.shape, machine_.dtype}});
    }
  }
  for (const Formula::Table* table : bound_.tables) {
    tables_.emplace_back(table->values);
    inputs_.push_back({{table->shape, DType::kFloat64}});
  }
  for (const Random random : bound_.draws) inputs_.push_back({{{}, machine_.dtype}, random});

  PlanForward(net);
  if (net.phase() == Phase::kTrain) PlanBackward(net);
  net.AddScratch({{std::max(ScratchBytes(forward_), ScratchBytes(backward_))}, DType::kUInt8});
  net.GradientReads(Reads::kSources);
}

void FormulaComputation::ChooseLayout(SetupContext& net, std::optional<Layout> layout) {
  if (!layout) {
    const bool keeps = net.KeepLayout() == Layout::kChannelsLast && SuitsChannelsLast(net);
    layout = keeps ? Layout::kChannelsLast : Layout::kPlanar;
  }
  net.UseLayouts(*layout, *layout);
  if (*layout == Layout::kPlanar) return;
  auto* const channels = machine_.order.end() - bound_.result.node().rank;
  std::rotate(channels, channels + last().channel_axes.value_or(1), machine_.order.end());
}

// Every operand must then lie in the order of the output. A reduction over the pixels alone is
// faster on planar images.
bool FormulaComputation::SuitsChannelsLast(const SetupContext& net) const {
  if (is_loss() || (last().has_views() && !last().channel_axes)) return false;
  const int rank = bound_.result.node().rank;
  if (rank != bound_.sources[0].node().rank) return false;
  for (int i = 0; i < net.num_sources(); ++i) {
    const bool is_image = bound_.sources[i].node().rank == rank && IsFloating(net.source(i).dtype);
    if (!is_image && bound_.sources[i].row().size() > 1) return false;
  }
  const auto pixels = [&](const formula::Extents& extents) {
    return formula::RowOf(extents, rank - last().channel_axes.value_or(1)).size();
  };
  const auto channels = [&](const formula::Extents& extents) {
    return formula::RowOf(extents).size() / pixels(extents);
  };
  for (int id = 0; id < bound_.graph.size(); ++id) {
    const formula::Node& node = bound_.graph[id];
    if (node.reduces() &&
        channels(node.extents) == channels(bound_.graph[node.arguments[0]].extents))
      return false;
    if (node.kind == formula::Node::Kind::kInput && !node.batched() && channels(node.extents) > 1 &&
        pixels(node.extents) > 1)
      return false;
  }
  return true;
}

void FormulaComputation::PlanForward(SetupContext& net) {
  const Formula& own = last();
  std::vector<formula::Slot> slots = inputs_;
  std::vector<formula::Result> results;
  has_output_ = !is_loss() || !own.output.empty();
  slots.push_back({{{}, net.dtype()}});
  if (has_output_) {
    const formula::Value output = is_loss() ? bound_.names.at(own.output) : bound_.result;
    const Shape shape = own.output_view.value_or(output.row()).Batched(machine_.batch);
    const bool unchanged = output.id == bound_.sources[0].id && net.num_sources() == 1 &&
                           net.source(0).dtype == net.dtype() && bound_.params.empty();
    unchanged ? net.AddView(0, shape) : net.AddOutput(shape);
    if (!unchanged) results.push_back({output, bound_.input_count()});
  }
  for (const std::string& name : own.metrics) {
    const formula::Value value = name == own.metrics[0] ? bound_.result : bound_.names.at(name);
    net.AddMetric(name);
    metric_row_sizes_.push_back(value.row().size());
    results.push_back({value, static_cast<int>(slots.size()), formula::ExtentsOf({}, false)});
    slots.push_back({});
  }
  forward_ = MakeSchedule(results, std::move(slots), machine_);
}

void FormulaComputation::PlanBackward(SetupContext& net) {
  std::vector<formula::Value> inputs = bound_.sources;
  inputs.insert(inputs.end(), bound_.params.begin(), bound_.params.end());
  const std::vector<formula::Value> gradients = bound_.Gradients(is_loss());

  std::vector<formula::Slot> slots = inputs_;
  slots.push_back({{{}, net.dtype()}});
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int slot = static_cast<int>(slots.size());
    slots.push_back(inputs_[i]);
    if (i >= bound_.sources.size()) {
      gradients_.push_back({gradients[i], slot, inputs[i].extents()});
    } else if (IsFloating(inputs_[i].spec.dtype)) {
      gradients_.push_back({gradients[i], slot});
    }
  }
  backward_ = MakeSchedule(gradients_, std::move(slots), machine_);
}

std::vector<Blob> FormulaComputation::Inputs(const Pass& pass) {
  std::vector<Blob> blobs;
  blobs.reserve(std::max(forward_.slots.size(), backward_.slots.size()));
  for (int i = 0; i < pass.num_sources(); ++i) blobs.push_back(pass.source(i));
  for (int i = 0; i < std::ssize(bound_.params); ++i) blobs.push_back(pass.param(i));
  for (DeviceConstant& table : tables_) blobs.push_back(table.BlobOn(pass.device()));
  blobs.resize(bound_.input_count());
  return blobs;
}

void FormulaComputation::Run(const formula::Schedule& schedule, std::vector<Blob>& blobs,
                             const Pass& pass) const {
  blobs.resize(schedule.first_scratch);
  int64_t offset = 0;
  for (const formula::Slot& slot : std::span(schedule.slots).subspan(schedule.first_scratch)) {
    blobs.push_back(pass.buffer(0).View(slot.spec, offset));
    offset += Aligned(slot.spec.bytes());
  }
  for (const formula::Program& program : schedule.programs)
    RunOp(FormulaOp{program, blobs, pass.step()});
}

void FormulaComputation::Forward(const Pass& pass) {
  std::vector<Blob> blobs = Inputs(pass);
  if (has_output_) blobs.push_back(pass.output(0));
  Run(forward_, blobs, pass);
  for (const formula::FinalSum& sum : forward_.sums) {
    const int metric = sum.slot - bound_.input_count() - 1;
    RunOp(AddToMetricOp{blobs[sum.partials], metric_row_sizes_[metric], pass.step(),
                        pass.metric(metric)});
  }
}

void FormulaComputation::Backward(const Pass& pass) {
  const int first_source = bound_.input_count() + 1;
  const int first_param = first_source + pass.num_sources();
  // Only now is it known which gradients are wanted. The scratch is what all of them need.
  if (!std::exchange(pruned_, true)) {
    std::erase_if(gradients_, [&](const formula::Result& gradient) {
      return !(gradient.summed_to ? pass.wants_param_grad(gradient.slot - first_param)
                                  : pass.wants_source_grad(gradient.slot - first_source));
    });
    const auto given = std::span(backward_.slots).first(backward_.first_scratch);
    formula::Schedule fewer = MakeSchedule(gradients_, {given.begin(), given.end()}, machine_);
    if (ScratchBytes(fewer) <= pass.buffer(0).bytes()) backward_ = std::move(fewer);
  }
  std::vector<Blob> blobs = Inputs(pass);
  blobs.push_back(is_loss() ? Blob() : pass.output_grad(0));
  for (int i = 0; i < pass.num_sources(); ++i)
    blobs.push_back(IsFloating(inputs_[i].spec.dtype) ? pass.source_grad(i) : Blob());
  Run(backward_, blobs, pass);
  for (const formula::FinalSum& sum : backward_.sums) {
    ops::Reduce(ops::Reduction::kSum, blobs[sum.partials],
                pass.param_grad(sum.slot - first_param).Reshaped(sum.shape));
  }
}

Exportable::Values FormulaComputation::Export(GraphBuilder& graph,
                                              const Exportable::Context& layer) const {
  Exportable::Context with_floats = layer;
  for (size_t i = 0; i < layer.sources.size(); ++i) {
    if (!IsFloating(inputs_[i].spec.dtype))
      with_floats.sources[i] = graph.Cast(layer.sources[i], DType::kFloat32);
  }
  return {ExportFormula(bound_, graph, with_floats)};
}

}  // namespace lamina
