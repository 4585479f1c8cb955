// Random cases of convolution and pooling.
#include "ops/convolution.h"
#include "ops/kernel_trial.h"
#include "ops/pooling.h"

namespace lamina::test {
namespace {

Window DrawWindow(KernelTrial& t, int64_t channels, bool dilates) {
  const auto slide = [&] {
    Slide s{.in = t.Draw(5, 9), .kernel = t.Draw(1, 3), .stride = t.Draw(1, 2)};
    s.pad = t.Draw(0, s.kernel - 1);
    s.dilation = dilates ? t.Draw(1, 2) : 1;
    return s;
  };
  Window window{t.Draw(1, 3), channels, slide(), slide()};
  FitWindow(window, !dilates && t.Toss());
  return window;
}

Shape InputOf(const Window& w) { return {w.images, w.channels, w.y.in, w.x.in}; }
Shape OutputOf(const Window& w) { return {w.images, w.channels, w.y.out, w.x.out}; }

// Each width and stride that has a kernel of its own, and others. Rows take up to three strips.
ConvolutionGeometry DrawDepthwise(KernelTrial& t) {
  const int64_t channels = t.Draw(0, 3) > 0 ? 4 * t.Draw(1, t.Toss() ? 4 : 24) : t.Draw(2, 70);
  Window window = DrawWindow(t, channels, true);
  if (t.Draw(0, 4) > 0) {
    window.x = {.in = t.Draw(7, 20), .kernel = 2 * t.Draw(1, 3) + 1, .stride = t.Draw(1, 2)};
    window.x.pad = t.Draw(0, window.x.kernel - 1);
    if (t.Draw(0, 3) == 0) window.y = window.x;
    FitWindow(window, false);
  }
  return {window, channels * (t.Draw(0, 5) == 0 ? t.Draw(2, 3) : 1), channels};
}

ConvolutionGeometry DrawConvolution(KernelTrial& t) {
  if (t.Draw(0, 3) > 0) return DrawDepthwise(t);
  const int64_t groups = t.Draw(1, 2);
  const int64_t channels = groups * t.Draw(1, 5);
  return {DrawWindow(t, channels, true), groups * t.Draw(1, 9), groups};
}

void RunConvolution(KernelTrial& t) {
  const ConvolutionGeometry g = DrawConvolution(t);
  t.Run(ConvolutionOp{g,
                      {},
                      t.Values(InputOf(g.window)),
                      t.Values(g.weight_shape()),
                      t.Toss() ? t.Values({g.filters}) : Blob(),
                      t.Scratch(g.PackedShape(t.device())),
                      t.Scratch(g.PatchesShape(t.device())),
                      t.Values(g.output_shape())});
}

void RunConvolutionGradient(KernelTrial& t) {
  const ConvolutionGeometry g = DrawConvolution(t);
  const Blob x = t.Values(InputOf(g.window));
  const Blob weight = t.Values(g.weight_shape());
  const Blob packed = t.Scratch(g.PackedShape(t.device()));
  const Blob patches = t.Scratch(g.PatchesShape(t.device()));
  const Blob y = t.Scratch(g.output_shape());
  // The kernel that is tested may read what its own forward pass has left in the buffers.
  const ConvolutionOp forward{g, {}, x, weight, NoBlob(), packed, patches, y};
  for (const Kernel& kernel : KernelsOf(ConvolutionOp::kName, t.device().kind())) {
    if (kernel.source.name == std::string_view("im2col")) kernel.Run(forward);
  }
  t.Run(ConvolutionGradientOp{g,
                              {},
                              x,
                              weight,
                              packed,
                              patches,
                              t.MasterScratch(packed.shape()),
                              t.Values(g.output_shape()),
                              t.Draw(0, 3) > 0 ? t.Values(x.shape()) : Blob(),
                              t.Draw(0, 3) > 0 ? t.Master(g.weight_shape()) : Blob(),
                              t.Master({g.filters}),
                              t.Toss()});
}

struct Unfolding {
  Window window;
  ChannelRange range;
  Shape patches;
};

// The channels come in packs of every size that one access can take.
Unfolding DrawUnfolding(KernelTrial& t) {
  const int64_t pack = 1 << t.Draw(0, 3);
  Window window = DrawWindow(t, 5 * pack, true);
  window.x.in += t.Toss() ? 30 : 0;
  FitWindow(window, false);
  const int64_t length = (3 * window.taps() + t.Draw(0, 2)) * pack;
  return {window, {pack, 3 * pack}, {window.images * window.out_pixels(), length}};
}

PoolingTask DrawWindowPooling(KernelTrial& t) {
  Window window = DrawWindow(t, t.Toss() ? 8 * t.Draw(1, 40) : t.Draw(1, 20), false);
  if (t.Draw(0, 4) > 0) return {window, t.Toss(), t.Toss()};
  for (Slide* slide : {&window.y, &window.x}) {
    const int64_t side = t.Draw(1, 24);
    *slide = {.in = side, .out = 1, .kernel = side};
  }
  return {window, t.Draw(0, 3) > 0};
}

Blob DrawArgmax(KernelTrial& t, const PoolingTask& task) {
  const bool bytes = t.Draw(0, 2) > 0 && task.window.taps() <= 256;
  return task.average ? Blob()
                      : t.Whole(OutputOf(task.window), 9, bytes ? DType::kUInt8 : DType::kInt32);
}

void RunPoolingGradient(KernelTrial& t) {
  const PoolingTask task = DrawWindowPooling(t);
  const Shape y = OutputOf(task.window);
  const Blob argmax = DrawArgmax(t, task);
  RunOp(PoolingOp{task, t.Values(InputOf(task.window)), t.Scratch(y), argmax});
  const Blob dx = t.Values(InputOf(task.window));
  const Blob earlier = t.Toss() ? Blob() : t.Toss() ? dx : t.Values(dx.shape());
  t.Run(PoolingGradientOp{task, t.Values(y), argmax, dx, earlier});
}

}  // namespace

void AddWindowCases(std::map<std::string, KernelCase>& cases) {
  cases[ConvolutionOp::kName] = {.run = RunConvolution, .trials = 64};
  cases[ConvolutionGradientOp::kName] = {.run = RunConvolutionGradient, .trials = 64};
  cases[PaddedFiltersOp::kName] = {[](KernelTrial& t) {
    const ConvolutionGeometry g = DrawConvolution(t);
    const int64_t merged = g.groups % 2 == 0 ? t.Draw(1, 2) : 1;
    const bool packs = t.Toss();
    t.Run(PaddedFiltersOp{g, packs, packs ? t.Values(g.weight_shape()) : t.Master(g.weight_shape()),
                          t.Values({g.filters, merged * g.weight_shape().row_size() + 3}), merged});
  }};
  cases[Im2colOp::kName] = {[](KernelTrial& t) {
    const auto [window, range, patches] = DrawUnfolding(t);
    t.Run(Im2colOp{window, range, t.Values(InputOf(window)), t.Values(patches)});
  }};
  cases[Col2imOp::kName] = {[](KernelTrial& t) {
    const auto [window, range, patches] = DrawUnfolding(t);
    t.Run(Col2imOp{window, range, t.Values(patches), t.Values(InputOf(window)), t.Toss()});
  }};
  cases[PoolingOp::kName] = {
      .run =
          [](KernelTrial& t) {
            const PoolingTask task = DrawWindowPooling(t);
            t.Run(PoolingOp{task, t.Values(InputOf(task.window)), t.Values(OutputOf(task.window)),
                            DrawArgmax(t, task)});
          },
      .trials = 48};
  cases[PoolingGradientOp::kName] = {.run = RunPoolingGradient, .trials = 48};
}

}  // namespace lamina::test
