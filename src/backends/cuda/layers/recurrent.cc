// On a GPU, all time steps of a GRU or an LSTM run in one kernel forward and one backward. See
// kernels/recurrence.h.
#include "layers/neuron/recurrent.h"

#include "backends/cuda/kernels/recurrence.h"
#include "layers/fusion.h"

namespace lamina::cuda {
namespace {

class OnChipRecurrentLayer : public RecurrentLayer {
 public:
  explicit OnChipRecurrentLayer(const Recurrence& task) : task_(task) {}

 private:
  void Prepare(SetupContext& net) override {
    RecurrentLayer::Prepare(net);
    scratch_ = net.AddScratch(task_.ScratchSpec());
  }
  void RunSteps(const Pass& pass, const CellBlobs& blobs) const override {
    task_.Run(blobs, pass.param(kHiddenWeight), pass.buffer(scratch_));
  }
  void RunStepGradients(const Pass& pass, const CellBlobs& blobs) const override {
    task_.RunGradient(blobs, pass.param(kHiddenWeight), pass.buffer(scratch_));
  }

  Recurrence task_;
  int scratch_ = 0;
};

class RecurrenceFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    // With fewer, loading the weights costs more than it saves.
    constexpr int64_t kFewestSteps = 4;
    const auto* head = chain.At<RecurrentLayer>(0);
    if (head == nullptr || head->steps() < kFewestSteps) return {};
    const Recurrence task{head->cell(), head->rows(), head->hidden(), chain.dtype,
                          !chain.allows_tf32};
    if (!task.Fits(*chain.device)) return {};
    return {1, std::make_unique<OnChipRecurrentLayer>(task)};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<RecurrenceFusion>(kRecurrenceFusion, {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda
