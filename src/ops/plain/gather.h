#pragma once

#include "ops/gather.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

using Draw = ImageGatherTask::Draw;

// An image's numbers depend on the epoch and on its place in it, and not on the batch's size.
LAMINA_HOST_DEVICE inline Random RandomOfImage(const ImageGatherTask& task, const StepInfo& step,
                                               int64_t row) {
  return task.order.random.Fork(~step.epoch).Fork(step.position + row % step.rows);
}

template <class Loop>
void DrawAll(Device& device, ImageGatherTask task, const StepInfo* step, int64_t rows, bool gathers,
             Draw* draws) {
  Loop::Run(device, rows, 1, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t) {
    const Random random = RandomOfImage(task, *step, row);
    const auto start = [&](int index, int64_t slack) {
      if (!task.at_random) return static_cast<int32_t>(slack / 2);
      return static_cast<int32_t>(
          static_cast<int64_t>(random.Bits(index) % (slack + 2 * task.pad + 1)) - task.pad);
    };
    const auto hole = [&](int index, int64_t side) {
      return static_cast<int32_t>(static_cast<int64_t>(random.Bits(index) % side) -
                                  task.cutout / 2);
    };
    const int64_t source = gathers ? task.order.RowOf(*step, row) : row;
    const uint64_t flip =
        task.alternate ? task.order.random.Bits(source) % 2 + step->epoch : random.Bits(4);
    draws[row] = {source,
                  start(0, task.height - task.out_height),
                  start(1, task.width - task.out_width),
                  hole(2, task.out_height),
                  hole(3, task.out_width),
                  task.at_random && task.mirror && flip % 2 == 1};
  });
}

// The edge itself is not repeated.
LAMINA_HOST_DEVICE inline int64_t Reflected(int64_t i, int64_t size) {
  if (i >= 0 && i < size) return i;
  if (size == 1) return 0;
  const int64_t folded = (i < 0 ? -i : i) % (2 * size - 2);
  return folded < size ? folded : 2 * size - 2 - folded;
}

// The position in a plane of the original, or -1 for the padding.
LAMINA_HOST_DEVICE inline int64_t PixelAt(const ImageGatherTask& task, int64_t y, int64_t x) {
  if (y >= 0 && y < task.height && x >= 0 && x < task.width) return y * task.width + x;
  return task.reflect ? Reflected(y, task.height) * task.width + Reflected(x, task.width) : -1;
}

// Finds where the pixel (y, x) of a row of the batch comes from.
struct PixelOfCrop {
  LAMINA_HOST_DEVICE int64_t operator()(const ImageGatherTask& task, const Draw& draw, int64_t,
                                        int64_t y, int64_t x) const {
    return PixelAt(task, draw.top + y, draw.left + (draw.mirrored ? task.out_width - 1 - x : x));
  }
};

template <class R>
LAMINA_HOST_DEVICE R Scaled(const ImageGatherTask& task, int64_t channel, int64_t pixel, R raw) {
  const int64_t at = pixel < 0 ? 0 : channel * task.height * task.width + pixel;
  const R centred = raw - (task.means == nullptr ? static_cast<R>(task.scaling[2 * channel])
                           : pixel >= 0          ? static_cast<const R*>(task.means)[at]
                                                 : 0);
  return task.deviations == nullptr ? centred * static_cast<R>(task.scaling[2 * channel + 1])
                                    : centred / static_cast<const R*>(task.deviations)[at];
}

LAMINA_HOST_DEVICE inline bool InHole(const ImageGatherTask& task, const Draw& draw, int64_t y,
                                      int64_t x) {
  return task.at_random && y >= draw.hole_top && y < draw.hole_top + task.cutout &&
         x >= draw.hole_left && x < draw.hole_left + task.cutout;
}

// Labels that are planes move with their images, as `pixel_of` says.
template <class Loop, class PixelOf>
void GatherLabels(ImageGatherTask task, const Draw* draws, const Blob& all, const Dataset& batch,
                  PixelOf pixel_of) {
  Device& device = batch.features.device();
  const int64_t rows = batch.features.shape()[0];
  const auto* from = static_cast<const uint32_t*>(all.raw());
  auto* to = static_cast<uint32_t*>(batch.labels.raw());
  if (task.label_planes == 0) {
    const int64_t words = batch.labels.bytes() / rows / 4;
    return Loop::Run(device, rows, words, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
      to[row * words + i] = from[draws[row].row * words + i];
    });
  }
  const int64_t words = SizeOf(batch.labels.dtype()) / 4;
  const uint32_t padding = batch.labels.dtype() == DType::kInt32 ? task.pad_label : 0;
  Loop::Run(device, rows * task.label_planes * task.out_height, task.out_width,
            [=] LAMINA_HOST_DEVICE(int64_t line, int64_t x) {
              const int64_t plane = line / task.out_height;
              const int64_t row = plane / task.label_planes;
              const int64_t pixel = pixel_of(task, draws[row], row, line % task.out_height, x);
              const int64_t source = draws[row].row * task.label_planes + plane % task.label_planes;
              const int64_t at = source * task.height * task.width + pixel;
              for (int64_t w = 0; w < words; ++w) {
                to[(line * task.out_width + x) * words + w] =
                    pixel >= 0 ? from[at * words + w] : padding;
              }
            });
}

template <class Loop, class From, class T>
void Cut(Device& device, ImageGatherTask task, const Draw* draws, int64_t rows, const From* data,
         T* batch) {
  using R = Accumulator<T>;
  Loop::Run(device, rows * task.channels * task.out_height, task.out_width,
            [=] LAMINA_HOST_DEVICE(int64_t line, int64_t x) {
              const int64_t y = line % task.out_height;
              const int64_t c = line / task.out_height % task.channels;
              const Draw draw = draws[line / task.out_height / task.channels];
              const int64_t pixel = PixelOfCrop()(task, draw, 0, y, x);
              const int64_t plane = (draw.row * task.channels + c) * task.height * task.width;
              const R scaled = Scaled<R>(task, c, pixel, pixel >= 0 ? data[plane + pixel] : 0);
              Loop::Store(batch + line * task.out_width + x, InHole(task, draw, y, x) ? 0 : scaled);
            });
}

template <class Loop, class T>
void Paste(Device& device, ImageGatherTask task, const Draw* draws, int64_t rows, const T* dy,
           T* dx) {
  Loop::Run(device, rows * task.channels * task.height, task.width,
            [=] LAMINA_HOST_DEVICE(int64_t line, int64_t column) {
              const int64_t plane = line / task.height;
              const Draw draw = draws[plane / task.channels];
              const int64_t y = line % task.height - draw.top;
              const int64_t x =
                  draw.mirrored ? task.out_width - 1 - (column - draw.left) : column - draw.left;
              const bool inside = y >= 0 && y < task.out_height && x >= 0 && x < task.out_width;
              const auto scale = static_cast<T>(task.scaling[2 * (plane % task.channels) + 1]);
              dx[line * task.width + column] =
                  inside ? scale * dy[(plane * task.out_height + y) * task.out_width + x] : 0;
            });
}

template <class Loop, class T, class From>
void GatherAndScale(const GatherRowsOp& op) {
  using R = Accumulator<T>;
  const RowOrder order = op.order;
  const StepInfo* step = op.step;
  const int64_t rows = op.batch.features.shape()[0];
  const int64_t width = op.batch.features.shape().row_size();
  const auto mean = static_cast<R>(op.mean);
  const auto scale = static_cast<R>(op.scale);
  const From* data = op.data.features.data<From>();
  T* batch = op.batch.features.data<T>();
  Loop::Run(op.key().device(), rows, width, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
    Loop::Store(batch + row * width + i,
                (static_cast<R>(data[order.RowOf(*step, row) * width + i]) - mean) * scale);
  });
  const int64_t words = op.batch.labels.bytes() / rows / 4;
  const auto* all_labels = static_cast<const uint32_t*>(op.data.labels.raw());
  auto* labels = static_cast<uint32_t*>(op.batch.labels.raw());
  Loop::Run(op.key().device(), rows, words, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
    labels[row * words + i] = all_labels[order.RowOf(*step, row) * words + i];
  });
}

template <class Loop, class T>
void Plain(const GatherRowsOp& op) {
  Dispatch<uint8_t, Accumulator<T>>(op.data.features.dtype(),
                                    [&]<class From>() { GatherAndScale<Loop, T, From>(op); });
}

template <class Loop, class T>
void Plain(const GatherImagesOp& op) {
  Device& device = op.draws.device();
  const int64_t rows = op.batch.features.shape()[0];
  auto* draws = static_cast<Draw*>(op.draws.raw());
  DrawAll<Loop>(device, op.task, op.step, rows, true, draws);
  GatherLabels<Loop>(op.task, draws, op.data.labels, op.batch, PixelOfCrop());
  Dispatch<uint8_t, Accumulator<T>>(op.data.features.dtype(), [&]<class From>() {
    Cut<Loop>(device, op.task, draws, rows, op.data.features.data<From>(),
              op.batch.features.data<T>());
  });
}

template <class Loop, class T>
void Plain(const CutImagesOp& op) {
  auto* draws = static_cast<Draw*>(op.draws.raw());
  DrawAll<Loop>(op.x.device(), op.task, op.step, op.x.shape()[0], false, draws);
  Cut<Loop>(op.x.device(), op.task, draws, op.x.shape()[0], op.x.data<T>(), op.y.data<T>());
}

template <class Loop, class T>
void Plain(const CutImagesGradientOp& op) {
  Paste<Loop>(op.dx.device(), op.task, static_cast<const Draw*>(op.draws.raw()), op.dx.shape()[0],
              op.dy.data<T>(), op.dx.data<T>());
}

}  // namespace lamina::plain
