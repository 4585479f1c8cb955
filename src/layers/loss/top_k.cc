#include "layers/loss/top_k.h"

#include <atomic>

#include "core/convert.h"
#include "core/fail.h"
#include "core/ranking.h"
#include "cpu/parallel.h"
#include "layers/built_in.h"

namespace lamina {

void SetupTopK(SetupContext& net, int k) {
  net.ExpectSources(2);
  const int64_t classes = FeatureShape(net, 0).row_size();
  if (k > classes) Fail("topk is {}, and must be in [1, {}], the number of classes", k, classes);
  net.ExpectClassLabels(1, classes);
}

void CountTopK(const Pass& pass, int k, Metric* accuracy) {
  const Blob& scores = pass.source(0);
  const int32_t* labels = pass.source(1).data<int32_t>();
  const int64_t classes = scores.shape().row_size();
  std::atomic<int64_t> right = 0;
  DispatchFloating(scores.dtype(), [&]<class T>() {
    cpu::ParallelFor(pass.step()->rows, classes, [&](int64_t begin, int64_t end) {
      int64_t found = 0;
      for (int64_t r = begin; r < end; ++r) {
        const T* row = scores.data<T>() + r * classes;
        int64_t above = 0;
        const auto own = Convert<double>(row[labels[r]]);
        for (int64_t c = 0; c < classes; ++c)
          above += Outranks(Convert<double>(row[c]), c, own, labels[r]);
        found += above < k;
      }
      right += found;
    });
  });
  accuracy->Add(static_cast<double>(right), static_cast<double>(pass.step()->rows));
}

}  // namespace lamina
