#pragma once

#include "core/input_kernels.h"
#include "portable/portable.h"

namespace lamina::portable {

template <class Loop>
class Inputs : public InputKernels {
 public:
  using Draw = ImageGatherTask::Draw;

  void GatherImages(const ImageGatherTask& task, const StepInfo* step, const Dataset& data,
                    const Blob& draws, const Dataset& batch) const override {
    Device& device = draws.device();
    const int64_t rows = batch.features.shape()[0];
    auto* drawn = static_cast<Draw*>(draws.raw());
    DrawAll(device, task, step, rows, drawn);
    CopyLabels(device, drawn, rows, batch.labels.bytes() / rows / 4,
               static_cast<const uint32_t*>(data.labels.raw()),
               static_cast<uint32_t*>(batch.labels.raw()));
    Loop::Dispatch(batch.features.dtype(), [&]<class T>() {
      Dispatch<uint8_t, Real<T>>(data.features.dtype(), [&]<class From>() {
        Cut(device, task, drawn, rows, data.features.data<From>(), batch.features.data<T>());
      });
    });
  }

  // An image's numbers depend on the epoch and on its place in it, and not on the batch's size.
  static void DrawAll(Device& device, ImageGatherTask task, const StepInfo* step, int64_t rows,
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
      draws[row] = {task.order.RowOf(*step, row),
                    start(0, task.height - task.out_height),
                    start(1, task.width - task.out_width),
                    hole(2, task.out_height),
                    hole(3, task.out_width),
                    task.at_random && task.mirror && random.Bits(4) % 2 == 1};
    });
  }

  static void CopyLabels(Device& device, const Draw* draws, int64_t rows, int64_t words,
                         const uint32_t* from, uint32_t* to) {
    Loop::Run(device, rows, words, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
      to[row * words + i] = from[draws[row].row * words + i];
    });
  }

  template <class From, class T>
  static void Cut(Device& device, ImageGatherTask task, const Draw* draws, int64_t rows,
                  const From* data, T* batch) {
    using R = Real<T>;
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
          const R raw =
              inside
                  ? data[((draw.row * task.channels + c) * task.height + row) * task.width + column]
                  : 0;
          const bool in_hole = y >= draw.hole_top && y < draw.hole_top + cutout &&
                               x >= draw.hole_left && x < draw.hole_left + cutout;
          const R scaled =
              (raw - static_cast<R>(task.scaling[2 * c])) * static_cast<R>(task.scaling[2 * c + 1]);
          Loop::Store(batch + line * task.out_width + x, in_hole ? 0 : scaled);
        });
  }
};

}  // namespace lamina::portable
