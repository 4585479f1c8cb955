#include "model/input_statistics.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "data/first_row.h"
#include "runtime/finite.h"

namespace lamina {

void LoadInputStatistics(const NeuralNet& net, const ParamStore& params) {
  for (const Node& node : net.plan().nodes) {
    if (node.spec->role != Role::kInput) continue;
    const StoreProto& store = node.spec->conf.store_conf();
    for (size_t i = 0; i < node.params.size(); ++i) {
      const bool mean = i == 0 && store.has_mean_file();
      const std::string& path = mean ? store.mean_file() : store.std_file();
      At(node.spec->place, [&] {
        const Blob values = ReadFirstRow(node.spec->conf, path).As(params.dtype());
        const Shape& row = node.params[i]->shape;
        if (values.size() != row.size())
          Fail("{}: it has {}, and a row of {} has {}", path, Plural(values.size(), "value"),
               row.ToString(), row.size());
        if (FirstNonFinite(values)) Fail("{}: it holds values that are not finite", path);
        if (!mean && std::ranges::min(values.ToVector<double>()) <= 0)
          Fail("{}: each deviation must be above 0", path);
        if (!params.values().empty())
          ParamStore::Slice(params.values(), *node.params[i]).CopyFrom(values);
      });
    }
  }
}

}  // namespace lamina
