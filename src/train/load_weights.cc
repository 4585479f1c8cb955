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

struct Matches {
  NamedBlobs found;  // In the params' type.
  std::vector<std::string> mismatched, unused;
};

Matches Matching(const std::string& path, const ParamStore& params, bool reset_mismatched) {
  TensorFile file = ReadTensors(path);
  Matches matches;
  NamedBlobs& found = matches.found;
  std::vector<std::string> wanted;
  for (const Param& param : params.params()) {
    wanted.push_back(param.name);
    const auto stored = file.tensors.find(param.name);
    if (stored == file.tensors.end()) continue;
    if (stored->second.shape() != param.shape) {
      const std::string text =
          fmt::format("\"{}\" is {}, and the net's is {}", param.name,
                      stored->second.shape().ToString(), param.shape.ToString());
      if (!reset_mismatched)
        Fail("{}: its tensor {}; with reset_mismatched: true, that param starts afresh", path,
             text);
      matches.mismatched.push_back(text);
      continue;
    }
    found[param.name] = stored->second.As(params.dtype());
    if (FirstNonFinite(found[param.name])) {
      Fail("{}: its tensor \"{}\" holds values that are not finite", path, param.name);
    }
  }
  for (const std::string& name : wanted) file.tensors.erase(name);
  for (const auto& [name, blob] : file.tensors) {
    // A checkpoint's own state, and PyTorch's count of batches, which batch norm does not need.
    if (!name.starts_with("lamina/") && !name.ends_with(".num_batches_tracked"))
      matches.unused.push_back(name);
  }
  if (found.empty() && !matches.mismatched.empty())
    Fail("{}: none of its tensors fits: {}", path, matches.mismatched[0]);
  if (found.empty())
    Fail("{}: none of its tensors ({}) has the name of a param ({})", path, SomeOf(matches.unused),
         SomeOf(wanted));
  return matches;
}

void Report(const std::string& path, const Matches& matches) {
  std::vector<std::string> names;
  for (const auto& [name, blob] : matches.found) names.push_back(name);
  Note("loaded {} from {}: {}", Plural(std::ssize(names), "param"), path, SomeOf(names));
  for (const std::string& text : matches.mismatched) Note("not loaded: its {}", text);
  if (!matches.unused.empty())
    Note("not loaded, since the net has no such param: {}", SomeOf(matches.unused));
}

void ReadFiles(const Job& job, const ParamStore& params, bool load) {
  const auto& paths = job.proto().checkpoint_path();
  std::set<std::string> loaded;
  for (int i = 0; i < paths.size(); ++i) {
    const Matches matches = At(job.Where(fmt::format("checkpoint_path[{}]", i)), [&] {
      return Matching(paths[i], params, job.proto().reset_mismatched());
    });
    const NamedBlobs& found = matches.found;
    for (const Param& param : params.params()) {
      if (!found.contains(param.name)) continue;
      loaded.insert(param.name);
      if (load) ParamStore::Slice(params.values(), param).CopyFrom(found.at(param.name));
    }
    if (load) Report(paths[i], matches);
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
  if (!paths.empty() && !fresh.empty()) Note("starting afresh: {}", SomeOf(fresh));
}

}  // namespace

void LoadWeights(const Job& job, const ParamStore& params) {
  ReadFiles(job, params, true);
  params.Round();
}

void CheckWeights(const Job& job, const ParamStore& params) { ReadFiles(job, params, false); }

}  // namespace lamina
