#include "data/text/window_reader.h"

#include "base/align.h"
#include "base/fail.h"
#include "base/text.h"
#include "job/text_inputs.h"
#include "runtime/dispatch.h"

namespace lamina {

void WindowReader::ReadRow(int64_t row, void* features, void* labels) const {
  const int64_t length = spec_.features.shape[1];
  const int64_t start = row % lanes_ * (used_ / lanes_) + row / lanes_ * stride_;
  std::vector<int32_t> ids(length + 1);
  At(path_, [&] {
    // Only the last lane can run past the end, and goes on from the start.
    for (int64_t done = 0; done <= length;) {
      const int64_t at = (start + done) % used_;
      const int64_t count = std::min(length + 1 - done, used_ - at);
      ReadIds(begin_ + at, std::span(ids).subspan(done, count));
      done += count;
    }
  });
  Dispatch<uint8_t, int32_t, float, double>(spec_.features.dtype, [&]<class T>() {
    std::copy_n(ids.begin(), length, static_cast<T*>(features));
  });
  std::copy_n(ids.begin() + 1, length, static_cast<int32_t*>(labels));
}

DataSpec WindowReader::Describe(const LayerProto& conf, DType real) {
  const StoreProto& store = conf.store_conf();
  const TextProto& own = conf.text_conf();
  if (!store.has_path()) Fail("it needs store_conf {{ path: \"...\" }}");
  if (store.has_label_path()) {
    Fail("a {}'s label is the next one; leave label_path out",
         ReadsTokens(conf) ? "token" : "character");
  }
  if (own.begin() >= own.end())
    Fail("begin is {}, and must be below end, {}", own.begin(), own.end());
  path_ = store.path();
  const int64_t length = LengthOf(conf);
  stride_ = own.has_stride() ? own.stride() : length;
  lanes_ = own.in_lanes() && store.batchsize_size() > 0 ? store.batchsize(0) : 1;
  return At(path_, [&] {
    const Sequence all = OpenSequence(conf, real);
    const auto share = [&](double part) {
      return static_cast<int64_t>(part * static_cast<double>(all.size));
    };
    begin_ = share(own.begin());
    used_ = share(own.end()) - begin_;
    if (used_ <= length || used_ < lanes_) {
      Fail("the part that is used has {}, and {}", Plural(used_, all.unit),
           used_ <= length ? fmt::format("a row needs {}", length + 1)
                           : "each row of a batch needs its own");
    }
    const Shape shape{own.in_lanes() ? CeilDiv(used_ / lanes_, stride_) * lanes_
                                     : (used_ - length - 1) / stride_ + 1,
                      length};
    return DataSpec{{shape, all.dtype}, BlobSpec{shape, DType::kInt32}};
  });
}

}  // namespace lamina
