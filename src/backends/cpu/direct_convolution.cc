#include "backends/cpu/direct_convolution.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/work_stealing.h"
#include "runtime/batch_split.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/direct_convolution.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/microkernel-inl.h"
#include "backends/cpu/pooling-inl.h"
#include "backends/cpu/terms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// The strides of a packed copy of the weights. `place` is the stride along one row of a window.
struct Packing {
  int64_t filter, row, place;
};

// The sizes derived from a task, and the offsets of the arrays in its scratch buffer.
struct Geometry {
  Geometry(const DirectConvolution& task, bool trains) {
    const Window& w = task.window;
    const auto padded = [](int64_t count) { return RoundUp(count, kFloatsInALine); };
    line = (w.x.in + 2 * w.x.pad) * w.channels;
    frame_size = (w.y.in + 2 * w.y.pad) * line;
    span = w.x.kernel * w.channels;
    across_filters = {1, span * padded(task.filters), padded(task.filters)};
    along_rows = {padded(span), task.filters * padded(span), 1};
    weights_size = w.y.kernel * std::max(across_filters.row, along_rows.row);
    const int64_t spare = task.filters % kLanes<float>;
    remainder = 4 * spare <= kLanes<float> && span >= 3 * kLanes<float> ? spare : 0;
    packed_size = weights_size + padded(remainder * task.patch());
    // A sparse term costs about twice as much as a number in the dense microkernel, and more than
    // that if the span is only a few vectors long.
    const bool terms_pay = span <= kShortLanes || span > 2 * kLanes<float>;
    sparse = task.pooling && !task.pooling->average && terms_pay &&
             3 * task.pooling->window.out_pixels() <= w.out_pixels();

    const auto take = [&](int64_t count) {
      return std::exchange(worker_size, worker_size + padded(count));
    };
    frame = take(frame_size);
    maps = take(w.out_pixels() * task.filters + kFloatsInALine);
    if (!trains) return;
    masked = take(task.output_size());
    sums = take(weights_size + task.filters);
    pixels = take(sparse ? w.out_pixels() + 2 : 0);
  }

  const Packing& of_sums() const { return sparse ? along_rows : across_filters; }

  int64_t line, frame_size;  // A frame is an image with its padding.
  int64_t span;              // The length of one row of a window, which is contiguous.
  Packing across_filters, along_rows;
  // After max pooling, the backward pass visits only the argmax pixels, as lists of sparse terms.
  bool sparse;

  // The number of filters after the last whole vector, if they would leave most of a vector empty.
  // These are vectorised along the span instead, and their weights are stored after the packed
  // ones.
  int64_t remainder;

  int64_t weights_size;
  int64_t packed_size;  // The scratch holds all the weights, then these for each worker:
  int64_t frame = 0;
  int64_t maps = 0;    // The convolution's output, or its gradient, or the sparse terms.
  int64_t masked = 0;  // The output's gradient, masked by the ReLU.
  int64_t sums = 0;    // The weights' gradient, packed, and then the bias's.
  int64_t pixels = 0;  // An integer for each of the maps' pixels.
  int64_t worker_size = 0;
};

// Calls `work(index in the param, index in the packed copy)` for the weights of some filters.
template <class Work>
HWY_INLINE void ForWeights(const Window w, const Packing to, int64_t first, int64_t end,
                           const Work& work) {
  int64_t index = first * w.channels * w.taps();
  for (int64_t filter = first; filter < end; ++filter) {
    for (int64_t c = 0; c < w.channels; ++c) {
      for (int64_t row = 0; row < w.y.kernel; ++row) {
        for (int64_t column = 0; column < w.x.kernel; ++column)
          work(index++, filter * to.filter + row * to.row + (column * w.channels + c) * to.place);
      }
    }
  }
}

// Each thread writes whole lines of the packed copy, with their padding.
void PackWeights(const DirectConvolution& task, const Packing& packing,
                 const DirectOperands& operands) {
  const Window& w = task.window;
  const bool across_filters = packing.filter == 1;
  const int64_t length = across_filters ? packing.place : packing.filter;
  const int64_t lines = packing.row / length;
  ParallelFor(w.y.kernel * lines, length, [&](int64_t begin, int64_t end) {
    std::fill(operands.scratch + begin * length, operands.scratch + end * length, 0.0F);
    for (int64_t i = begin; i < end; ++i) {
      float* to = operands.scratch + i * length;
      const float* row = operands.weight + i / lines * w.x.kernel;
      const int64_t line = i % lines;
      if (across_filters) {
        const float* from = row + line % w.channels * w.taps() + line / w.channels;
        for (int64_t filter = 0; filter < task.filters; ++filter)
          to[filter] = from[filter * task.patch()];
        continue;
      }
      for (int64_t column = 0; column < w.x.kernel; ++column) {
        const float* from = row + line * task.patch() + column;
        for (int64_t c = 0; c < w.channels; ++c) *to++ = from[c * w.taps()];
      }
    }
  });
}

void PackRemainder(const DirectConvolution& task, const Geometry& sizes,
                   const DirectOperands& operands) {
  const int64_t first = task.filters - sizes.remainder;
  const int64_t start = sizes.weights_size - first * task.patch();
  ForWeights(
      task.window, {task.patch(), sizes.span, 1}, first, task.filters,
      [&](int64_t from, int64_t to) { operands.scratch[start + to] = operands.weight[from]; });
}

class ImageWorker {
 public:
  ImageWorker(const DirectConvolution& task, const Geometry& sizes, const DirectOperands& operands,
              int64_t index)
      : task_(task),
        w_(task.window),
        sizes_(sizes),
        operands_(operands),
        own_(operands.scratch + sizes.packed_size + index * sizes.worker_size),
        frame_(own_ + sizes.frame),
        maps_(own_ + sizes.maps),
        masked_(own_ + sizes.masked) {}

  float* sums() const { return own_ + sizes_.sums; }

  void Forward(int64_t image) {
    Frame(image);
    float* const y = operands_.y + image * task_.output_size();
    float* const maps = task_.pooling ? maps_ : y;
    const Walk walk{task_.patch(), sizes_.span, 1, sizes_.line};
    const int64_t tiled = task_.filters - sizes_.remainder;
    const Panels weights{operands_.scratch, tiled, sizes_.across_filters.place};
    const Epilogue epilogue{.bias = operands_.bias, .rectifies = task_.rectifies};
    ForTiles(
        [&](int64_t pixel, int64_t corner) {
          return std::pair(frame_ + corner, maps + pixel * task_.filters);
        },
        [&](const Tile& tile) {
          MultiplyTile(tile, walk, weights, epilogue, idle_);
          const float* weight = operands_.scratch + sizes_.weights_size;
          for (int64_t filter = tiled; filter < task_.filters; ++filter, weight += walk.count)
            MultiplyColumn(tile, walk, weight, filter, epilogue);
        });
    if (task_.pooling)
      PoolLines(*task_.pooling, 0, task_.pooling->window.y.out, maps, y, Argmax(image));
  }

  void Backward(int64_t image) {
    Mask(image);
    if (task_.pooling && !sizes_.sparse)
      SpreadImage(*task_.pooling, 0, masked_, Argmax(image), maps_);
    if (operands_.bias_grad != nullptr) AddToBias();
    if (operands_.weight_grad != nullptr) {
      Frame(image);
      sizes_.sparse ? AddArgmaxToWeights(Argmax(image)) : AddToWeights();
    }
    if (operands_.dx == nullptr) return;
    std::fill_n(frame_, sizes_.frame_size, 0.0F);
    sizes_.sparse ? AddArgmaxToFrame(Argmax(image)) : AddToFrame();
    for (int64_t row = 0; row < w_.y.in; ++row)
      std::copy_n(InFrame(row), w_.x.in * w_.channels, operands_.dx + w_.In(image, row, 0));
  }

 private:
  int32_t* Argmax(int64_t image) const {
    return operands_.argmax != nullptr ? operands_.argmax + image * task_.output_size() : nullptr;
  }
  float* InFrame(int64_t row) const {
    return frame_ + (row + w_.y.pad) * sizes_.line + w_.x.pad * w_.channels;
  }
  // Where a window starts in the frame.
  int64_t Corner(int64_t row, int64_t column) const {
    return row * w_.y.stride * sizes_.line + column * w_.x.stride * w_.channels;
  }
  Term* terms() const { return reinterpret_cast<Term*>(maps_); }
  int32_t* for_pixels() const { return reinterpret_cast<int32_t*>(own_ + sizes_.pixels); }

  void Frame(int64_t image) const {
    if (w_.y.pad + w_.x.pad > 0) std::fill_n(frame_, sizes_.frame_size, 0.0F);
    for (int64_t row = 0; row < w_.y.in; ++row)
      std::copy_n(operands_.x + w_.In(image, row, 0), w_.x.in * w_.channels, InFrame(row));
  }

  // Calls `work` for each microkernel tile of output pixels. `place` gets a pixel and the offset of
  // its window in the frame.
  template <class PlaceOf, class Work>
  HWY_INLINE void ForTiles(const PlaceOf& place, const Work& work) const {
    const int64_t pixels = w_.out_pixels();
    int64_t row = 0;
    for (int64_t first = 0; first < pixels; first += kTileRows) {
      work(Tile(first, pixels, [&](int64_t pixel) {
        if (pixel == (row + 1) * w_.x.out) ++row;
        return place(pixel, Corner(row, pixel - row * w_.x.out));
      }));
    }
  }

  template <class Work>
  HWY_INLINE void ForCorners(const Work& work) const {
    for (int64_t row = 0, pixel = 0; row < w_.y.out; ++row) {
      for (int64_t column = 0; column < w_.x.out; ++column) work(pixel++, Corner(row, column));
    }
  }

  // A ReLU commutes with max pooling, so its gradient is applied to the pooled output, which is
  // smaller.
  void Mask(int64_t image) const {
    const int64_t size = task_.output_size();
    const float* const dy = operands_.dy + image * size;
    const float* const y = task_.rectifies ? operands_.y + image * size : nullptr;
    float* const to = task_.pooling ? masked_ : maps_;
    ForVectors<float>(0, size, [&](int64_t i, int64_t n) {
      const Floats gradient = Load(dy + i, n);
      Store(y != nullptr ? hn::IfThenZeroElse(Load(y + i, n) <= Splat<Floats>(0), gradient)
                         : gradient,
            to + i, n);
    });
  }

  // Max pooling passes each gradient on unchanged, so the bias's gradient can be summed over the
  // pooled pixels.
  void AddToBias() const {
    const bool pooled = task_.pooling && !task_.pooling->average;
    const float* const from = pooled ? masked_ : maps_;
    const int64_t size = pooled ? task_.output_size() : w_.out_pixels() * task_.filters;
    float* const to = sums() + sizes_.weights_size;
    ForVectors<float>(0, task_.filters, [&](int64_t filter, int64_t n) {
      auto sum = Splat<Floats>(0);
      for (int64_t at = filter; at < size; at += task_.filters) sum += Load(from + at, n);
      Store(sum + Load(to + filter, n), to + filter, n);
    });
  }

  // The dense weight gradient: for each element of a patch, a sum over all windows.
  void AddToWeights() {
    const Walk walk{w_.out_pixels(), w_.x.out, Corner(0, 1), Corner(1, 0)};
    const Panels gradients{maps_, task_.filters, task_.filters};
    int64_t row = 0;
    for (int64_t first = 0; first < task_.patch(); first += kTileRows) {
      const Tile tile(first, task_.patch(), [&](int64_t i) {
        if (i == (row + 1) * sizes_.span) ++row;
        return std::pair(frame_ + row * (sizes_.line - sizes_.span) + i,
                         sums() + i * sizes_.across_filters.place);
      });
      MultiplyTile(tile, walk, gradients, {.adds = true}, idle_);
    }
  }

  // The dense input gradient: each output pixel adds to its window, one row of the window at a
  // time.
  void AddToFrame() {
    const Walk walk{task_.filters, task_.filters, 1, 0};
    const Packing& packing = sizes_.along_rows;
    for (int64_t row = 0; row < w_.y.kernel; ++row) {
      const Panels weights{operands_.scratch + row * packing.row, sizes_.span, packing.filter};
      float* const to = frame_ + row * sizes_.line;
      ForTiles(
          [&](int64_t pixel, int64_t corner) {
            return std::pair(maps_ + pixel * task_.filters, to + corner);
          },
          [&](const Tile& tile) { MultiplyTile(tile, walk, weights, {.adds = true}, idle_); });
    }
  }

  // The sparse weight gradient: a filter's terms are the windows of its argmax pixels.
  void AddArgmaxToWeights(const int32_t* argmax) const {
    int32_t* const corners = for_pixels();
    ForCorners(
        [&](int64_t pixel, int64_t corner) { corners[pixel] = static_cast<int32_t>(corner); });
    const Packing& packing = sizes_.along_rows;
    const int64_t size = task_.output_size();
    for (int64_t filter = 0; filter < task_.filters; ++filter) {
      Term* end = terms();
      for (int64_t i = filter; i < size; i += task_.filters)
        *end++ = {corners[argmax[i]], masked_[i]};
      float* const to = sums() + filter * packing.filter;
      if (sizes_.span <= kShortLanes) {
        AddShortTerms({terms(), end}, w_.y.kernel, frame_, sizes_.line, to, packing.row);
        continue;
      }
      for (int64_t row = 0; row < w_.y.kernel; ++row)
        AddTerms({terms(), end}, frame_ + row * sizes_.line, sizes_.span, to + row * packing.row);
    }
  }

  // The sparse input gradient: a pixel's terms are the filters for which it is the argmax. A
  // counting sort groups them by pixel.
  void AddArgmaxToFrame(const int32_t* argmax) const {
    const Packing& packing = sizes_.along_rows;
    const int64_t size = task_.output_size();
    int32_t* const starts = for_pixels();
    std::fill_n(starts, w_.out_pixels() + 2, 0);
    for (int64_t i = 0; i < size; ++i) ++starts[argmax[i] + 2];
    std::partial_sum(starts, starts + w_.out_pixels() + 2, starts);
    for (int64_t i = 0; i < size;) {
      for (int64_t filter = 0; filter < task_.filters; ++filter, ++i)
        terms()[starts[argmax[i] + 1]++] = {static_cast<int32_t>(filter * packing.filter),
                                            masked_[i]};
    }
    for (int64_t row = 0; row < w_.y.kernel; ++row) {
      ForCorners([&](int64_t pixel, int64_t corner) {
        AddTerms({terms() + starts[pixel], terms() + starts[pixel + 1]},
                 operands_.scratch + row * packing.row, sizes_.span,
                 frame_ + row * sizes_.line + corner);
      });
    }
  }

  const DirectConvolution& task_;
  const Window& w_;
  const Geometry& sizes_;
  const DirectOperands& operands_;
  float *own_, *frame_, *maps_, *masked_;
  Lookahead idle_;
};

// Calls `work(worker, its images)`.
template <class Work>
void ForWorkers(const DirectConvolution& task, const Geometry& sizes,
                const DirectOperands& operands, const Work& work) {
  const int64_t shares = std::min<int64_t>(Threads(), task.workers);
  const int64_t pieces = CeilDiv(task.workers, shares);
  const int64_t cost = task.window.images / shares * task.window.out_pixels() * task.patch();
  RunWithWorkStealing(shares, pieces, cost, [&](int64_t share, int64_t piece) {
    if (const int64_t index = share * pieces + piece; index < task.workers)
      work(ImageWorker(task, sizes, operands, index),
           BatchSplit::Part(task.window.images, index, task.workers));
  });
}

int64_t ScratchFloats(const DirectConvolution& task, bool trains) {
  const Geometry sizes(task, trains);
  return sizes.packed_size + task.workers * sizes.worker_size;
}

void Convolve(const DirectConvolution& task, const DirectOperands& operands) {
  const Geometry sizes(task, false);
  PackWeights(task, sizes.across_filters, operands);
  PackRemainder(task, sizes, operands);
  // There are no partial sums here, so any worker may take the next image.
  const int64_t workers = std::min<int64_t>(Threads(), task.workers);
  const int64_t cost = task.window.images / workers * task.window.out_pixels() * task.patch();
  std::atomic<int64_t> next = 0;
  ParallelFor(workers, cost, [&](int64_t index, int64_t) {
    ImageWorker worker(task, sizes, operands, index);
    for (int64_t image = next++; image < task.window.images; image = next++) worker.Forward(image);
  });
}

void ConvolveGradient(const DirectConvolution& task, const DirectOperands& operands) {
  const Geometry sizes(task, true);
  const int64_t count = sizes.weights_size + task.filters;
  if (operands.dx != nullptr) PackWeights(task, sizes.along_rows, operands);
  ForWorkers(task, sizes, operands, [&](ImageWorker worker, BatchSplit::Range images) {
    std::fill_n(worker.sums(), count, 0.0F);
    for (int64_t i = 0; i < images.count; ++i) worker.Backward(images.first + i);
  });

  // Adds the other workers' partial sums to the first worker's.
  float* const sums = ImageWorker(task, sizes, operands, 0).sums();
  ParallelSpans(count, task.workers - 1, [&](int64_t begin, int64_t end) {
    for (int64_t index = 1; index < task.workers; ++index) {
      const float* const other = sums + index * sizes.worker_size;
      ForVectors<float>(begin, end, [&](int64_t i, int64_t n) {
        Store(Load(sums + i, n) + Load(other + i, n), sums + i, n);
      });
    }
  });
  if (operands.bias_grad != nullptr)
    std::copy_n(sums + sizes.weights_size, task.filters, operands.bias_grad);
  if (operands.weight_grad == nullptr) return;
  ParallelFor(task.filters, task.patch(), [&](int64_t begin, int64_t end) {
    ForWeights(task.window, sizes.of_sums(), begin, end,
               [&](int64_t to, int64_t from) { operands.weight_grad[to] = sums[from]; });
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(ScratchFloats);
HWY_EXPORT(Convolve);
HWY_EXPORT(ConvolveGradient);

int64_t DirectConvolution::ScratchFloats(bool trains) const {
  return HWY_DYNAMIC_DISPATCH(ScratchFloats)(*this, trains);
}
void Convolve(const DirectConvolution& task, const DirectOperands& operands) {
  HWY_DYNAMIC_DISPATCH(Convolve)(task, operands);
}
void ConvolveGradient(const DirectConvolution& task, const DirectOperands& operands) {
  HWY_DYNAMIC_DISPATCH(ConvolveGradient)(task, operands);
}

}  // namespace lamina::cpu
#endif
