// Chooses the stages of the fused head and loss, and launches it.
#include "backends/cuda/mlp/head_and_loss.cuh"

namespace lamina::cuda::mlp {
namespace {

using head::Arguments;
using head::kThreads;
using head::Layout;

__global__ void __launch_bounds__(kThreads, 1)
    HeadAndLossKernel(DependentLaunch dependency, const __grid_constant__ Arguments a) {
  head::Run<false>(dependency, a);
}

}  // namespace

int HeadLength(Device& device, std::span<const Stage> stages) {
  const int most = SpecOf(device).dynamic_shared_bytes();
  int length = 0;
  while (length < std::ssize(stages) && 4 * Layout(stages.last(length + 1)).floats <= most)
    ++length;
  return length;
}

void RunHeadAndLoss(const Batch& batch, std::span<const Stage> stages, const CrossEntropyOp& loss,
                    SourceGradient dx) {
  Arguments a{batch,
              Layout(stages),
              {},
              dx,
              loss.rule,
              loss.labels->data<int32_t>(),
              {loss.loss, loss.accuracy}};
  std::ranges::copy(stages, a.stages);
  const Grid grid{CeilDiv(batch.rows, kHeadRows), kThreads, 1,
                  static_cast<int>(4 * a.layout.floats)};
  batch.formulas->empty() ? Launch(HeadAndLossKernel, *batch.device, grid, a)
                          : LaunchLinked(batch, "head_and_loss", grid, a);
}

}  // namespace lamina::cuda::mlp
