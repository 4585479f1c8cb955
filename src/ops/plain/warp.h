#pragma once

#include <numbers>

#include "ops/augment.h"
#include "ops/plain/gather.h"

namespace lamina::plain {

// The weight of a channel in the grey level, by ITU-R BT.601.
LAMINA_HOST_DEVICE inline double Luma(int64_t channel, int64_t channels) {
  if (channels != 3) return 1.0 / static_cast<double>(channels);
  return channel == 0 ? 0.299 : channel == 1 ? 0.587 : 0.114;
}

// In [-range, range).
LAMINA_HOST_DEVICE inline double Within(const Random& random, int index, double range) {
  return (2 * random.Uniform(index) - 1) * range;
}

LAMINA_HOST_DEVICE inline void DrawMap(const ImageGatherTask& task, const WarpRanges& ranges,
                                       const Draw& draw, const Random& random, Warp& warp) {
  const auto out_height = static_cast<double>(task.out_height);
  const auto out_width = static_cast<double>(task.out_width);
  // The part of the original that is taken.
  double height = out_height, width = out_width;
  auto top = static_cast<double>(draw.top), left = static_cast<double>(draw.left);
  if (ranges.min_area < 1) {
    const auto all_height = static_cast<double>(task.height + 2 * task.pad);
    const auto all_width = static_cast<double>(task.width + 2 * task.pad);
    const double area = all_height * all_width * (1 - random.Uniform(0) * (1 - ranges.min_area));
    const double aspect =
        out_width / out_height * std::exp(Within(random, 1, std::log(ranges.max_aspect)));
    height = std::fmin(std::sqrt(area / aspect), all_height);
    width = std::fmin(area / height, all_width);
    height = area / width;
    top = random.Uniform(2) * (all_height - height) - static_cast<double>(task.pad);
    left = random.Uniform(3) * (all_width - width) - static_cast<double>(task.pad);
  }
  const double angle = Within(random, 4, ranges.radians);
  const double down = height / out_height;
  const double across = (draw.mirrored ? -width : width) / out_width;
  warp.map[0][0] = std::cos(angle) * down;
  warp.map[0][1] = std::sin(angle) * across;
  warp.map[1][0] = -std::sin(angle) * down;
  warp.map[1][1] = std::cos(angle) * across;
  const double centre[2] = {top + (height - 1) / 2, left + (width - 1) / 2};
  for (int i = 0; i < 2; ++i) {
    warp.map[i][2] =
        centre[i] - (warp.map[i][0] * (out_height - 1) + warp.map[i][1] * (out_width - 1)) / 2;
  }
}

// `mean` is the image's mean grey level.
LAMINA_HOST_DEVICE inline void DrawColors(const WarpRanges& ranges, int64_t channels, double mean,
                                          const Random& random, Warp& warp) {
  const double brightness = 1 + Within(random, 5, ranges.brightness);
  const double contrast = 1 + Within(random, 6, ranges.contrast);
  const double saturation = 1 + Within(random, 7, ranges.saturation);
  const double turn = Within(random, 8, 2 * std::numbers::pi * ranges.hue);
  warp.grey = brightness * (1 - contrast) * mean;
  warp.colors[0][0] = brightness * contrast;
  if (channels != 3) return;
  for (int j = 0; j < 3; ++j) {
    // Channel j alone is turned about the axis of the greys, and keeps its grey level.
    double turned[3];
    double level = 0;
    for (int i = 0; i < 3; ++i) {
      const double cross = i == j ? 0 : (i + 2) % 3 == j ? 1 : -1;
      turned[i] = (i == j ? std::cos(turn) : 0) + cross * std::sin(turn) / std::sqrt(3.0);
      level += Luma(i, 3) * turned[i];
    }
    for (int i = 0; i < 3; ++i)
      warp.colors[i][j] = brightness * contrast * (Luma(j, 3) + saturation * (turned[i] - level));
  }
}

// From a grid of at most 32 by 32 of its pixels.
template <class From>
LAMINA_HOST_DEVICE double MeanGrey(const ImageGatherTask& task, const From* image) {
  const int64_t down = (task.height + 31) / 32, across = (task.width + 31) / 32;
  double sum = 0, count = 0;
  for (int64_t y = down / 2; y < task.height; y += down) {
    for (int64_t x = across / 2; x < task.width; x += across, ++count) {
      for (int64_t c = 0; c < task.channels; ++c) {
        sum += Luma(c, task.channels) *
               static_cast<double>(image[(c * task.height + y) * task.width + x]);
      }
    }
  }
  return sum / count;
}

template <class Loop, class From>
void DrawWarps(const WarpImagesOp& op) {
  const ImageGatherTask task = op.task;
  const WarpRanges ranges = op.ranges;
  const StepInfo* step = op.step;
  const auto* draws = static_cast<const Draw*>(op.draws.raw());
  auto* warps = static_cast<Warp*>(op.warps.raw());
  const From* data = op.data.features.data<From>();
  Loop::Run(op.key().device(), op.key().shape()[0], 1,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t) {
              const Random random = RandomOfImage(task, *step, row).Fork(0);
              const From* image = data + draws[row].row * task.channels * task.height * task.width;
              Warp warp{};
              DrawMap(task, ranges, draws[row], random, warp);
              DrawColors(ranges, task.channels, ranges.contrast > 0 ? MeanGrey(task, image) : 0,
                         random, warp);
              warps[row] = warp;
            });
}

LAMINA_HOST_DEVICE inline double Mapped(const Warp& warp, int axis, int64_t y, int64_t x) {
  return warp.map[axis][0] * static_cast<double>(y) + warp.map[axis][1] * static_cast<double>(x) +
         warp.map[axis][2];
}

// The pixel of the original that is nearest to the source of (y, x), or -1 for the padding.
LAMINA_HOST_DEVICE inline int64_t NearestPixel(const ImageGatherTask& task, const Warp& warp,
                                               int64_t y, int64_t x) {
  return PixelAt(task, static_cast<int64_t>(std::floor(Mapped(warp, 0, y, x) + 0.5)),
                 static_cast<int64_t>(std::floor(Mapped(warp, 1, y, x) + 0.5)));
}

// The value of a plane at a point. Beyond the edge it is that of the edge, or of the reflection.
template <class R, class From>
LAMINA_HOST_DEVICE R Interpolate(const ImageGatherTask& task, const From* plane, double y,
                                 double x) {
  const auto index = [&](int64_t i, int64_t size) {
    return task.reflect ? Reflected(i, size) : i < 0 ? 0 : i >= size ? size - 1 : i;
  };
  const auto top = static_cast<int64_t>(std::floor(y)), left = static_cast<int64_t>(std::floor(x));
  const auto down = static_cast<R>(y - std::floor(y)), across = static_cast<R>(x - std::floor(x));
  const auto line = [&](int64_t row) {
    const From* pixels = plane + index(row, task.height) * task.width;
    return (1 - across) * static_cast<R>(pixels[index(left, task.width)]) +
           across * static_cast<R>(pixels[index(left + 1, task.width)]);
  };
  return (1 - down) * line(top) + down * line(top + 1);
}

template <class Loop, class T, class From>
void WarpPixels(const WarpImagesOp& op) {
  using R = Accumulator<T>;
  const ImageGatherTask task = op.task;
  const auto* draws = static_cast<const Draw*>(op.draws.raw());
  const auto* warps = static_cast<const Warp*>(op.warps.raw());
  const From* data = op.data.features.data<From>();
  T* batch = op.batch.features.data<T>();
  const int64_t pixels = task.height * task.width;
  Loop::Run(op.key().device(), op.key().shape()[0] * task.out_height, task.out_width,
            [=] LAMINA_HOST_DEVICE(int64_t line, int64_t x) {
              const int64_t row = line / task.out_height, y = line % task.out_height;
              const Warp& warp = warps[row];
              const int64_t nearest = NearestPixel(task, warp, y, x);
              const auto channel = [&](int64_t c) {
                return Interpolate<R>(task, data + (draws[row].row * task.channels + c) * pixels,
                                      Mapped(warp, 0, y, x), Mapped(warp, 1, y, x));
              };
              R rgb[3] = {};
              for (int c = 0; task.channels == 3 && c < 3; ++c) rgb[c] = channel(c);
              for (int64_t c = 0; c < task.channels; ++c) {
                auto raw = static_cast<R>(warp.grey);
                if (task.channels != 3) raw += static_cast<R>(warp.colors[0][0]) * channel(c);
                for (int j = 0; task.channels == 3 && j < 3; ++j)
                  raw += static_cast<R>(warp.colors[c][j]) * rgb[j];
                if constexpr (std::is_integral_v<From>) raw = raw < 0 ? 0 : raw > 255 ? 255 : raw;
                const R scaled = Scaled<R>(task, c, nearest, nearest < 0 ? 0 : raw);
                Loop::Store(
                    batch + ((row * task.channels + c) * task.out_height + y) * task.out_width + x,
                    InHole(task, draws[row], y, x) ? 0 : scaled);
              }
            });
}

struct NearestOfWarp {
  const Warp* warps;

  LAMINA_HOST_DEVICE int64_t operator()(const ImageGatherTask& task, const Draw&, int64_t row,
                                        int64_t y, int64_t x) const {
    return NearestPixel(task, warps[row], y, x);
  }
};

template <class Loop, class T>
void Plain(const WarpImagesOp& op) {
  auto* draws = static_cast<Draw*>(op.draws.raw());
  DrawAll<Loop>(op.key().device(), op.task, op.step, op.key().shape()[0], true, draws);
  Dispatch<uint8_t, Accumulator<T>>(op.data.features.dtype(), [&]<class From>() {
    DrawWarps<Loop, From>(op);
    WarpPixels<Loop, T, From>(op);
  });
  GatherLabels<Loop>(op.task, draws, op.data.labels, op.batch,
                     NearestOfWarp{static_cast<const Warp*>(op.warps.raw())});
}

}  // namespace lamina::plain
