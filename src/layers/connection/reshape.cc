// The same elements under another shape for each row. It is a view, and costs nothing.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"

namespace lamina {
namespace {

class ReshapeLayer : public Floating<ConnectionLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    const Shape& x = net.source(0).shape;
    const auto& asked = conf.reshape_conf().shape();
    if (asked.empty()) Fail("it needs reshape_conf {{ shape: [...] }}");
    std::vector<int64_t> dims(asked.begin(), asked.end());
    const auto free = std::find(dims.begin(), dims.end(), -1);
    if (free != dims.end()) *free = 1;
    if (*std::min_element(dims.begin(), dims.end()) < 1) {
      Fail("shape is [{}]; each extent must be at least 1, but for one that may be -1",
           fmt::join(asked, ", "));
    }
    if (free != dims.end()) *free = x.row_size() / Shape(dims).size();
    if (Shape(dims).size() != x.row_size()) {
      Fail("a row of {} has {} values, which do not fill the shape [{}] (that of one row)",
           x.Row().ToString(), x.row_size(), fmt::join(asked, ", "));
    }
    net.AddView(0, Shape(dims).Batched(x[0]));
  }

  void ComputeFeature(Phase, const Pass&) override {}
  void ComputeGradient(const Pass&) override {}
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<ReshapeLayer>(
      registry, "kReshape",
      {.summary = "Gives each row another shape", .settings = {"reshape_conf"}});
}

}  // namespace lamina
