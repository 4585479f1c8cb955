// A layer that passes its source on, and after some seconds meets the fault that it is named for.
#include <chrono>
#include <cstdlib>

#include <unistd.h>
#include "lamina/job.pb.h"
#include "lamina/operators.h"
#include "lamina/plugin.h"

namespace lamina {
namespace {

class FaultyLayer : public NeuronLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    fault_ = conf.name();
    net.AddOutput(net.source(0).shape);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    pass.output(0).CopyFrom(pass.source(0));
    if (!first_call_) first_call_ = Clock::now();
    if (Clock::now() < *first_call_ + std::chrono::seconds(4)) return;
    if (fault_ == "hang") {
      StepInfo step{};
      pass.device().Copy(&step, pass.step(), sizeof step);
      if (step.first_row > 0) pause();  // Not on rank 0.
    }
    if (fault_ == "exit") std::exit(139);  // As a shell reports SIGSEGV.
    if (fault_ == "_exit") _exit(139);
    if (fault_ == "memory") Blob({int64_t{1} << 47}, DType::kUInt8, pass.device()).Zero();
    const std::shared_ptr<void> nowhere(reinterpret_cast<void*>(256),
                                        [](void*) {});  // NOLINT(performance-no-int-to-ptr)
    if (fault_ == "address")
      SoftRelu(Blob(pass.source(0).spec(), pass.device(), nowhere), 40, pass.output(0));
  }

  void ComputeGradient(const Pass& pass) override {
    pass.source_grad(0).CopyFrom(pass.output_grad(0));
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::string fault_;
  std::optional<Clock::time_point> first_call_;
};

class CudaFaultyLayer : public FaultyLayer {};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<FaultyLayer>("faulty");
  registry.Add<CudaFaultyLayer>("faulty", {.device = DeviceKind::kGpu});
}

}  // namespace lamina
