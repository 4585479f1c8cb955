#include "net/host_adapter.h"

#include <utility>

namespace lamina {
namespace {

using Blobs = std::vector<std::optional<Blob>>;

class HostCall {
 public:
  HostCall(const Bindings& on_device, const Declaration& declared, bool gradient, Verb verb)
      : device_(on_device.device), host_(on_device), verb_(std::move(verb)) {
    host_.device = &Cpu();
    host_.metrics = Blob(on_device.metrics.spec());
    ForEachRole(
        [](Blobs& blobs) {
          for (auto& blob : blobs) {
            if (blob) blob = Blob(blob->spec());
          }
        },
        host_);
    in_.push_back({on_device.metrics, host_.metrics});
    out_.push_back({host_.metrics, on_device.metrics});
    const auto all = [](size_t) { return true; };
    const auto saved = [&](size_t i) { return declared.buffers[i].saved; };
    Route(on_device.sources, host_.sources, all, in_);
    Route(on_device.params, host_.params, all, in_);
    if (gradient) {
      Route(on_device.outputs, host_.outputs, all, in_);
      Route(on_device.output_grads, host_.output_grads, all, in_);
      Route(on_device.buffers, host_.buffers, saved, in_);
      Route(
          host_.source_grads, on_device.source_grads,
          [&](size_t i) { return on_device.wants_source_grads[i]; }, out_);
      Route(
          host_.param_grads, on_device.param_grads,
          [&](size_t i) { return on_device.wants_param_grads[i]; }, out_);
    } else {
      Route(
          host_.outputs, on_device.outputs, [&](size_t i) { return !declared.outputs[i].view_of; },
          out_);
      Route(host_.buffers, on_device.buffers, saved, out_);
    }
  }

  void operator()(const StepRecord* step) const {
    StepRecord record{};
    device_->Copy(&record, step, sizeof record);
    for (const Move& move : in_) move.to.CopyFrom(move.from);
    verb_(Pass(host_, &record));
    for (const Move& move : out_) move.to.CopyFrom(move.from);
  }

 private:
  struct Move {
    Blob from;
    Blob to;
  };

  static void Route(const Blobs& from, const Blobs& to, const std::function<bool(size_t)>& wanted,
                    std::vector<Move>& moves) {
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i] && wanted(i)) moves.push_back({*from[i], *to[i]});
    }
  }

  Device* device_;
  Bindings host_;
  Verb verb_;
  std::vector<Move> in_, out_;
};

}  // namespace

std::function<void(const StepRecord*)> AdaptToHost(const Bindings& on_device,
                                                   const Declaration& declared, bool gradient,
                                                   Verb verb) {
  return HostCall(on_device, declared, gradient, std::move(verb));
}

}  // namespace lamina
