#pragma once

#include "ops/convolution.h"
#include "ops/plain/loop.h"
#include "ops/plain/reduce.h"

namespace lamina::plain {

template <class Loop, class T, class Weight>
void PadFilters(const PaddedFiltersOp& op) {
  const auto channels = static_cast<int>(op.geometry.group_channels());
  const auto merged = static_cast<int>(op.merged);
  const int64_t taps = op.geometry.window.taps();
  const int64_t in_group = op.geometry.group_filters();
  const int64_t length = op.packed.size() / op.geometry.filters;
  const bool packs = op.packs;
  Weight* weight = op.weight.data<Weight>();
  T* packed = op.packed.data<T>();
  Loop::Run(op.packed.device(), op.geometry.filters, length,
            [=] LAMINA_HOST_DEVICE(int64_t filter, int i) {
              const int tap = i / channels / merged;
              const bool real = tap < taps && i / channels % merged == filter / in_group % merged;
              const int64_t own = (filter * channels + i % channels) * taps + tap;
              if (packs)
                Loop::Store(packed + filter * length + i, real ? Loop::Load(weight + own) : 0);
              if (!packs && real)
                Loop::Store(weight + own, Loop::Load(packed + filter * length + i));
            });
}

template <class Loop, class T>
void Plain(const PaddedFiltersOp& op) {
  Dispatch<T, Accumulator<T>>(op.weight.dtype(),
                              [&]<class Weight>() { PadFilters<Loop, T, Weight>(op); });
}

template <class Loop, class T>
void Plain(const Im2colOp& op) {
  const Window w = op.window;
  const ChannelRange range = op.range;
  const T* x = op.x.data<T>();
  T* patches = op.patches.data<T>();
  const int64_t depth = op.patches.shape()[-1];
  const auto channels = static_cast<uint32_t>(range.count);  // 32-bit division is much faster.
  const auto across = static_cast<uint32_t>(w.x.kernel);
  Loop::Run(op.x.device(), w.images * w.out_pixels(), depth,
            [=] LAMINA_HOST_DEVICE(int64_t patch, uint32_t i) {
              const Place at(patch, w.y.out, w.x.out);
              const int64_t row = w.y.Pixel(at.row, i / channels / across);
              const int64_t column = w.x.Pixel(at.column, i / channels % across);
              const bool inside = i < w.taps() * channels && w.y.Inside(row) && w.x.Inside(column);
              patches[patch * depth + i] =
                  inside ? x[w.In(at.image, row, column) + range.first + i % channels] : T{};
            });
}

// The window that has `pixel` under `tap`, or -1.
LAMINA_HOST_DEVICE inline int64_t WindowOver(const Slide& slide, int64_t pixel, int64_t tap) {
  const int64_t start = pixel - slide.Pixel(0, tap);
  if (slide.stride == 1) return start < slide.out ? start : -1;
  return start >= 0 && start % slide.stride == 0 && start / slide.stride < slide.out
             ? start / slide.stride
             : -1;
}

template <class Loop, class T>
void Plain(const Col2imOp& op) {
  using R = Accumulator<T>;
  const Window w = op.window;
  const ChannelRange range = op.range;
  const T* patches = op.patches.data<T>();
  T* dx = op.dx.data<T>();
  const int64_t depth = op.patches.shape()[-1];
  const bool adds = op.adds;
  Loop::Run(op.dx.device(), w.images * w.in_pixels(), range.count,
            [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
              const Place at(pixel, w.y.in, w.x.in);
              R sum = adds ? Loop::Load(dx + pixel * w.channels + range.first + c) : 0;
              for (int64_t i = 0; i < w.y.kernel; ++i) {
                const int64_t row = WindowOver(w.y, at.row, i);
                for (int64_t j = 0; row >= 0 && j < w.x.kernel; ++j) {
                  const int64_t column = WindowOver(w.x, at.column, j);
                  if (column < 0) continue;
                  const int64_t patch = (at.image * w.y.out + row) * w.x.out + column;
                  sum +=
                      Loop::Load(patches + patch * depth + (i * w.x.kernel + j) * range.count + c);
                }
              }
              Loop::Store(dx + pixel * w.channels + range.first + c, sum);
            });
}

// Calls `visit(input, weight)` with the indices of each product in the sum for one element of y.
template <class Visit>
LAMINA_HOST_DEVICE void ForTerms(const ConvolutionGeometry& g, int64_t output, const Visit& visit) {
  const Window& w = g.window;
  const int64_t filter = output % g.filters;
  const int64_t first_channel = filter / g.group_filters() * g.group_channels();
  const Place at(output / g.filters, w.y.out, w.x.out);
  for (int64_t tap = 0; tap < w.taps(); ++tap) {
    const int64_t row = w.y.Pixel(at.row, tap / w.x.kernel);
    const int64_t column = w.x.Pixel(at.column, tap % w.x.kernel);
    if (!w.y.Inside(row) || !w.x.Inside(column)) continue;
    for (int64_t c = 0; c < g.group_channels(); ++c)
      visit(w.In(at.image, row, column) + first_channel + c,
            (filter * g.group_channels() + c) * w.taps() + tap);
  }
}

template <class Loop, class T>
void Plain(const ConvolutionOp& op) {
  const ConvolutionGeometry g = op.geometry;
  const T* x = op.x.data<T>();
  const T* weight = op.weight.data<T>();
  const T* bias = DataOrNull<T>(op.bias);
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), op.y.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    Accumulator<T> sum = bias != nullptr ? Loop::Load(bias + i % g.filters) : 0;
    ForTerms(g, i, [&](int64_t input, int64_t w) {
      sum += Loop::Load(x + input) * Loop::Load(weight + w);
    });
    Loop::Store(y + i, sum);
  });
}

// Many terms add to each element of a gradient, so a single thread computes the whole gradient.
template <class Loop, class T>
void Plain(const ConvolutionGradientOp& op) {
  const ConvolutionGeometry g = op.geometry;
  const int64_t outputs = op.dy.size();
  const T* x = op.x.data<T>();
  const T* weight = op.weight.data<T>();
  const T* dy = op.dy.data<T>();
  T* dx = DataOrNull<T>(op.dx);
  auto* weight_grad = DataOrNull<Accumulator<T>>(op.weight_grad);
  if (!op.adds) op.dx.Zero();
  op.weight_grad.Zero();
  Loop::Run(op.dy.device(), 1, 1, [=] LAMINA_HOST_DEVICE(int64_t, int64_t) {
    for (int64_t i = 0; i < outputs; ++i) {
      ForTerms(g, i, [&](int64_t input, int64_t w) {
        if (dx != nullptr)
          Loop::Store(dx + input,
                      Loop::Load(dx + input) + Loop::Load(dy + i) * Loop::Load(weight + w));
        if (weight_grad != nullptr) weight_grad[w] += Loop::Load(dy + i) * Loop::Load(x + input);
      });
    }
  });
  if (!op.bias_grad.empty()) Plain<Loop, T>(SumRowsOp{op.dy, op.bias_grad});
}

}  // namespace lamina::plain
