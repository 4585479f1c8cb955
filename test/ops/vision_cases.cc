// Random cases of the ops that augment, resample and score images.
#include "ops/augment.h"
#include "ops/kernel_trial.h"
#include "ops/overlap.h"
#include "ops/resample.h"

namespace lamina::test {
namespace {

// Each position has up to three taps.
AxisTaps DrawTaps(KernelTrial& t, int64_t in, int64_t out) {
  std::vector<int32_t> starts{0};
  for (int64_t i = 0; i < out; ++i)
    starts.push_back(starts.back() + static_cast<int32_t>(t.Draw(i == 0 ? 1 : 0, 3)));
  return {in, Blob::From({out + 1}, starts).To(t.device()), t.Whole({starts.back()}, in),
          t.Master({starts.back()})};
}

void RunResample(KernelTrial& t) {
  using enum ResampleOp::Mode;
  const ResampleOp::Mode mode = t.Toss() ? kWeightedSum : t.Toss() ? kMax : kMaxGradient;
  const int64_t inner = t.Toss() ? 8 * t.Draw(1, 4) : t.Draw(1, 40);
  const Shape from{2, 4, 5, inner}, to{2, 6, 3, inner};
  t.Run(ResampleOp{mode, DrawTaps(t, 4, 6), DrawTaps(t, 5, 3), inner, 0.5, t.Values(from),
                   mode == kWeightedSum ? Blob() : t.Whole(mode == kMax ? to : from, 18),
                   t.Values(to)});
}

void RunWarp(KernelTrial& t) {
  const int64_t channels = t.Toss() ? 3 : 1;
  ImageGatherTask task{{9, t.Toss(), Random(5)},
                       channels,
                       7,
                       8,
                       5,
                       6,
                       true,
                       t.Draw(0, 2),
                       t.Toss(),
                       t.Draw(0, 3),
                       t.OnDevice<double>({100, 0.02, 110, 0.01, 90, 0.03})};
  task.label_planes = 1;
  task.pad_label = 255;
  task.reflect = t.Toss();
  t.Run(WarpImagesOp{task,
                     {0.4, 1.3, 0.5, 0.3, 0.3, 0.4, 0.1},
                     t.Step(4),
                     {t.Whole({9, channels, 7, 8}, 256, DType::kUInt8), t.Whole({9, 7, 8}, 9)},
                     Blob({4, sizeof(ImageGatherTask::Draw)}, DType::kUInt8, t.device()),
                     Blob({4, sizeof(Warp)}, DType::kUInt8, t.device()),
                     {t.Values({4, channels, 5, 6}), t.Whole({4, 5, 6}, 9)}});
}

void RunMix(KernelTrial& t) {
  const bool masks = t.Toss();
  t.Run(MixRowsOp{{masks ? 0 : 0.4, 1, 0.8, 5, 6, masks, Random(3)},
                  t.Step(7),
                  Blob({7, sizeof(Mix)}, DType::kUInt8, t.device()),
                  t.Values({7, 2, 5, 6}),
                  masks ? Blob() : t.Whole({7}, 4),
                  masks ? t.Whole({7, 5, 6}, 4) : t.Master({7, 4})});
}

}  // namespace

void AddVisionCases(std::map<std::string, KernelCase>& cases) {
  cases[ResampleOp::kName] = {RunResample};
  cases[WarpImagesOp::kName] = {RunWarp};
  cases[MixRowsOp::kName] = {RunMix};
  cases[OverlapOp::kName] = {[](KernelTrial& t) {
    const int64_t classes = t.Draw(1, 4);
    t.Run(OverlapOp{t.Values({3, 50, classes}), t.Whole({3, 50}, std::max<int64_t>(classes, 2)),
                    t.Draw(-1, 0), t.Step(3), t.Whole({3, 50}, 9), t.NewMetric(2 * classes)});
  }};
}

}  // namespace lamina::test
