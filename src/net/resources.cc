#include "net/resources.h"

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "data/stream.h"
#include "net/adapter.h"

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

int64_t ArenaAt(const std::vector<const NeuralNet*>& nets, int64_t most_rows) {
  ParamStore params(nets[0]->plan().options.setting.dtype, 0);
  int64_t bytes = 0;
  int64_t staging = 0;
  for (const NeuralNet* net : nets) {
    NetSpec spec = net->plan().spec;
    for (LayerSpec& layer : spec.layers) {
      if (layer.role != Role::kInput) continue;
      layer.conf.mutable_store_conf()->set_batchsize(
          0, static_cast<int32_t>(std::min(most_rows, net->batches().batch_size)));
    }
    const NeuralNet smaller(std::move(spec), net->plan().inputs, net->plan().options, params);
    bytes = std::max(bytes, smaller.plan().arena_bytes);
    staging += StagingBytes(smaller.plan());
  }
  return bytes + staging;
}

// Null unless the net has length buckets. An evaluation's rows are sorted if nothing shows their
// order.
std::unique_ptr<LengthOrder> LengthOrderFor(const NeuralNet& net, const Feed& feed,
                                            const std::vector<int64_t>& rows) {
  using enum LengthOrder::Kind;
  const Plan& plan = net.plan();
  if (plan.options.buckets.empty()) return nullptr;
  std::vector<int32_t> lengths(net.batches().rows);
  for (size_t i = 0; i < lengths.size(); ++i)
    lengths[i] = feed.lengths()[rows.empty() ? i : rows[i]];
  const bool shuffles =
      plan.spec.phase == Phase::kTrain && plan.spec.Inputs()[0]->conf.store_conf().shuffle();
  const bool sorts =
      plan.options.once_through && std::ranges::none_of(plan.nodes, &Node::writes_rows);
  return std::make_unique<LengthOrder>(
      std::move(lengths), net.batches(),
      shuffles ? kShuffled
      : sorts  ? kSorted
               : kAsGiven,
      Random(plan.options.setting.seed).Fork(StableHash("length order")));
}

std::string ExactBytes(int64_t bytes) {
  return fmt::format("{} bytes ({})", bytes, FormatBytes(bytes));
}

}  // namespace

bool RequireMemory(const MemoryNeeds& needs, const std::vector<const NeuralNet*>& nets) {
  Device& device = nets.front()->device();
  const bool gpu = device.kind() != DeviceKind::kCpu;
  const int64_t for_nets = needs.total() - needs.data;
  const auto require = [&](Device& where, int64_t needed, bool mostly_data) {
    const int64_t available = where.AvailableBytes();
    if (needed <= available) return;
    Fail("{}, and the job needs {} of memory on {}, where {} are available",
         mostly_data ? "the data is " + FormatBytes(needs.data) : LargestLayer(nets),
         ExactBytes(needed), where.name(), ExactBytes(available));
  };
  if (gpu) require(device, for_nets, false);
  require(Cpu(), needs.data + needs.host_copies + (gpu ? 0 : for_nets), needs.data > for_nets);
  return !gpu || needs.total() + kForLibraries <= device.AvailableBytes();
}

int64_t LargestBatch(const std::vector<const NeuralNet*>& nets, int64_t bytes) {
  int64_t fits = 0;
  int64_t too_large = 0;
  for (const NeuralNet* net : nets) too_large = std::max(too_large, net->batches().batch_size);
  try {
    while (too_large - fits > 1) {
      const int64_t middle = (fits + too_large) / 2;
      (ArenaAt(nets, middle) <= bytes ? fits : too_large) = middle;
    }
  } catch (const Error&) {
    return fits;  // A batch norm refuses a batch of one.
  }
  return fits;
}

Blob PlaceData(const Blob& data, Device& device, bool resident) {
  if (data.empty() || &device == &data.device()) return data;
  return resident ? data.To(device) : Mapped(data, device);
}

std::vector<DataSpec> SpecsOf(const std::vector<Feed*>& feeds) {
  std::vector<DataSpec> specs;
  for (const Feed* feed : feeds) specs.push_back(feed->spec());
  return specs;
}

PlanOptions WithStreams(PlanOptions options, const std::vector<Feed*>& feeds) {
  for (int i = 0; i < std::ssize(feeds); ++i) {
    if (feeds[i]->streams()) options.streamed.insert(i);
  }
  if (feeds.size() == 1)
    options.buckets = BucketsFor(feeds[0]->lengths(), feeds[0]->spec().features.shape.row_size());
  return options;
}

BoundInput StreamFor(const NeuralNet& net, const Feed& feed, std::vector<int64_t> rows) {
  std::unique_ptr<LengthOrder> by_length = LengthOrderFor(net, feed, rows);
  const auto stream = std::make_shared<Stream>(feed, std::move(rows), net.batches(), net.device(),
                                               std::move(by_length));
  return {stream->on_device(), stream};
}

int64_t DataBytes(const Feed& feed, const NeuralNet& net) {
  return BytesOf(feed.streams() ? WithRows(feed.spec(), Stream::RowsHeld(net.batches()))
                                : feed.spec());
}

void RequireLabelRanges(const NeuralNet& net, const std::vector<Feed*>& feeds) {
  const Plan& plan = net.plan();
  std::set<int> one_hot;  // The tensors that an input layer makes from class labels.
  for (const Node& node : plan.nodes) {
    for (const Declaration::ClassLabels& labels : node.declared.class_labels) {
      if (node.spec->role == Role::kInput) one_hot.insert(node.outputs[1]);
      const Tensor& tensor = plan.tensors[plan.Root(node.sources[labels.source])];
      if (!tensor.labels) {
        Fail("{}: its labels must come from an input layer, where they are checked",
             node.spec->place);
      }
      feeds[tensor.input]->RequireClasses(
          {labels.classes, labels.ignored, node.spec->name(), tensor.cells});
    }
    for (const auto& [source, expected] : node.declared.ranges) {
      const Tensor& data = plan.tensors[plan.Root(node.sources[source])];
      if (data.input >= 0 && !one_hot.contains(plan.Root(node.sources[source])))
        feeds[data.input]->ExpectRange({expected, node.spec->name(), data.cells}, data.labels);
    }
    for (const auto& [source, limit] : node.declared.integer_limits) {
      const Tensor& ids = plan.tensors[plan.Root(node.sources[source])];
      if (ids.input < 0 && ids.spec.dtype == DType::kFloat32 && limit > 1 << 24 &&
          limit < INT32_MAX) {
        Fail(
            "{}: its ids pass through a layer that computes in fp32, which rounds those above "
            "16,777,216; let it read an input layer, or a slice of one",
            node.spec->place);
      }
      if (ids.input < 0) continue;
      const Feed::Range allowed{limit, node.declared.PaddingOf(source), node.spec->name(),
                                ids.cells};
      ids.labels ? feeds[ids.input]->RequireClasses(allowed)
                 : feeds[ids.input]->RequireIds(allowed);
    }
  }
}

void WarnOfHostLayers(const NeuralNet& net) {
  const Plan& plan = net.plan();
  for (const Node& node : plan.nodes) {
    if (!node.live() || !node.on_host || !node.computes() || node.writes_rows()) continue;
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
