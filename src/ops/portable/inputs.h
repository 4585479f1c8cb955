#pragma once

#include "ops/input_kernels.h"
#include "ops/portable/portable.h"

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
    DrawAll(device, task, step, rows, true, drawn);
    const int64_t words = batch.labels.bytes() / rows / 4;
    const auto* all_labels = static_cast<const uint32_t*>(data.labels.raw());
    auto* labels = static_cast<uint32_t*>(batch.labels.raw());
    if (task.label_planes > 0) {
      CutLabels(device, task, drawn, rows, SizeOf(batch.labels.dtype()) / 4, all_labels, labels);
    } else {
      CopyLabels(device, drawn, rows, words, all_labels, labels);
    }
    Loop::Dispatch(batch.features.dtype(), [&]<class T>() {
      Dispatch<uint8_t, Accumulator<T>>(data.features.dtype(), [&]<class From>() {
        Cut(device, task, drawn, rows, data.features.data<From>(), batch.features.data<T>());
      });
    });
  }

  void CutImages(const ImageGatherTask& task, const StepInfo* step, const Blob& x,
                 const Blob& draws, const Blob& y) const override {
    auto* drawn = static_cast<Draw*>(draws.raw());
    DrawAll(x.device(), task, step, x.shape()[0], false, drawn);
    DispatchFullPrecision(x.dtype(), [&]<class T>() {
      Cut(x.device(), task, drawn, x.shape()[0], x.data<T>(), y.data<T>());
    });
  }

  void CutImagesGradient(const ImageGatherTask& task, const Blob& dy, const Blob& draws,
                         const Blob& dx) const override {
    DispatchFullPrecision(dx.dtype(), [&]<class T>() {
      Paste(dx.device(), task, static_cast<const Draw*>(draws.raw()), dx.shape()[0], dy.data<T>(),
            dx.data<T>());
    });
  }

  // An image's numbers depend on the epoch and on its place in it, and not on the batch's size.
  static void DrawAll(Device& device, ImageGatherTask task, const StepInfo* step, int64_t rows,
                      bool gathers, Draw* draws) {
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

  static void CopyLabels(Device& device, const Draw* draws, int64_t rows, int64_t words,
                         const uint32_t* from, uint32_t* to) {
    Loop::Run(device, rows, words, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
      to[row * words + i] = from[draws[row].row * words + i];
    });
  }

  // Each label is `words` long. Those of the padding are 0.
  static void CutLabels(Device& device, ImageGatherTask task, const Draw* draws, int64_t rows,
                        int64_t words, const uint32_t* from, uint32_t* to) {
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

  template <class From, class T>
  static void Cut(Device& device, ImageGatherTask task, const Draw* draws, int64_t rows,
                  const From* data, T* batch) {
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

  template <class T>
  static void Paste(Device& device, ImageGatherTask task, const Draw* draws, int64_t rows,
                    const T* dy, T* dx) {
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
};

}  // namespace lamina::portable
