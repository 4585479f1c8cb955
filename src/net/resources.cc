#include "net/resources.h"

#include "core/fail.h"
#include "core/log.h"
#include "core/text.h"

namespace lamina {
namespace {

std::string LargestLayer(const std::vector<const NeuralNet*>& nets) {
  std::string text;
  int64_t most = -1;
  for (const NeuralNet* net : nets) {
    for (const Node& node : net->plan().nodes) {
      const auto consider = [&](const std::string& what, const Shape& shape) {
        if (shape.size() <= most) return;
        most = shape.size();
        text = fmt::format("{}: its {} is {}", node.spec->place, what, shape.ToString());
      };
      for (const auto& param : node.declared.params) consider(param.name, param.shape);
      for (const auto& output : node.declared.outputs) consider("output", output.spec.shape);
    }
  }
  return text;
}

std::string Amount(int64_t bytes) {
  return fmt::format("{} bytes ({})", bytes, FormatBytes(bytes));
}

}  // namespace

bool RequireMemory(const MemoryNeeds& needs, const std::vector<const NeuralNet*>& nets) {
  constexpr int64_t kForLibraries = 256 << 20;
  Device& device = nets.front()->device();
  const bool gpu = device.kind() != DeviceKind::kCpu;
  const int64_t for_nets = needs.total() - needs.data;
  const auto require = [&](Device& where, int64_t needed, bool mostly_data) {
    const int64_t available = where.AvailableBytes();
    if (needed <= available) return;
    Fail("{}, and the job needs {} of memory on {}, where {} are available",
         mostly_data ? "the data is " + FormatBytes(needs.data) : LargestLayer(nets),
         Amount(needed), where.name(), Amount(available));
  };
  if (gpu) require(device, for_nets, false);
  require(Cpu(), needs.data + needs.host_copies + (gpu ? 0 : for_nets), needs.data > for_nets);
  return !gpu || needs.total() + kForLibraries <= device.AvailableBytes();
}

Blob PlaceData(const Blob& data, Device& device, bool resident) {
  if (data.empty() || &device == &data.device()) return data;
  return resident ? data.To(device)
                  : Blob(data.spec(), device, device.Map(data.memory(), data.bytes()));
}

void RequireLabelRanges(const NeuralNet& net, const std::vector<Feed*>& feeds) {
  const Plan& plan = net.plan();
  for (const Node& node : plan.nodes) {
    for (const Declaration::ClassLabels& labels : node.declared.class_labels) {
      const Tensor& tensor = plan.tensors[plan.Root(node.sources[labels.source])];
      if (!tensor.labels) {
        Fail("{}: its labels must come from an input layer, where they are checked",
             node.spec->place);
      }
      feeds[tensor.input]->RequireClasses(labels.classes, node.spec->name());
    }
  }
}

void WarnOfHostLayers(const NeuralNet& net) {
  const Plan& plan = net.plan();
  for (const Node& node : plan.nodes) {
    if (!node.live() || !node.on_host || !node.computes()) continue;
    int64_t bytes = 0;
    for (const BlobSpec& source : node.declared.sources) bytes += source.bytes();
    for (const auto& output : node.declared.outputs) bytes += output.spec.bytes();
    for (const Param* param : node.params) {
      bytes += param->shape.size() * SizeOf(plan.options.setting.dtype);
    }
    Warn(
        "{} has no GPU variant, and runs on the host: each step of the {} net stops the GPU for "
        "it, and copies {}{}",
        node.spec->place, NameOf(plan.spec.phase), FormatBytes(bytes),
        plan.spec.phase == Phase::kTrain ? " forward and up to twice that backward" : "");
  }
}

}  // namespace lamina
