#pragma once

#include "ops/gather.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

using Draw = ImageGatherTask::Draw;

// An image's numbers depend on the epoch and on its place in it, and not on the batch's size.
template <class Loop>
void DrawAll(Device& device, ImageGatherTask task, const StepInfo* step, int64_t rows, bool gathers,
             Draw* draws) {
  Loop::Run(device, rows, 1, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t) {
    const Random random =
        task.order.random.Fork(~step->epoch).Fork(step->position + row % step->rows);
    const auto start = [&](int index, int64_t slack) {
      if (!task.at_random) return static_cast<int32_t>(slack / 2);
      return static_cast<int32_t>(
          static_cast<int64_t>(random.Bits(index) % (slack + 2 * task.pad + 1)) - task.pad);
    };
    const auto hole = [&](int index, int64_t side) {
      return static_cast<int32_t>(static_cast<int64_t>(random.Bits(index) % side) -
                                  task.cutout / 2);
    };
    draws[row] = {gathers ? task.order.RowOf(*step, row) : row,
                  start(0, task.height - task.out_height),
                  start(1, task.width - task.out_width),
                  hole(2, task.out_height),
                  hole(3, task.out_width),
                  task.at_random && task.mirror && random.Bits(4) % 2 == 1};
  });
}

template <class Loop>
void CopyLabels(Device& device, const Draw* draws, int64_t rows, int64_t words,
                const uint32_t* from, uint32_t* to) {
  Loop::Run(device, rows, words, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
    to[row * words + i] = from[draws[row].row * words + i];
  });
}

// Each label is `words` long. Those of the padding are 0.
template <class Loop>
void CutLabels(Device& device, ImageGatherTask task, const Draw* draws, int64_t rows, int64_t words,
               const uint32_t* from, uint32_t* to) {
  Loop::Run(device, rows * task.label_planes * task.out_height, task.out_width,
            [=] LAMINA_HOST_DEVICE(int64_t line, int64_t x) {
              const int64_t plane = line / task.out_height;
              const Draw draw = draws[plane / task.label_planes];
              const int64_t row = draw.top + line % task.out_height;
              const int64_t column = draw.left + (draw.mirrored ? task.out_width - 1 - x : x);
              const bool inside =
                  row >= 0 && row < task.height && column >= 0 && column < task.width;
              const int64_t source = draw.row * task.label_planes + plane % task.label_planes;
              const int64_t at = (source * task.height + row) * task.width + column;
              for (int64_t w = 0; w < words; ++w) {
                to[(line * task.out_width + x) * words + w] = inside ? from[at * words + w] : 0;
              }
            });
}

template <class Loop, class From, class T>
void Cut(Device& device, ImageGatherTask task, const Draw* draws, int64_t rows, const From* data,
         T* batch) {
  using R = Accumulator<T>;
  const int64_t cutout = task.at_random ? task.cutout : 0;
  Loop::Run(
      device, rows * task.channels * task.out_height, task.out_width,
      [=] LAMINA_HOST_DEVICE(int64_t line, int64_t x) {
        const int64_t y = line % task.out_height;
        const int64_t c = line / task.out_height % task.channels;
        const Draw draw = draws[line / task.out_height / task.channels];
        const int64_t row = draw.top + y;
        const int64_t column = draw.left + (draw.mirrored ? task.out_width - 1 - x : x);
        const bool inside = row >= 0 && row < task.height && column >= 0 && column < task.width;
        const int64_t at = inside ? (c * task.height + row) * task.width + column : 0;
        const R raw = inside ? data[draw.row * task.channels * task.height * task.width + at] : 0;
        R scaled = raw - (task.means == nullptr ? static_cast<R>(task.scaling[2 * c])
                          : inside              ? static_cast<const R*>(task.means)[at]
                                                : 0);
        scaled = task.deviations == nullptr ? scaled * static_cast<R>(task.scaling[2 * c + 1])
                                            : scaled / static_cast<const R*>(task.deviations)[at];
        const bool in_hole = y >= draw.hole_top && y < draw.hole_top + cutout &&
                             x >= draw.hole_left && x < draw.hole_left + cutout;

        Loop::Store(batch + line * task.out_width + x, in_hole ? 0 : scaled);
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
  const auto* all_labels = static_cast<const uint32_t*>(op.data.labels.raw());
  auto* labels = static_cast<uint32_t*>(op.batch.labels.raw());
  if (op.task.label_planes > 0) {
    CutLabels<Loop>(device, op.task, draws, rows, SizeOf(op.batch.labels.dtype()) / 4, all_labels,
                    labels);
  } else {
    CopyLabels<Loop>(device, draws, rows, op.batch.labels.bytes() / rows / 4, all_labels, labels);
  }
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
