#include "train/load_weights.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>
#include <vector>

#include "core/fail.h"
#include "core/finite.h"
#include "core/log.h"
#include "core/text.h"
#include "model/model_file.h"

namespace lamina {
namespace {

std::string SomeOf(const std::vector<std::string>& names) {
  constexpr size_t kMostListed = 8;
  return fmt::format(
      "{}{}", fmt::join(std::span(names).first(std::min(names.size(), kMostListed)), ", "),
      names.size() > kMostListed ? fmt::format(" and {} more", names.size() - kMostListed) : "");
}

// The tensors of one file that are params, in the params' type.
NamedBlobs Matching(const std::string& path, const ParamStore& params) {
  const TensorFile file = ReadTensors(path);
  NamedBlobs found;
  std::vector<std::string> wanted;
  for (const Param& param : params.params()) {
    wanted.push_back(param.name);
    const auto stored = file.tensors.find(param.name);
    if (stored == file.tensors.end()) continue;
    if (stored->second.shape() != param.shape) {
      Fail("{}: its tensor \"{}\" is {}, and the net's is {}", path, param.name,
           stored->second.shape().ToString(), param.shape.ToString());
    }
    found[param.name] = stored->second.As(params.dtype());
    if (FirstNonFinite(found[param.name])) {
      Fail("{}: its tensor \"{}\" holds values that are not finite", path, param.name);
    }
  }
  if (found.empty()) {
    std::vector<std::string> held;
    for (const auto& [name, blob] : file.tensors) held.push_back(name);
    Fail("{}: none of its tensors ({}) has the name of a param ({})", path, SomeOf(held),
         SomeOf(wanted));
  }
  return found;
}

void ReadFiles(const Job& job, const ParamStore& params, bool load) {
  const auto& paths = job.proto().checkpoint_path();
  std::set<std::string> loaded;
  for (int i = 0; i < paths.size(); ++i) {
    const NamedBlobs found = At(job.Where(fmt::format("checkpoint_path[{}]", i)),
                                [&] { return Matching(paths[i], params); });
    for (const Param& param : params.params()) {
      if (!found.contains(param.name)) continue;
      loaded.insert(param.name);
      if (load) ParamStore::Slice(params.values(), param).CopyFrom(found.at(param.name));
    }
    if (load) Note("loaded {} from {}", Plural(std::ssize(found), "param"), paths[i]);
  }
  std::vector<std::string> fresh;
  for (const Param& param : params.params()) {
    if (loaded.contains(param.name)) continue;
    fresh.push_back(param.name);
    if (param.users == 0) {
      Fail("{}: its param \"{}\" is neither in the train net nor in a checkpoint_path file",
           param.place, param.name);
    }
  }
  if (!paths.empty() && !fresh.empty()) Note("in no file, so starting afresh: {}", SomeOf(fresh));
}

}  // namespace

void LoadWeights(const Job& job, const ParamStore& params) {
  ReadFiles(job, params, true);
  params.Round();
}

void CheckWeights(const Job& job, const ParamStore& params) { ReadFiles(job, params, false); }

}  // namespace lamina
