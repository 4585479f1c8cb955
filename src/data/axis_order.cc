#include "data/axis_order.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "base/fail.h"
#include "base/log.h"
#include "data/image/image.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

// An axis of length 1 may stand anywhere.
std::vector<int64_t> LongAxes(const auto& dims) {
  std::vector<int64_t> kept;
  std::ranges::copy_if(dims, std::back_inserter(kept), [](int64_t dim) { return dim != 1; });
  return kept;
}

bool HasAxesInAnotherOrder(const Shape& row, const LayerProto& input) {
  const std::vector<int64_t> given = LongAxes(row.dims());
  const std::vector<int64_t> wanted = LongAxes(input.store_conf().shape());
  return given != wanted && std::ranges::is_permutation(given, wanted);
}

Shape ChannelsFirst(const Shape& row) { return {row[2], row[0], row[1]}; }

}  // namespace

bool WantsChannelsFirst(const Shape& row, const LayerProto& input) {
  return input.image_conf().rules() != kReleasedImageRules && row.rank() == 3 &&
         HasAxesInAnotherOrder(row, input) &&
         std::ranges::equal(ChannelsFirst(row).dims(), input.store_conf().shape());
}

void CheckAxisOrder(const Shape& row, const LayerProto& input, const std::string& name) {
  constexpr int64_t kMostChannels = 4;
  const auto& dims = input.store_conf().shape();
  if (dims.empty() && row.rank() == 3 && row[2] <= kMostChannels &&
      std::min(row[0], row[1]) > kMostChannels) {
    Warn(
        "{}: its rows are {}, which layers take for {} channels of {}x{}. If the channels are "
        "last, give store_conf the shape {}, and the rows are transposed",
        name, row.ToString(), row[0], row[1], row[2], ChannelsFirst(row).ToString());
  }
  if (row.rank() < 2 || !HasAxesInAnotherOrder(row, input)) return;
  const std::string finding = fmt::format(
      "{}: its rows are {}, and the net takes {}, whose axes are in another order", name,
      row.ToString(), Shape(std::vector<int64_t>(dims.begin(), dims.end())).ToString());
  if (input.image_conf().rules() != kReleasedImageRules)
    Fail("{}; transpose the rows, or flatten them to have them taken as they are", finding);
  Warn("{}. Under image_conf {{ rules: 1 }} they are reshaped, and not transposed", finding);
}

}  // namespace lamina
